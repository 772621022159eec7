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
