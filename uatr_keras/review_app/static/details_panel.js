// The heading, details and controls around the spectrogram.

import { createElement, getElement } from "./dom.js";
import { formatDuration, formatPercent, formatTime } from "./formatting.js";
import { survey } from "./store.js";
import { getDisplayLabel, getSuggestedClass, isUndecided } from "./transits.js";

/** The number of classes that the keys 1 to 9 select. */
export const CLASS_SHORTCUT_COUNT = 9;
const MAX_PROBABILITY_ROWS = 4;
const TEXT_BY_AIS_STATUS = {
  none: "No matching AIS vessel",
  "no data": "No AIS data at this time",
};

/**
 * Render the details of the selected transit.
 * @param {Transit|undefined} transit If undefined, the heading shows `cursorTime`.
 * @param {Recorder} recorder The recorder in view.
 * @param {number} cursorTime
 */
export function renderDetails(transit, recorder, cursorTime) {
  getElement("time-range").textContent = formatHeading(transit, recorder, cursorTime);
  const isDecided = transit && !isUndecided(transit);
  getElement("decision-label").textContent = isDecided ? `✓ ${getDisplayLabel(transit)}` : "";

  const details = transit
    ? formatTransitDetails(transit)
    : { "No transit": "Press M to add one around the cursor." };
  getElement("transit-details").replaceChildren(
    ...Object.entries(details)
      .filter(([, text]) => text)
      .flatMap(([term, text]) => [createElement("dt", {}, term), createElement("dd", {}, text)]),
  );
  renderProbabilities(transit?.probabilities ?? {});

  getElement("decision-buttons").classList.toggle("inactive", !transit);
  const defaultClass = transit && (transit.reviewed_class || getSuggestedClass(transit));
  getElement("accept").replaceChildren(
    defaultClass ? `Accept ${defaultClass} ` : "A vessel ",
    createElement("kbd", {}, "Enter"),
  );
}

/**
 * Render a button for each selectable class.
 * @param {function(string): void} onSelect Called with the name of the clicked class.
 */
export function renderClassButtons(onSelect) {
  const buttons = survey.classNames.map((className, index) => {
    const button = createElement("button", { onclick: () => onSelect(className) }, `${className} `);
    if (index < CLASS_SHORTCUT_COUNT) button.append(createElement("kbd", {}, index + 1));
    return button;
  });
  getElement("class-buttons").replaceChildren(...buttons);
}

/** Render the recorder menu, which is hidden if the survey has only one recorder. */
export function renderRecorderMenu() {
  const menu = getElement("recorder");
  if (menu.length !== survey.recorders.length) {
    menu.replaceChildren(
      ...survey.recorders.map(({ name }, index) => new Option(`${index + 1}: ${name}`, index)),
    );
  }
  menu.hidden = survey.recorders.length < 2;
}

function formatHeading(transit, recorder, cursorTime) {
  const suffixByClock = { utc: "UTC", own: "on the recorder's clock", none: `into ${recorder.name}` };
  const timeText = transit
    ? `${formatTime(recorder, transit.start)} to ${formatTime(recorder, transit.end, "time")}`
    : formatTime(recorder, cursorTime);
  return `${timeText} ${suffixByClock[recorder.clock]}`;
}

// Return the text for each term of the description list. Terms without text are not shown.
function formatTransitDetails(transit) {
  const detectionTexts = [formatDuration(transit.end - transit.start)];
  if (typeof transit.level_db === "number") {
    detectionTexts.push(`${transit.level_db.toFixed(0)} dB over background`);
  }
  if (transit.is_manually_added) detectionTexts.push("added manually");
  return {
    Transit: detectionTexts.join(", "),
    ...formatAisDetails(transit),
    Vessel: transit.vessel_name,
  };
}

function formatAisDetails(transit) {
  if (!transit.mmsi) return { AIS: TEXT_BY_AIS_STATUS[transit.ais_status] };
  const typeText = transit.ais_class || `type ${transit.ais_type_code ?? "unknown"}`;
  return {
    AIS: [transit.ais_name, `MMSI ${transit.mmsi}`, typeText].filter(Boolean).join(", "),
    Closest: `${transit.closest_m} m, at ${transit.speed_knots} knots`,
  };
}

function renderProbabilities(probabilityByClass) {
  const topEntries = Object.entries(probabilityByClass)
    .sort(([, left], [, right]) => right - left)
    .slice(0, MAX_PROBABILITY_ROWS);
  getElement("probabilities").replaceChildren(
    ...topEntries.flatMap(([className, probability]) => [
      createElement("span", {}, className),
      createElement("progress", { value: probability, ariaLabel: className }),
      createElement("span", {}, formatPercent(probability)),
    ]),
  );
}
