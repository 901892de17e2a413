// Formatting and parsing of times and numbers.

// The substring of "YYYY-MM-DD hh:mm:ss" that each format keeps.
const RANGE_BY_TIME_FORMAT = {
  dateTime: [0, 19],
  date: [0, 10],
  dayAndMinute: [5, 16],
  minute: [11, 16],
  time: [11, 19],
};
const MINUTES_FORMAT_THRESHOLD_S = 90;

/**
 * Format a time on a recorder's axis. Without a clock, the result is always an "h:mm:ss" offset.
 * @param {Recorder} recorder
 * @param {number} time Seconds on the recorder's time axis.
 * @param {"dateTime"|"date"|"dayAndMinute"|"minute"|"time"} format
 * @returns {string}
 */
export function formatTime(recorder, time, format = "dateTime") {
  const timestamp = new Date(1000 * time).toISOString().replace("T", " ");
  if (recorder.clock !== "none") return timestamp.slice(...RANGE_BY_TIME_FORMAT[format]);
  if (time < 0) return "0:00:00";
  return `${Math.floor(time / 3600)}:${timestamp.slice(14, 19)}`;
}

/**
 * Parse the default output of `formatTime`.
 * @param {Recorder} recorder
 * @param {string} text
 * @returns {number} Seconds on the recorder's time axis, or NaN if `text` is invalid.
 */
export function parseTime(recorder, text) {
  if (recorder.clock !== "none") return Date.parse(`${text.replace(" ", "T")}Z`) / 1000;
  return text.split(":").reduce((total, field) => 60 * total + Number(field), 0);
}

/**
 * Format `durationS` in seconds if it is short, and otherwise in minutes.
 * @param {number} durationS
 * @returns {string}
 */
export function formatDuration(durationS) {
  if (durationS < MINUTES_FORMAT_THRESHOLD_S) return `${durationS.toFixed(0)} s`;
  return `${(durationS / 60).toFixed(1)} min`;
}

/**
 * Format `fraction` as a rounded percentage.
 * @param {number} fraction
 * @returns {string}
 */
export function formatPercent(fraction) {
  return `${Math.round(100 * fraction)} %`;
}
