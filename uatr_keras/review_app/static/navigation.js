// Commands that change the selection, the cursor or the list, without editing the survey.

import { getElement, promptForText, showError } from "./dom.js";
import { formatTime, parseTime } from "./formatting.js";
import { isPlaying, stopPlayback } from "./playback.js";
import { sendRequest } from "./store.js";
import { getRecordedRange } from "./transits.js";
import {
  MIN_FREQUENCY_HZ, clamp, findListIndex, getCurrentRecorder, getSelectedTransit, goToTime,
  moveCursor, playFromCursor, renderView, selectTransit, setFrequencyRange, updateListedTransits,
  viewState,
} from "./view.js";

// The upper frequency limits that follow the full range, in descending order.
const FREQUENCY_LIMITS_HZ = [2000, 500];

/**
 * Move the selection in the list. Without a selection, moving down continues from the cursor.
 * @param {number} rowOffset 1 for the next row, or -1 for the previous one.
 */
export function moveSelection(rowOffset) {
  const { listedTransits, selectedId, view, cursorTime } = viewState;
  if (!listedTransits.length) return;
  const index = clamp(findListIndex(selectedId) + rowOffset, 0, listedTransits.length - 1);
  let target = listedTransits[index];
  if (!getSelectedTransit() && rowOffset > 0) {
    const isAfterCursor = transit =>
      transit.recorder_index === view.recorderIndex && transit.start > cursorTime;
    target = listedTransits.find(isAfterCursor) ?? target;
  }
  selectTransit(target);
}

/**
 * Move the cursor, and continue any playback from there.
 * @param {number} viewFraction The signed distance, as a fraction of the view's duration.
 */
export function shiftCursor(viewFraction) {
  const { view, cursorTime } = viewState;
  const wasPlaying = isPlaying();
  moveCursor(cursorTime + viewFraction * (view.end - view.start));
  if (wasPlaying) playFromCursor();
}

/** Stop playback if it is active, and otherwise start it at the cursor. */
export function togglePlayback() {
  if (isPlaying()) stopPlayback();
  else playFromCursor();
}

/** Switch to the next lower frequency limit, or from the lowest one back to the full range. */
export function cycleFrequencyRange() {
  const highHz = FREQUENCY_LIMITS_HZ.find(limitHz => limitHz < viewState.view.highHz);
  setFrequencyRange(MIN_FREQUENCY_HZ, highHz ?? getCurrentRecorder().nyquist_hz);
}

/**
 * Ask for a time, and go to it if it is in the recorded range.
 * @returns {Promise<void>}
 */
export async function promptForTime() {
  const text = await promptForText("Go to time", formatTime(getCurrentRecorder(), viewState.cursorTime));
  if (!text) return;
  const recorder = getCurrentRecorder();
  const time = parseTime(recorder, text);
  const { start, end } = getRecordedRange(recorder);
  if (time >= start && time <= end) {
    goToTime(viewState.view.recorderIndex, time);
  } else {
    const rangeText = `${formatTime(recorder, start)} and ${formatTime(recorder, end)}`;
    showError(`The time must be between ${rangeText}, got ${text}.`);
  }
}

/** Apply the current filter and sort order, and select the first row. */
export function resetList() {
  updateListedTransits();
  getElement("list").scrollTop = 0;
  if (viewState.listedTransits.length) selectTransit(viewState.listedTransits[0]);
  else renderView();
}

/**
 * Sort the list by descending similarity to `transit`.
 * @param {Transit} transit
 * @returns {Promise<void>}
 */
export async function sortBySimilarity(transit) {
  const response = await sendRequest("similarity", { id: transit.id });
  viewState.similarityById = await response.json();
  getElement("order").value = "similarity";
  resetList();
}

/**
 * Select the next enabled option of one of the list's menus. Disabled options must be last.
 * @param {"filter"|"order"} menuId
 */
export function cycleListOption(menuId) {
  const menu = getElement(menuId);
  const enabledCount = [...menu.options].filter(option => !option.disabled).length;
  menu.selectedIndex = (menu.selectedIndex + 1) % enabledCount;
  resetList();
}
