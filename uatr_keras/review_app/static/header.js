// The page header: the survey's name, the review progress and the precision statistics.

import { getElement } from "./dom.js";
import { survey } from "./store.js";
import { isUndecided } from "./transits.js";

/** Render the header from `survey`. */
export function renderHeader() {
  const title = `Review of ${survey.name}`;
  document.title = title;
  getElement("survey-name").textContent = title;

  const decidedTransits = [...survey.transits.values()].filter(transit => !isUndecided(transit));
  let progressText = `${decidedTransits.length} of ${survey.transits.size} reviewed`;
  if (survey.unmatchedDecisionCount) {
    progressText += `, and ${survey.unmatchedDecisionCount} in files that are no longer in the survey`;
  }
  getElement("progress").textContent = progressText;
  getElement("precision").textContent = formatPrecision(decidedTransits);
}

// Format the precision of the detector, and of the model's predictions at the time of each decision.
function formatPrecision(decidedTransits) {
  const detections = decidedTransits.filter(transit => !transit.is_manually_added);
  if (!detections.length) return "";
  const detectorText = `${formatMatchCount(detections, transit => transit.is_vessel)} were vessels`;

  const predictions = detections.filter(
    transit => transit.model_class_at_review && (transit.reviewed_class || !transit.is_vessel),
  );
  if (!predictions.length) return detectorText;
  const isCorrect = transit => transit.model_class_at_review === transit.reviewed_class;
  const classNames = [...new Set(predictions.map(transit => transit.model_class_at_review))].sort();
  const classTexts = classNames.map(className => {
    const classPredictions = predictions.filter(transit => transit.model_class_at_review === className);
    return `${className} ${formatMatchCount(classPredictions, isCorrect)}`;
  });
  const modelText = `model correct in ${formatMatchCount(predictions, isCorrect)}`;
  return `${detectorText} · ${modelText} (${classTexts.join(", ")})`;
}

function formatMatchCount(transits, predicate) {
  return `${transits.filter(predicate).length} of ${transits.length}`;
}
