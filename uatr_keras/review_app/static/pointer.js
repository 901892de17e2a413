// Pointer and wheel input on the spectrogram and the timeline.

import { getElement } from "./dom.js";
import { getPointerCoordinates } from "./drawing.js";
import { editTransit } from "./editing.js";
import { formatTime } from "./formatting.js";
import { getRecordedRange } from "./transits.js";
import {
  clamp, getCurrentRecorder, getSelectedTransit, goToTime, moveCursor, playFromCursor,
  renderCanvases, setFrequencyRange, viewState, zoomTime,
} from "./view.js";

const DRAG_TOLERANCE_PX = 6;
const MAX_WHEEL_DELTA = 200;
// The wheel delta that zooms by a factor of e.
const WHEEL_DELTA_SCALE = 400;

/** @type {"start"|"end"|undefined} The property of `viewState.draggedTransit` that is dragged. */
let draggedBound;

/** Listen for input on both canvases. */
export function addPointerListeners() {
  const canvas = getElement("spectrogram");
  canvas.onpointerdown = onPointerDown;
  canvas.onpointermove = onPointerMove;
  canvas.onpointerup = onPointerUp;
  canvas.onwheel = onWheel;
  getElement("timeline").onclick = onTimelineClick;
}

// Return "start" or "end" if the pointer is on that bound of the selected transit.
function findBoundAtPointer({ time, secondsPerPixel }) {
  const transit = getSelectedTransit();
  if (!transit) return undefined;
  const toleranceS = DRAG_TOLERANCE_PX * secondsPerPixel;
  return ["start", "end"].find(bound => Math.abs(transit[bound] - time) < toleranceS);
}

function onPointerDown(event) {
  const coordinates = getPointerCoordinates(event, viewState.view);
  const bound = findBoundAtPointer(coordinates);
  if (bound) {
    draggedBound = bound;
    viewState.draggedTransit = { ...getSelectedTransit() };
    event.currentTarget.setPointerCapture(event.pointerId);
  } else {
    moveCursor(coordinates.time);
    playFromCursor();
  }
}

function onPointerMove(event) {
  const canvas = event.currentTarget;
  const coordinates = getPointerCoordinates(event, viewState.view);
  const { draggedTransit } = viewState;
  const timeText = formatTime(getCurrentRecorder(), coordinates.time, "time");
  canvas.style.cursor = draggedTransit || findBoundAtPointer(coordinates) ? "ew-resize" : "";
  canvas.title = `${timeText}, ${coordinates.frequencyHz.toFixed(0)} Hz`;
  if (draggedTransit) {
    draggedTransit[draggedBound] = coordinates.time;
    renderCanvases();
  }
}

function onPointerUp() {
  const { draggedTransit } = viewState;
  if (!draggedTransit) return;
  const transit = getSelectedTransit();
  const time = draggedTransit[draggedBound];
  if (time !== transit[draggedBound]) editTransit(transit, { [draggedBound]: time });
  viewState.draggedTransit = null;
}

function onWheel(event) {
  event.preventDefault();
  const { view } = viewState;
  const { time, frequencyHz } = getPointerCoordinates(event, view);
  // With Shift, some browsers report a vertical wheel as `deltaX`.
  const delta = clamp(event.deltaY || event.deltaX, -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA);
  const factor = Math.exp(delta / WHEEL_DELTA_SCALE);
  if (event.shiftKey) {
    const scaleLimit = limitHz => frequencyHz * (limitHz / frequencyHz) ** factor;
    setFrequencyRange(scaleLimit(view.lowHz), scaleLimit(view.highHz));
  } else {
    zoomTime(factor, time);
  }
}

function onTimelineClick(event) {
  const { start, end } = getRecordedRange(getCurrentRecorder());
  const time = start + (end - start) * event.offsetX / event.target.clientWidth;
  goToTime(viewState.view.recorderIndex, time);
}
