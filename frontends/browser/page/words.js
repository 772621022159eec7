// Numbers, paths and names, cut to size, and the colours that tell things apart.

const EXACT = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const exact = (number) => EXACT.format(number);

/** @param {number} number */
export const brief = (number) => (number < 10_000 ? String(number) : BRIEF.format(number));

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * A path from the folder that the program ran in, or else its last few parts.
 * @param {string} path
 * @param {string} folder
 */
export const shortPath = (path, folder) =>
  path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path.split("/").slice(-3).join("/");

/**
 * A sentence in which a line's file is named without its folders, if those begin at the root.
 * @param {string} text
 */
export const withShortPaths = (text) => text.replace(/(?<=^|\s)\/\S*\/(?=[^\s/]+:\d)/g, "");

/** @param {Partial<Place>} place */
export const whereabouts = ({ file, line }) => (file ? `${baseName(file)}${line ? `:${line}` : ""}` : "");

/**
 * The end of a function's path: its name, what that belongs to, and any closures in it.
 * @param {Place} place
 */
export function functionName(place) {
  const path = (place.function ?? "(unknown code)").replace(/::<[^]*>$/, "").replace(/\{\{(\w+)\}\}/g, "{$1}");
  return /(?:\w+::)?\w+(?:::\{[^}]*\})*$/.exec(path)?.[0] ?? path;
}

/** @param {number} thread */
export const threadColor = (thread) => `--thread-${(thread + 7) % 8}`;

/** @param {number} series */
export const printColor = (series) => `--print-${series % 5}`;

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * A name in three parts, of which the middle has the words that are not in `other`.
 * @param {string} name
 * @param {string} other
 */
export function aroundDifference(name, other) {
  const [own, others] = [name, other].map((it) => it.match(/[^-_./ ]+|./gs) ?? []);
  const shortest = Math.min(own.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shortest - 1 && own[head] === others[head]) head++;
  while (head + tail < shortest - 1 && own.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const end = own.length - tail;
  return [own.slice(0, head), own.slice(head, end), own.slice(end)].map((words) => words.join(""));
}

/** @type {Set<string>} */
let commands = new Set();

/** @param {string[]} names The commands of the prompt. */
export function learnCommands(names) {
  commands = new Set(names);
}

/**
 * A message of the debugger's, less the clauses that tell the reader what to type in a terminal.
 * @param {string} text
 */
export function withoutTerminalAdvice(text) {
  const shorten = (/** @type {string} */ line) => {
    const help = /^help: (.*)/.exec(line)?.[1];
    // What is quoted elsewhere may be a variable that is called like a command.
    const quotesCommands = help !== undefined && !/^(did you mean|try one of)/.test(help);
    const isTyped = (/** @type {string} */ code) =>
      /^(--|TRACE@|reprise diff|why$|\w+ COUNT$)/.test(code) || (quotesCommands && commands.has(code.split(" ")[0]));
    const isKept = (/** @type {string} */ clause, /** @type {number} */ index) =>
      (index === 0 && help === undefined) || !clause.split("`").some((part, at) => at % 2 === 1 && isTyped(part));
    const kept = (help ?? line).split("; ").filter(isKept).join("; ");
    return help === undefined ? [kept] : kept ? [`help: ${kept}`] : [];
  };
  return text.split("\n").flatMap(shorten).join("\n");
}
