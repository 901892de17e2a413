// Canvas drawing of the spectrogram and the timeline, with their axes.

import { formatTime } from "./formatting.js";
import { getRecordedRange, hasNoAisVessel, isUndecided } from "./transits.js";

// Space for the spectrogram's axis labels.
const LEFT_MARGIN_PX = 44;
const BOTTOM_MARGIN_PX = 18;
const MIN_TIME_TICK_SPACING_PX = 90;
const MINUTE_S = 60;
const HOUR_S = 3600;
const DAY_S = 86400;
const TIME_TICK_STEPS_S = [
  ...[1, 2, 5, 10, 30],
  ...[1, 2, 5, 10, 30].map(minutes => minutes * MINUTE_S),
  ...[1, 2, 6, 12].map(hours => hours * HOUR_S),
  ...[1, 2, 7, 28, 112].map(days => days * DAY_S),
];
const FREQUENCY_DECADES_HZ = [10, 100, 1e3, 1e4, 1e5];
const COARSE_TICK_FACTORS = [1, 2, 5];
const FINE_TICK_FACTORS = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8];
const COLORS = {
  axis: "#566471",
  recorded: "#e1e7ed",
  rejected: "#9aa7b3",
  decided: "#1d7a46",
  noAis: "#d97a10",
  undecided: "#14609e",
  transitMarker: "#ffffff99",
  selection: "#4fd6ff",
};

/**
 * Convert the position of a pointer event on the spectrogram to data coordinates.
 * @param {MouseEvent} event
 * @param {View} view
 * @returns {{time: number, frequencyHz: number, secondsPerPixel: number}}
 */
export function getPointerCoordinates(event, view) {
  const { width, height, left, top } = event.currentTarget.getBoundingClientRect();
  const secondsPerPixel = (view.end - view.start) / (width - LEFT_MARGIN_PX);
  const heightFraction = (event.clientY - top) / (height - BOTTOM_MARGIN_PX);
  return {
    time: view.start + secondsPerPixel * Math.max(event.clientX - left - LEFT_MARGIN_PX, 0),
    frequencyHz: view.highHz * (view.lowHz / view.highHz) ** heightFraction,
    secondsPerPixel,
  };
}

/**
 * Draw the spectrogram with its axes, the transits' bounds and the cursor.
 * @param {HTMLCanvasElement} canvas
 * @param {object} scene
 * @param {Recorder} scene.recorder
 * @param {View} scene.view
 * @param {?{view: View, image: ImageBitmap}} scene.spectrogram If it belongs to a previous view,
 *   it is scaled into the current one as a placeholder.
 * @param {Transit[]} scene.transits The transits that overlap the view.
 * @param {Transit|undefined} scene.selectedTransit
 * @param {number} scene.cursorTime
 */
export function drawSpectrogram(canvas, scene) {
  const { recorder, view, spectrogram, transits, selectedTransit, cursorTime } = scene;
  const { context, width, height } = resetCanvas(canvas);
  const plotWidth = width - LEFT_MARGIN_PX;
  const plotHeight = height - BOTTOM_MARGIN_PX;
  const toX = time => LEFT_MARGIN_PX + plotWidth * (time - view.start) / (view.end - view.start);
  const toY = frequencyHz =>
    plotHeight * Math.log(view.highHz / frequencyHz) / Math.log(view.highHz / view.lowHz);
  drawTimeAxis(context, recorder, view, toX, plotHeight);
  drawFrequencyAxis(context, view, toY, plotHeight);

  context.rect(LEFT_MARGIN_PX, 0, plotWidth, plotHeight);
  context.clip();
  context.fillStyle = "black";
  context.fill();
  if (spectrogram?.view.recorderIndex === view.recorderIndex) {
    const { start, end, lowHz, highHz } = spectrogram.view;
    const left = toX(start);
    const top = toY(highHz);
    context.drawImage(spectrogram.image, left, top, toX(end) - left, toY(lowHz) - top);
  }
  context.fillStyle = COLORS.transitMarker;
  for (const { start, end } of transits) context.fillRect(toX(start), 0, toX(end) - toX(start), 4);
  if (selectedTransit) {
    const { start, end } = selectedTransit;
    context.fillStyle = COLORS.selection;
    context.fillRect(toX(start), 0, toX(end) - toX(start), 5);
    for (const time of [start, end]) context.fillRect(toX(time) - 1, 0, 2, plotHeight);
  }
  context.fillStyle = "white";
  context.fillRect(toX(cursorTime), 0, 1, plotHeight);
}

