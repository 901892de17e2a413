// The client's copy of the survey, and the request queue that synchronizes it with the server.

/**
 * A transit, as returned by `serialize_transit` in schema.py, which lists its remaining keys.
 * @typedef {object} Transit
 * @property {string} id
 * @property {number} recorder_index
 * @property {number} start Seconds on the recorder's time axis, like `peak` and `end`.
 * @property {boolean} has_review Whether the review log has a decision for it.
 * @property {boolean} is_manually_added Whether the reviewer, not the detector, created it.
 * @property {string} model_class_at_review The model's prediction at the first decision.
 */

/**
 * A recorder, as returned by `serialize_recorder` in schema.py.
 * @typedef {object} Recorder
 * @property {string} name
 * @property {"utc"|"own"|"none"} clock "own" is a local time in an unknown time zone.
 * @property {number[][]} recorded_intervals Sorted [start, end] pairs.
 * @property {number} nyquist_hz
 */

/**
 * The reviewer's input for one transit; see `TransitEdit` in schema.py.
 * @typedef {object} Decision
 * @property {number} recorder_index
 * @property {number} start
 * @property {number} end
 * @property {boolean} is_vessel
 * @property {string} class_name
 * @property {string} vessel_name
 */

/** The state from the server's latest response. */
export const survey = {
  name: "",
  resultsVersion: "",
  lineCount: -1,
  /** @type {Recorder[]} */
  recorders: [],
  /** @type {Map<string, Transit>} */
  transits: new Map(),
  transitVersions: {},
  classNames: [],
  unmatchedDecisionCount: 0,
  errorMessage: "",
};

/** Dispatches "change" after a response has changed `survey`. */
export const surveyEvents = new EventTarget();

/**
 * For each transit id, the latest decision that the server has not acknowledged yet.
 * @type {Map<string, ?Decision>}
 */
export const unsavedDecisions = new Map();

// For each transit id, the version that this page's latest save created.
const savedVersions = {};
let pendingSaveCount = 0;
let requestQueue = Promise.resolve();

/**
 * Send a request to the server.
 * @param {string} path
 * @param {object} query
 * @param {*} [body] If defined, it is posted as JSON.
 * @returns {Promise<Response>} Rejects with the server's error message if the request fails.
 */
export async function sendRequest(path, query = {}, body = undefined) {
  const options = body === undefined ? {} : {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server is unreachable. Run uatr review again.");
  });
  if (!response.ok) {
    const errorBody = await response.json().catch(() => ({}));
    throw new Error(errorBody.error ?? response.statusText);
  }
  return response;
}

/**
 * Fetch the changes since the latest response.
 * @returns {Promise<void>}
 */
export function refreshSurvey() {
  return enqueueStateRequest("state");
}

/**
 * Add `className` to the selectable classes.
 * @param {string} className
 * @returns {Promise<void>}
 */
export function addClass(className) {
  return enqueueStateRequest("class", () => className);
}

/**
 * Save a decision. The server rejects it if it would replace one that this page has not received.
 * @param {string} transitId
 * @param {?Decision} decision null clears the transit's decision.
 * @param {number} baseVersion The transit version that `decision` is based on. A later version
 *   that this page saved itself takes precedence.
 * @returns {Promise<void>}
 */
export async function saveDecision(
  transitId,
  decision,
  baseVersion = survey.transitVersions[transitId] ?? 0,
) {
  const { resultsVersion } = survey;
  function buildBody() {
    if (resultsVersion !== survey.resultsVersion) {
      throw new Error("The survey was run again after this page loaded it. Repeat the decision.");
    }
    const version = Math.max(baseVersion, savedVersions[transitId] ?? 0);
    return { id: transitId, version, ...(decision ?? { clear: true }) };
  }
  pendingSaveCount++;
  unsavedDecisions.set(transitId, decision);
  try {
    await enqueueStateRequest("decision", buildBody, () => {
      savedVersions[transitId] = survey.transitVersions[transitId];
    });
  } finally {
    pendingSaveCount--;
    if (unsavedDecisions.get(transitId) === decision) unsavedDecisions.delete(transitId);
  }
}

/**
 * Return whether any call of `saveDecision` is still waiting for the server.
 * @returns {boolean}
 */
export function hasPendingSaves() {
  return pendingSaveCount > 0;
}

// Requests are sent one at a time, because each response is a delta from the previous one.
function enqueueStateRequest(path, buildBody = () => undefined, onApplied = () => {}) {
  const request = requestQueue.then(async () => {
    const query = { results_version: survey.resultsVersion, since_line: survey.lineCount };
    const response = await sendRequest(path, query, buildBody());
    const state = await response.json();
    const hasChanged = state.line_count !== survey.lineCount
      || state.results_version !== survey.resultsVersion
      || state.error_message !== survey.errorMessage;
    applyState(state);
    onApplied();
    if (hasChanged) surveyEvents.dispatchEvent(new Event("change"));
  });
  requestQueue = request.catch(() => {});
  return request;
}

// Merge `state`, a result of `ReviewSession.get_state`, into `survey`.
function applyState(state) {
  const isComplete = "recorders" in state;
  if (isComplete) {
    survey.name = state.survey_name;
    survey.recorders = state.recorders;
    survey.transits.clear();
  }
  for (const transitId of state.removed_ids) survey.transits.delete(transitId);
  for (const transit of state.transits) survey.transits.set(transit.id, transit);
  Object.assign(survey.transitVersions, state.transit_versions);
  survey.resultsVersion = state.results_version;
  survey.lineCount = state.line_count;
  survey.classNames = state.class_names;
  survey.unmatchedDecisionCount = state.unmatched_decision_count;
  survey.errorMessage = state.error_message;
}
