// The filtered and sorted list of transits. It is virtualized: only visible rows are in the DOM.

import { createElement, getElement } from "./dom.js";
import { formatPercent, formatTime } from "./formatting.js";
import { survey } from "./store.js";
import { getConfidence, getDisplayLabel, hasNoAisVessel, isUndecided } from "./transits.js";

// Must equal the height of `.row` in review.css.
const ROW_HEIGHT_PX = 28;
// Scrolling keeps this many rows visible below the selected one.
const LOOKAHEAD_ROW_COUNT = 2;
// Below every cosine similarity, so that transits without an embedding are listed last.
const MISSING_SIMILARITY = -2;

/**
 * Filter and sort the survey's transits as the two select elements specify.
 * @param {Object<string, number>} similarityById The sort key of the order "similarity".
 * @returns {Transit[]}
 */
export function queryTransits(similarityById) {
  const isIncluded = {
    all: () => true,
    undecided: isUndecided,
    decided: transit => !isUndecided(transit),
    "class-mismatch": hasClassMismatch,
    "no-ais": hasNoAisVessel,
  }[getElement("filter").value];
  const getSortKey = {
    time: () => 0,
    confidence: getConfidence,
    level: transit => -(transit.level_db ?? 0),
    similarity: transit => -(similarityById[transit.id] ?? MISSING_SIMILARITY),
  }[getElement("order").value];
  return [...survey.transits.values()].filter(isIncluded).sort(
    (left, right) => getSortKey(left) - getSortKey(right)
      || left.recorder_index - right.recorder_index
      || left.start - right.start,
  );
}

/**
 * Render the rows that are visible at the current scroll position.
 * @param {Transit[]} transits All listed transits.
 * @param {string|undefined} selectedId
 * @param {function(Transit): void} onSelect Called when a row is clicked.
 */
export function renderTransitList(transits, selectedId, onSelect) {
  const list = getElement("list");
  const startIndex = Math.floor(list.scrollTop / ROW_HEIGHT_PX);
  // Two extra rows cover those that are partly visible at the top and bottom.
  const endIndex = startIndex + list.clientHeight / ROW_HEIGHT_PX + 2;
  const rows = transits.slice(startIndex, endIndex).map((transit, offset) => {
    const row = createRow(transit, transit.id === selectedId, onSelect);
    row.style.top = `${(startIndex + offset) * ROW_HEIGHT_PX}px`;
    return row;
  });
  if (!transits.length) rows.push(createElement("div", { className: "row" }, "No matching transits"));
  getElement("rows").style.height = `${Math.max(transits.length, 1) * ROW_HEIGHT_PX}px`;
  getElement("rows").replaceChildren(...rows);
}

/**
 * Scroll the list as little as necessary to show the row `index`. A negative `index` is ignored.
 * @param {number} index
 */
export function scrollToRow(index) {
  if (index < 0) return;
  const list = getElement("list");
  const minScrollTop = (index + 1 + LOOKAHEAD_ROW_COUNT) * ROW_HEIGHT_PX - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, minScrollTop), index * ROW_HEIGHT_PX);
}

function hasClassMismatch({ ais_class: aisClass, model_class: modelClass }) {
  return Boolean(aisClass && modelClass) && aisClass.toLowerCase() !== modelClass.toLowerCase();
}

function createRow(transit, isSelected, onSelect) {
  const recorder = survey.recorders[transit.recorder_index];
  const isDecided = !isUndecided(transit);
  const recorderPrefix = survey.recorders.length > 1 ? `${transit.recorder_index + 1}: ` : "";
  const cellTexts = [
    recorderPrefix + formatTime(recorder, transit.peak, "dayAndMinute"),
    (isDecided ? "✓ " : "") + getDisplayLabel(transit),
    formatRowHint(transit),
  ];
  const properties = {
    className: isDecided ? "row reviewed" : "row",
    role: "option",
    ariaSelected: isSelected,
    title: recorder.name,
    onclick: () => onSelect(transit),
  };
  return createElement("div", properties, ...cellTexts.map(text => createElement("span", {}, text)));
}

function formatRowHint(transit) {
  if (hasNoAisVessel(transit)) return "no AIS";
  return transit.model_class && !transit.ais_class ? formatPercent(getConfidence(transit)) : "";
}
