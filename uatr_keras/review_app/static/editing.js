// Commands that save review decisions, and their undo stack.
//
// Commands change the selection synchronously, before the save completes, because the next key
// press must apply to the transit that is then on the screen.

import { clearError, getElement, promptForText, showError } from "./dom.js";
import {
  addClass, hasPendingSaves, refreshSurvey, saveDecision, survey, surveyEvents, unsavedDecisions,
} from "./store.js";
import { scrollToRow } from "./transit_list.js";
import {
  findTransitAtTime, getRecordedRange, getRecorderTransits, getSuggestedClass,
} from "./transits.js";
import {
  clamp, findListIndex, getCurrentRecorder, getSelectedTransit, selectTransit, viewState,
} from "./view.js";

// An added transit extends this fraction of the view to each side of the cursor, within the limits.
const ADDED_VIEW_FRACTION = 0.1;
const MIN_ADDED_HALF_DURATION_S = 1;
const MAX_ADDED_HALF_DURATION_S = 120;

/** @type {{transitId: string, previousDecision: ?Decision}[]} */
const undoStack = [];
// The number of failed saves since the save queue was last empty, and the first one's message.
let failureCount = 0;
let firstFailureMessage = "";

/**
 * Save changes to a transit's decision, and make them undoable.
 * @param {Transit} transit
 * @param {?Partial<Decision>} changes null clears the decision.
 * @returns {Promise<boolean>} Whether the server saved it.
 */
export async function editTransit(transit, changes) {
  const undoEntry = { transitId: transit.id, previousDecision: getCurrentDecision(transit) };
  const baseDecision = undoEntry.previousDecision ?? createDefaultDecision(transit);
  const otherIds = [...survey.transits.keys()].filter(transitId => transitId !== transit.id);
  clearError();
  undoStack.push(undoEntry);
  const isSaved = await saveWithStatus(transit.id, changes ? { ...baseDecision, ...changes } : null);
  if (!isSaved) {
    if (undoStack.includes(undoEntry)) undoStack.splice(undoStack.indexOf(undoEntry), 1);
    return false;
  }
  const hasChangedBounds = changes && ("start" in changes || "end" in changes);
  if (hasChangedBounds && otherIds.some(transitId => !survey.transits.has(transitId))) {
    showError("This transit was merged with an adjacent transit. Press U to undo.");
  }
  return true;
}

/**
 * Assign a class to the selected transit, and select the next row.
 * @param {string} className Empty for a vessel of unknown class.
 * @returns {Promise<boolean>|undefined} The result of `editTransit`; undefined without a selection.
 */
export function assignClass(className) {
  return decideAndAdvance({ class_name: className, is_vessel: true });
}

/** Mark the selected transit as not a vessel, and select the next row. */
export function rejectTransit() {
  return decideAndAdvance({ class_name: "", is_vessel: false });
}

/**
 * Confirm the reviewed or suggested class of the selected `transit`, and select the next row.
 * @param {Transit} transit
 */
export function acceptClass(transit) {
  return assignClass(getCurrentDecision(transit)?.class_name || getSuggestedClass(transit));
}

/**
 * Clear the decision on `transit`, if it has one.
 * @param {Transit} transit
 * @returns {Promise<void>}
 */
export async function clearDecision(transit) {
  if (transit.has_review) await editTransit(transit, null);
}

/** Revert this page's latest edit, and select its transit. */
export function undoLastEdit() {
  const undoEntry = undoStack.pop();
  if (!undoEntry) {
    showError("There is nothing to undo. Press Delete to clear the selected transit's review.");
    return;
  }
  clearError();
  // Base version 0 resolves to this page's latest save, so another page's later edit is a conflict.
  saveWithStatus(undoEntry.transitId, undoEntry.previousDecision, 0);
  viewState.selectedId = undoEntry.transitId;
  const transit = getSelectedTransit();
  if (transit) selectTransit(transit);
}

/**
 * Add and select a transit around the cursor. It is removed again if the save fails.
 * @returns {Promise<void>}
 */
export async function addMissedTransit() {
  if (findTransitAtTime(viewState.view.recorderIndex, viewState.cursorTime)) {
    showError("The cursor is inside an existing transit. Move it to the missed transit.");
    return;
  }
  const transit = createTransitAtCursor();
  survey.transits.set(transit.id, transit);
  viewState.selectedId = transit.id;
  surveyEvents.dispatchEvent(new Event("change"));
  scrollToRow(findListIndex(transit.id));
  const isSaved = await editTransit(transit, {});
  if (!isSaved) {
    survey.transits.delete(transit.id);
    surveyEvents.dispatchEvent(new Event("change"));
  }
}

