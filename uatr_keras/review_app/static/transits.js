// Values derived from transits and recorders.

import { survey } from "./store.js";

/**
 * Return the class from AIS, or else from the model. The result is falsy if there is neither.
 * @param {Transit} transit
 * @returns {string|undefined}
 */
export function getSuggestedClass(transit) {
  return transit.ais_class || transit.model_class;
}

/**
 * Return whether `transit` still needs a decision. Editing its name or bounds is not a decision.
 * @param {Transit} transit
 * @returns {boolean}
 */
export function isUndecided(transit) {
  if (!transit.has_review) return true;
  const requiresClass = Boolean(getSuggestedClass(transit) || transit.is_manually_added);
  return transit.is_vessel && !transit.reviewed_class && requiresClass;
}

/**
 * Return whether AIS was received during `transit` and had no matching vessel.
 * @param {Transit} transit
 * @returns {boolean}
 */
export function hasNoAisVessel(transit) {
  return transit.ais_status === "none";
}

/**
 * Return the reviewed class of `transit`, or its suggested class while it is undecided.
 * @param {Transit} transit
 * @returns {string}
 */
export function getDisplayLabel(transit) {
  if (!transit.is_vessel) return "not a vessel";
  return (isUndecided(transit) ? getSuggestedClass(transit) : transit.reviewed_class) || "vessel";
}

/**
 * Return the model's probability for its predicted class, or else the detector's score, or 1.
 * @param {Transit} transit
 * @returns {number}
 */
export function getConfidence(transit) {
  return transit.probabilities[transit.model_class] ?? transit.vessel_score ?? 1;
}

/**
 * Return the transits of one recorder, in no particular order.
 * @param {number} recorderIndex
 * @returns {Transit[]}
 */
export function getRecorderTransits(recorderIndex) {
  return [...survey.transits.values()].filter(transit => transit.recorder_index === recorderIndex);
}

/**
 * Return a transit of the recorder `recorderIndex` that contains `time`, if there is one.
 * @param {number} recorderIndex
 * @param {number} time
 * @returns {Transit|undefined}
 */
export function findTransitAtTime(recorderIndex, time) {
  return getRecorderTransits(recorderIndex).find(({ start, end }) => start <= time && time <= end);
}

/**
 * Return the first and last recorded time of `recorder`.
 * @param {Recorder} recorder
 * @returns {{start: number, end: number}}
 */
export function getRecordedRange(recorder) {
  const intervals = recorder.recorded_intervals;
  return { start: intervals[0]?.[0] ?? 0, end: intervals.at(-1)?.[1] ?? 1 };
}
