// Text only ever enters the page through `textContent`, so that it stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Shows a message in an element, or hides the element if there is none. */
export function say(id, message = "") {
  Object.assign(byId(id), { textContent: message, hidden: !message });
}

export function chip(text, onclick) {
  return Object.assign(element("button", "chip", text), { type: "button", onclick });
}
