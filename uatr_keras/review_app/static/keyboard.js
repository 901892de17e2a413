// Keyboard shortcuts, and the buttons that trigger the same commands.

import { CLASS_SHORTCUT_COUNT } from "./details_panel.js";
import { clearError, getElement, showError } from "./dom.js";
import {
  acceptClass, addMissedTransit, assignClass, clearDecision, editTransit, promptForClass,
  promptForVesselName, rejectTransit, undoLastEdit,
} from "./editing.js";
import {
  cycleFrequencyRange, cycleListOption, moveSelection, promptForTime, shiftCursor, sortBySimilarity,
  togglePlayback,
} from "./navigation.js";
import { survey } from "./store.js";
import { getSelectedTransit, viewState, zoomTime } from "./view.js";

// The cursor's step without Shift, as a fraction of the view's duration.
const CURSOR_STEP_FRACTION = 1 / 40;
const ZOOM_FACTOR = 2;
// The keys that a focused control handles itself.
const NATIVE_KEYS_BY_TAG_NAME = {
  BUTTON: ["Enter", " "],
  SELECT: ["Enter", " ", "ArrowUp", "ArrowDown"],
};

const COMMAND_BY_KEY = {
  Enter: bindToSelection(acceptClass),
  n: rejectTransit,
  c: promptForClass,
  u: undoLastEdit,
  Delete: bindToSelection(clearDecision),
  Backspace: bindToSelection(clearDecision),
  ArrowDown: () => moveSelection(1),
  ArrowUp: () => moveSelection(-1),
  ArrowRight: event => shiftCursor(event.shiftKey ? 1 : CURSOR_STEP_FRACTION),
  ArrowLeft: event => shiftCursor(event.shiftKey ? -1 : -CURSOR_STEP_FRACTION),
  " ": togglePlayback,
  "+": () => zoomTime(1 / ZOOM_FACTOR),
  "=": () => zoomTime(1 / ZOOM_FACTOR),
  "-": () => zoomTime(ZOOM_FACTOR),
  f: cycleFrequencyRange,
  "[": bindToSelection(transit => editTransit(transit, { start: viewState.cursorTime })),
  "]": bindToSelection(transit => editTransit(transit, { end: viewState.cursorTime })),
  m: addMissedTransit,
  g: promptForTime,
  v: bindToSelection(promptForVesselName),
  l: bindToSelection(sortBySimilarity),
  s: () => cycleListOption("filter"),
  o: () => cycleListOption("order"),
  "?": () => getElement("help").showModal(),
  Escape: clearError,
};
for (let index = 0; index < CLASS_SHORTCUT_COUNT; index++) {
  COMMAND_BY_KEY[index + 1] = () => {
    const className = survey.classNames[index];
    return className ? assignClass(className) : undefined;
  };
}

/** Listen for shortcut keys, and for clicks on buttons with a `data-key` attribute. */
export function addShortcutListeners() {
  addEventListener("keydown", onKeyDown);
  addEventListener("click", onClick);
}

// Wrap `command` so that it receives the selected transit, and does nothing if there is none.
function bindToSelection(command) {
  return () => {
    const transit = getSelectedTransit();
    return transit ? command(transit) : undefined;
  };
}

async function runCommand(key, event = {}) {
  try {
    await COMMAND_BY_KEY[key](event);
  } catch (error) {
    showError(error.message);
  }
}

function onKeyDown(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isNativeKey = NATIVE_KEYS_BY_TAG_NAME[event.target.tagName]?.includes(key);
  // Ctrl with Alt is AltGr, which some keyboard layouts need for "[" and "]".
  const isBrowserShortcut = event.metaKey || (event.ctrlKey && !event.altKey);
  const isDialogOpen = document.querySelector("dialog[open]") !== null;
  if (!Object.hasOwn(COMMAND_BY_KEY, key) || isNativeKey || isBrowserShortcut || isDialogOpen) return;
  event.preventDefault();
  // Only the arrow keys auto-repeat, so that holding a key never saves several decisions.
  if (!event.repeat || key.startsWith("Arrow")) runCommand(key, event);
}

function onClick(event) {
  const button = event.target.closest("main button, header button");
  if (!button) return;
  // After a mouse click, move the focus away, so that Enter does not activate the button again.
  if (event.detail) getElement("list").focus();
  if (button.dataset.key) runCommand(button.dataset.key);
}
