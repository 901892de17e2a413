// DOM helpers, the error banner and the text prompt. User text is inserted only as text nodes.

/**
 * Return the element whose id is `id`.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function getElement(id) {
  return document.getElementById(id);
}

/**
 * Create an element.
 * @param {string} tagName
 * @param {object} properties Assigned to the element.
 * @param {...(Node|string|number)} children Values other than nodes become text nodes.
 * @returns {HTMLElement}
 */
export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/**
 * Show `message` in the error banner, or hide the banner if `message` is empty.
 * @param {string} message
 */
export function showError(message) {
  getElement("error-banner").textContent = message;
  getElement("error-banner").hidden = !message;
}

/** Hide the error banner. */
export function clearError() {
  showError("");
}

/**
 * Ask for one line of text in a modal dialog.
 * @param {string} label
 * @param {string} initialValue
 * @param {string[]} suggestions Offered for autocompletion.
 * @returns {Promise<?string>} The trimmed text, or null if the dialog was canceled.
 */
export function promptForText(label, initialValue = "", suggestions = []) {
  const dialog = getElement("prompt-dialog");
  const input = getElement("prompt-input");
  getElement("prompt-label").textContent = label;
  getElement("prompt-suggestions").replaceChildren(...suggestions.map(text => new Option(text)));
  input.value = initialValue;
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise(resolve => {
    dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null);
  });
}
