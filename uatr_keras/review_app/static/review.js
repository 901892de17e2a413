// The entry point of the review page: it loads the survey and connects the event listeners.

import { renderClassButtons, renderRecorderMenu } from "./details_panel.js";
import { getElement, showError } from "./dom.js";
import { assignClass } from "./editing.js";
import { renderHeader } from "./header.js";
import { addShortcutListeners } from "./keyboard.js";
import { resetList } from "./navigation.js";
import { addPointerListeners } from "./pointer.js";
import { hasPendingSaves, refreshSurvey, survey, surveyEvents } from "./store.js";
import { getRecordedRange, isUndecided } from "./transits.js";
import {
  goToTime, renderList, renderView, selectTransit, updateListedTransits, viewState,
} from "./view.js";

const POLL_INTERVAL_MS = 3000;

function goToRecorderStart(recorderIndex) {
  goToTime(recorderIndex, getRecordedRange(survey.recorders[recorderIndex]).start);
}

function onSurveyChange() {
  updateListedTransits();
  renderHeader();
  if (survey.errorMessage) showError(survey.errorMessage);
  renderClassButtons(assignClass);
  renderRecorderMenu();
  const { view, listedTransits } = viewState;
  if (view && view.recorderIndex < survey.recorders.length) renderView();
  else if (listedTransits.length) selectTransit(listedTransits.find(isUndecided) ?? listedTransits[0]);
  else goToRecorderStart(0);
}

function onListOptionChange() {
  resetList();
  getElement("list").focus();
}

function onResize() {
  if (viewState.view) renderView();
}

function onBeforeUnload(event) {
  if (hasPendingSaves()) event.preventDefault();
}

// Fetch the changes made by other pages and by survey runs.
function pollServer() {
  if (!document.hidden && !hasPendingSaves()) refreshSurvey().catch(() => {});
}

surveyEvents.addEventListener("change", onSurveyChange);
await refreshSurvey().catch(error => showError(error.message));
addPointerListeners();
addShortcutListeners();
addEventListener("beforeunload", onBeforeUnload);
getElement("filter").onchange = onListOptionChange;
getElement("order").onchange = onListOptionChange;
getElement("recorder").onchange = event => goToRecorderStart(Number(event.target.value));
getElement("list").onscroll = renderList;
new ResizeObserver(onResize).observe(getElement("stage"));
setInterval(pollServer, POLL_INTERVAL_MS);
