// Asks the server. Its address is relative to the page's, and so carries the token.

import { withoutTerminalAdvice } from "./words.js";

/** @typedef {(run: number, question: keyof Questions, caveats: Caveat[]) => void} CaveatListener */

/** @type {CaveatListener} */
let showCaveats = () => {};

/**
 * For a caller that shows the caveats itself.
 * @template {keyof Questions} K
 * @param {number} run
 * @param {K} question
 * @param {Questions[K][0]} details
 * @returns {Promise<Answer<Questions[K][1]>>}
 */
export async function askWithCaveats(run, question, details) {
  const body = JSON.stringify({ ask: question, run, ...details });
  // A list is forgotten as the tab closes.
  const response = await fetch("api", { method: "POST", body, keepalive: question === "forget" }).catch(() => {
    throw new Error(
      "the server does not answer\nhelp: start `reprise view` again, and open the address that it prints",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  if (response.headers.get("Content-Type") === "application/octet-stream") {
    return { value: new Float64Array(await response.arrayBuffer()), caveats: [] };
  }
  /** @type {Envelope<Questions[K][1]>} */
  const answer = await response.json();
  if ("error" in answer) throw new Error(withoutTerminalAdvice(answer.error));
  return answer;
}

/**
 * @template {keyof Questions} K
 * @param {number} run
 * @param {K} question
 * @param {Questions[K][0]} details
 * @returns {Promise<Questions[K][1]>}
 */
export async function ask(run, question, details) {
  const { value, caveats } = await askWithCaveats(run, question, details);
  showCaveats(run, question, caveats);
  return value;
}

/** @param {CaveatListener} listener Hears of the caveats of every answer. */
export function onCaveats(listener) {
  showCaveats = listener;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Makes a function that runs `refresh`, but never twice at once: however often it is called
 * meanwhile, one more run follows.
 * @param {() => Promise<void>} refresh
 * @param {() => Element} [busy] What to mark as out of date meanwhile.
 */
export function coalesced(refresh, busy) {
  let [isRunning, isStale] = [false, false];
  return async () => {
    isStale = true;
    if (isRunning) return;
    isRunning = true;
    busy?.().setAttribute("aria-busy", "true");
    try {
      while (isStale) {
        isStale = false;
        await refresh();
      }
    } finally {
      isRunning = false;
      busy?.().removeAttribute("aria-busy");
    }
  };
}
