// The view state (selection, visible range and cursor) and its rendering.

import { renderDetails } from "./details_panel.js";
import { getElement, showError } from "./dom.js";
import { drawSpectrogram, drawTimeline } from "./drawing.js";
import { isPlaying, playAudio, stopPlayback } from "./playback.js";
import { loadSpectrogram } from "./spectrogram_cache.js";
import { survey } from "./store.js";
import { queryTransits, renderTransitList, scrollToRow } from "./transit_list.js";
import { findTransitAtTime, getRecordedRange, getRecorderTransits } from "./transits.js";

/**
 * The range that the spectrogram shows.
 * @typedef {object} View
 * @property {number} recorderIndex
 * @property {number} start Seconds on the recorder's time axis, like `end`.
 * @property {number} end
 * @property {number} lowHz
 * @property {number} highHz
 */

/** The lowest frequency that the server renders. */
export const MIN_FREQUENCY_HZ = 10;
const MAX_LOW_HZ = 1e5;
const MIN_HIGH_HZ = 30;
const MIN_FREQUENCY_RATIO = 1.5;
const MIN_VIEW_DURATION_S = 2;
const MAX_VIEW_DURATION_S = 43200;
const DEFAULT_VIEW_DURATION_S = 1200;
const MIN_TRANSIT_MARGIN_S = 20;
const DEBOUNCE_MS = 80;
const PREFETCH_COUNT = 2;

/** The mutable state of the page, apart from the survey itself. */
export const viewState = {
  /** @type {View|undefined} Undefined until the survey has loaded. */
  view: undefined,
  cursorTime: 0,
  selectedId: undefined,
  /** @type {Transit[]} The list after filtering and sorting. */
  listedTransits: [],
  similarityById: {},
  /** @type {?Transit} A copy of the selected transit, while one of its bounds is dragged. */
  draggedTransit: null,
};

let frequencyRange = { lowHz: MIN_FREQUENCY_HZ, highHz: 8000 };
let spectrogram = null;
let debounceTimer;

/**
 * Limit `value` to the range from `minimum` to `maximum`.
 * @param {number} value
 * @param {number} minimum
 * @param {number} maximum
 * @returns {number}
 */
export function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

/**
 * Return the selected transit, if there is one.
 * @returns {Transit|undefined}
 */
export function getSelectedTransit() {
  return survey.transits.get(viewState.selectedId);
}

/**
 * Return the recorder of the current view.
 * @returns {Recorder}
 */
export function getCurrentRecorder() {
  return survey.recorders[viewState.view.recorderIndex];
}

/**
 * Return the index of `transitId` in `viewState.listedTransits`, or -1.
 * @param {string|undefined} transitId
 * @returns {number}
 */
export function findListIndex(transitId) {
  return viewState.listedTransits.findIndex(transit => transit.id === transitId);
}

/** Recompute `viewState.listedTransits` from the survey, the filter and the sort order. */
export function updateListedTransits() {
  viewState.listedTransits = queryTransits(viewState.similarityById);
}

/** Render the visible rows of the transit list. */
export function renderList() {
  renderTransitList(viewState.listedTransits, viewState.selectedId, selectTransit);
}

/** Redraw the spectrogram and the timeline. */
export function renderCanvases() {
  const { view, cursorTime, draggedTransit } = viewState;
  const recorder = getCurrentRecorder();
  const recorderTransits = getRecorderTransits(view.recorderIndex);
  drawSpectrogram(getElement("spectrogram"), {
    recorder,
    view,
    spectrogram,
    transits: recorderTransits.filter(({ start, end }) => end > view.start && start < view.end),
    selectedTransit: draggedTransit ?? getSelectedTransit(),
    cursorTime,
  });
  drawTimeline(getElement("timeline"), recorder, view, recorderTransits);
}

/** Render the list, the details and both canvases. */
export function renderView() {
  renderList();
  renderDetails(getSelectedTransit(), getCurrentRecorder(), viewState.cursorTime);
  renderCanvases();
}

/**
 * Select and show `transit` immediately, then prefetch the spectrograms of the following rows.
 * @param {Transit} transit
 * @returns {Promise<void>}
 */
export async function selectTransit(transit) {
  const wasPlaying = isPlaying();
  const index = findListIndex(transit.id);
  stopPlayback();
  viewState.selectedId = transit.id;
  viewState.cursorTime = transit.peak;
  scrollToRow(index);
  if (wasPlaying) playFromCursor();
  await loadView(createTransitView(transit));
  for (const nextTransit of viewState.listedTransits.slice(index + 1, index + 1 + PREFETCH_COUNT)) {
    if (viewState.selectedId !== transit.id) continue;
    await loadSpectrogram(createTransitView(nextTransit)).catch(() => {});
  }
}

