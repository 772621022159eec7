// Builds elements. Strings only ever become text nodes, so nothing from a trace can be markup.

/** @typedef {Node | string | null | false | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes Functions are listeners, and `--names` are CSS variables.
 * @param {Child[]} children
 */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => populate(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @param {string} className
 * @param {Child[]} children
 */
export const span = (className, ...children) => h("span", { class: className }, ...children);

/** Outlines on a grid of 16 by 16. */
const ICONS = {
  edge: "M12.5 3v10M3.5 3.5 9.5 8l-6 4.5z",
  hit: "M1.5 8h7M6 5l3 3-3 3M13 6l2 2-2 2-2-2z",
  next: "M2 9.5a6.2 6.2 0 0 1 11.6-2M14 3.5v4.3H9.7M8 12.4v.2",
  step: "M2 3h3a4 4 0 0 1 4 4v3M6 7.5l3 3 3-3M9 13.6v.2",
  finish: "M6 13.6v.2M6 10.5V9a4 4 0 0 1 4-4h3.5M11 2l3 3-3 3",
  bolt: "M9 1.5 3.5 9h4L7 14.5 12.5 7h-4z",
  origin: "M5.5 2.5 2.5 5.5l3 3M2.5 5.5H10a3.8 3.8 0 0 1 0 7.6H6",
  history: "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M8 4.5V8l2.5 1.5",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  fit: "M1.5 4v8M14.5 4v8M4 8h8M6 6 4 8l2 2M10 6l2 2-2 2",
  warning: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.1",
  expand: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  cancel: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M3.8 3.8l8.4 8.4",
  keys: "M1.5 4h13v8.5h-13zM4.5 6.8v.1M8 6.8v.1M11.5 6.8v.1M5.5 10h5",
};

/** @typedef {keyof typeof ICONS} Icon */

/**
 * @param {Icon} name
 * @param {boolean} isMirrored
 */
export const icon = (name, isMirrored = false) =>
  svg(
    "svg",
    { class: isMirrored ? "icon mirrored" : "icon", viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );

/**
 * A button whose click goes no further, since most stand in a row that can be clicked too.
 * @param {string} label
 * @param {() => unknown} action
 * @param {Child[]} content
 */
export function tool(label, action, ...content) {
  const click = (/** @type {Event} */ event) => {
    event.stopPropagation();
    action();
  };
  return h("button", { type: "button", class: "tool", title: label, "aria-label": label, click }, ...content);
}

/**
 * A button with a border, whose text says what it does.
 * @param {string} text
 * @param {() => unknown} click
 */
export const button = (text, click) => h("button", { type: "button", class: "tool outlined", click }, text);

/**
 * A message of the debugger's, whose backticks mark code.
 * @param {string} className
 * @param {string} text
 */
export function prose(className, text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  return h("div", { class: `prose ${className}` }, ...parts);
}

/** Whether a click only ended a selection of text. */
export const isSelecting = () => document.getSelection()?.type === "Range";

/**
 * Makes a function that runs `draw` before the next frame, once however often it is called.
 * @param {() => void} draw
 */
export function perFrame(draw) {
  let request = 0;
  return () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      draw();
    });
  };
}