/**
 * Draw a recorder's whole recorded range with its transits, and outline the current view.
 * @param {HTMLCanvasElement} canvas
 * @param {Recorder} recorder
 * @param {View} view
 * @param {Transit[]} transits All transits of `recorder`.
 */
export function drawTimeline(canvas, recorder, view, transits) {
  const { context, width } = resetCanvas(canvas);
  const range = getRecordedRange(recorder);
  const toX = time => width * (time - range.start) / (range.end - range.start);
  function drawBar(start, end, top, height) {
    context.fillRect(toX(start), top, Math.max(toX(end) - toX(start), 1), height);
  }
  context.fillStyle = COLORS.recorded;
  for (const [start, end] of recorder.recorded_intervals) drawBar(start, end, 2, 22);
  for (const transit of transits) {
    context.fillStyle = getTransitColor(transit);
    drawBar(transit.start, transit.end, 6, 14);
  }
  context.lineWidth = 2;
  context.strokeRect(toX(view.start), 2, Math.max(toX(view.end) - toX(view.start), 2), 22);
  drawTimeAxis(context, recorder, range, toX, 24);
}

function getTransitColor(transit) {
  if (!transit.is_vessel) return COLORS.rejected;
  if (!isUndecided(transit)) return COLORS.decided;
  return hasNoAisVessel(transit) ? COLORS.noAis : COLORS.undecided;
}

// Clear `canvas`, match it to the device's resolution, and return its context and size in CSS pixels.
function resetCanvas(canvas) {
  const { width, height } = canvas.getBoundingClientRect();
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  return { context, width, height };
}

function selectTickFormat(stepS) {
  if (stepS >= DAY_S) return "date";
  if (stepS >= HOUR_S) return "dayAndMinute";
  return stepS >= MINUTE_S ? "minute" : "time";
}

function drawTimeAxis(context, recorder, { start, end }, toX, top) {
  const hasEnoughSpacing = stepS => toX(start + stepS) - toX(start) > MIN_TIME_TICK_SPACING_PX;
  const stepS = TIME_TICK_STEPS_S.find(hasEnoughSpacing) ?? end - start;
  const format = selectTickFormat(stepS);
  context.fillStyle = COLORS.axis;
  context.textAlign = "center";
  for (let time = Math.ceil(start / stepS) * stepS; time < end; time += stepS) {
    if (recorder.clock === "none" && time < 0) continue;
    const tickX = toX(time);
    context.fillRect(tickX, top, 1, 3);
    const hasSpaceForLabel = tickX > toX(start) + 28 && tickX < toX(end) - 32;
    if (hasSpaceForLabel) context.fillText(formatTime(recorder, time, format), tickX, top + 13);
  }
}

function drawFrequencyAxis(context, view, toY, plotHeight) {
  const labelX = LEFT_MARGIN_PX - 6;
  const factors = view.highHz / view.lowHz > 10 ? COARSE_TICK_FACTORS : FINE_TICK_FACTORS;
  const ticksHz = FREQUENCY_DECADES_HZ.flatMap(decadeHz => factors.map(factor => factor * decadeHz));
  context.fillStyle = COLORS.axis;
  context.textAlign = "right";
  context.fillText("Hz", labelX, plotHeight + BOTTOM_MARGIN_PX - 3);
  for (const tickHz of ticksHz) {
    const tickY = toY(tickHz);
    if (tickY < 8 || tickY > plotHeight - 4) continue;
    context.fillRect(LEFT_MARGIN_PX - 3, tickY, 3, 1);
    context.fillText(tickHz < 1e4 ? tickHz : `${tickHz / 1000}k`, labelX, tickY + 4);
  }
}