/**
 * Move the cursor to `time` on a recorder, and select the transit that contains it, if any.
 * @param {number} recorderIndex
 * @param {number} time
 */
export function goToTime(recorderIndex, time) {
  const transit = findTransitAtTime(recorderIndex, time);
  stopPlayback();
  if (transit) {
    selectTransit(transit);
    viewState.cursorTime = time;
    renderCanvases();
  } else {
    viewState.selectedId = undefined;
    viewState.cursorTime = time;
    loadView(createCenteredView(recorderIndex, time, DEFAULT_VIEW_DURATION_S));
  }
}

/**
 * Move the cursor to `time` within the recorded range. If it leaves the view, center the view on it.
 * @param {number} time
 */
export function moveCursor(time) {
  const { view } = viewState;
  const range = getRecordedRange(getCurrentRecorder());
  const cursorTime = clamp(time, range.start, range.end);
  viewState.cursorTime = cursorTime;
  if (cursorTime >= view.start && cursorTime <= view.end) renderCanvases();
  else loadView(createCenteredView(view.recorderIndex, cursorTime, view.end - view.start), DEBOUNCE_MS);
}

/** Start playback at the cursor, which then follows the audio. */
export function playFromCursor() {
  const { end } = getRecordedRange(getCurrentRecorder());
  playAudio(viewState.view.recorderIndex, viewState.cursorTime, end, moveCursor)
    .catch(error => showError(error.message));
}

/**
 * Multiply the duration of the view by `factor`.
 * @param {number} factor
 * @param {number} anchorTime The time whose position on the screen does not change.
 */
export function zoomTime(factor, anchorTime = viewState.cursorTime) {
  const { recorderIndex, start, end } = viewState.view;
  const durationS = end - start;
  const scale = clamp(factor * durationS, MIN_VIEW_DURATION_S, MAX_VIEW_DURATION_S) / durationS;
  const zoomedStart = anchorTime - scale * (anchorTime - start);
  const zoomedEnd = anchorTime + scale * (end - anchorTime);
  loadView(createView(recorderIndex, zoomedStart, zoomedEnd), DEBOUNCE_MS);
}

/**
 * Set the frequency range of the current view and of all later views.
 * @param {number} lowHz
 * @param {number} highHz
 */
export function setFrequencyRange(lowHz, highHz) {
  frequencyRange = {
    lowHz: clamp(lowHz, MIN_FREQUENCY_HZ, MAX_LOW_HZ),
    highHz: Math.max(highHz, MIN_FREQUENCY_RATIO * lowHz, MIN_HIGH_HZ),
  };
  const { recorderIndex, start, end } = viewState.view;
  loadView(createView(recorderIndex, start, end), DEBOUNCE_MS);
}

function createView(recorderIndex, start, end) {
  const highHz = Math.min(frequencyRange.highHz, survey.recorders[recorderIndex].nyquist_hz);
  const lowHz = clamp(frequencyRange.lowHz, MIN_FREQUENCY_HZ, highHz / MIN_FREQUENCY_RATIO);
  return { recorderIndex, start, end, lowHz, highHz };
}

function createCenteredView(recorderIndex, centerTime, durationS) {
  return createView(recorderIndex, centerTime - durationS / 2, centerTime + durationS / 2);
}

// Create a view of `transit` with a margin on each side, limited to the recorded range.
function createTransitView(transit) {
  const marginS = Math.max((transit.end - transit.start) / 4, MIN_TRANSIT_MARGIN_S);
  const range = getRecordedRange(survey.recorders[transit.recorder_index]);
  const start = clamp(range.start, transit.start - marginS, transit.start);
  const end = clamp(range.end, transit.end, transit.end + marginS);
  return createView(transit.recorder_index, start, Math.min(end, transit.start + MAX_VIEW_DURATION_S));
}

// Show `view` immediately, then load its spectrogram. A later call within `debounceMs` cancels the
// request, so that continuous zooming fetches only the final view.
async function loadView(view, debounceMs = 0) {
  viewState.view = view;
  getElement("recorder").value = view.recorderIndex;
  getElement("stage").ariaBusy = true;
  renderView();
  clearTimeout(debounceTimer);
  if (debounceMs) {
    await new Promise(resolve => {
      debounceTimer = setTimeout(resolve, debounceMs);
    });
  }
  let loadedSpectrogram = null;
  let errorMessage = "";
  try {
    loadedSpectrogram = await loadSpectrogram(view);
  } catch (error) {
    errorMessage = error.message;
  }
  if (viewState.view !== view) return;
  getElement("spectrogram-error").textContent = errorMessage;
  getElement("spectrogram-error").hidden = !errorMessage;
  spectrogram = loadedSpectrogram;
  renderCanvases();
  getElement("stage").ariaBusy = false;
}