/**
 * Ask for a class name, add the class if it is new, and assign it to the selected transit.
 * @returns {Promise<void>}
 */
export async function promptForClass() {
  const text = await promptForText("Class of this transit", "", survey.classNames);
  if (!text) return;
  const className = text.replace(/\s+/g, " ");
  const existingName = survey.classNames.find(name => name.toLowerCase() === className.toLowerCase());
  if (existingName) {
    assignClass(existingName);
    return;
  }
  const addRequest = addClass(className);
  const saveRequest = assignClass(className);
  try {
    await addRequest;
  } catch (error) {
    // The save fails too. Its less specific error message is replaced.
    await saveRequest;
    showError(`Not saved. ${error.message}`);
  }
}

/**
 * Ask for the vessel name of `transit`, and save it.
 * @param {Transit} transit
 * @returns {Promise<void>}
 */
export async function promptForVesselName(transit) {
  const allNames = [...survey.transits.values()].map(({ vessel_name: name }) => name);
  const vesselName = await promptForText(
    "Vessel name (use the same name for all of its transits)",
    transit.vessel_name,
    [...new Set(allNames.filter(Boolean))],
  );
  if (vesselName !== null) editTransit(transit, { vessel_name: vesselName });
}

function decideAndAdvance(changes) {
  const transit = getSelectedTransit();
  if (!transit) return undefined;
  const saveRequest = editTransit(transit, changes);
  const nextTransit = viewState.listedTransits[findListIndex(transit.id) + 1];
  if (nextTransit) selectTransit(nextTransit);
  return saveRequest;
}

function createDefaultDecision(transit) {
  return {
    recorder_index: transit.recorder_index,
    start: transit.start,
    end: transit.end,
    is_vessel: true,
    class_name: "",
    vessel_name: "",
  };
}

// Return the latest decision on `transit`, including an unsaved one, or null.
function getCurrentDecision(transit) {
  if (unsavedDecisions.has(transit.id)) return unsavedDecisions.get(transit.id);
  if (!transit.has_review) return null;
  return {
    ...createDefaultDecision(transit),
    is_vessel: transit.is_vessel,
    class_name: transit.reviewed_class,
    vessel_name: transit.vessel_name,
  };
}

// Create a transit around the cursor that stays in the recorded range and overlaps no other.
function createTransitAtCursor() {
  const { view, cursorTime } = viewState;
  const halfDurationS = clamp(
    ADDED_VIEW_FRACTION * (view.end - view.start),
    MIN_ADDED_HALF_DURATION_S,
    MAX_ADDED_HALF_DURATION_S,
  );
  const range = getRecordedRange(getCurrentRecorder());
  let start = Math.max(cursorTime - halfDurationS, range.start);
  let end = Math.min(cursorTime + halfDurationS, range.end);
  for (const transit of getRecorderTransits(view.recorderIndex)) {
    if (transit.end < cursorTime) start = Math.max(start, transit.end);
    if (transit.start > cursorTime) end = Math.min(end, transit.start);
  }
  return {
    id: crypto.randomUUID(),
    recorder_index: view.recorderIndex,
    start,
    peak: cursorTime,
    end,
    is_vessel: true,
    is_manually_added: true,
    probabilities: {},
    vessel_name: "",
  };
}

// Call `saveDecision`, update the status text, and return whether it succeeded.
async function saveWithStatus(transitId, decision, baseVersion) {
  const statusElement = getElement("save-status");
  if (!hasPendingSaves()) failureCount = 0;
  statusElement.textContent = "Saving…";
  try {
    await saveDecision(transitId, decision, baseVersion);
    if (!hasPendingSaves() && getElement("error-banner").hidden) statusElement.textContent = "Saved";
    return true;
  } catch (error) {
    statusElement.textContent = "Not saved";
    reportSaveFailure(transitId, error);
    refreshSurvey().catch(() => {});
    return false;
  }
}

// Of consecutive failures, only the first is shown in full and has its transit selected.
function reportSaveFailure(transitId, error) {
  failureCount++;
  if (failureCount > 1) {
    showError(`${firstFailureMessage} (${failureCount - 1} more not saved)`);
    return;
  }
  firstFailureMessage = `Not saved. ${error.message}`;
  showError(firstFailureMessage);
  if (survey.transits.has(transitId)) selectTransit(survey.transits.get(transitId));
}
