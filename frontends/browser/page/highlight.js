// Colours Rust, and C well enough. It only has to look right, so it knows tokens and no grammar.

const KEYWORDS = new Set(
  `as async await break const continue crate dyn else enum extern fn for if impl in let loop match mod move mut pub ref
  return self Self static struct super trait type unsafe use where while case default do goto sizeof switch typedef
  union void volatile`.split(/\s+/),
);
const PRIMITIVE = /^(?:[iu](?:8|16|32|64|128|size)|f32|f64|bool|char|str|int|long|short|unsigned|float|double)$/;

const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>[bc]?r(?<hashes>#*)"[^]*?"\k<hashes>|[bc]?"(?:[^"\\]|\\[^])*"|b?'(?:[^'\\\n]|\\.[^'\n]{0,8})')/u,
    /(?<attribute>#!?\[[^\]\n]*\]|'\w+|#[a-z]+)/,
    /(?<number>\d\w*(?:\.\d\w*)?|\b(?:true|false)\b)/,
    /(?<word>[\p{L}_][\p{L}\p{N}_]*(?:!(?=\s*[([{\w]))?)/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "gu",
);

/** @typedef {[text: string, kind: string]} Token The kind of plain text is empty. */

/**
 * @param {string} word
 * @param {string} next The character after it.
 */
function kindOf(word, next) {
  if (KEYWORDS.has(word)) return "keyword";
  if (word.endsWith("!")) return "macro";
  if (/^\p{Lu}/u.test(word) || PRIMITIVE.test(word)) return "type";
  return next === "(" ? "call" : "";
}

/**
 * @param {string} text
 * @returns {Token[][]} The tokens of each line.
 */
export function highlight(text) {
  /** @type {Token[][]} */
  const lines = [[]];
  const add = (/** @type {string} */ piece, /** @type {string} */ kind) =>
    piece.split(/\r?\n/).forEach((part, index) => {
      if (index > 0) lines.push([]);
      if (part) lines[lines.length - 1].push([part, kind]);
    });
  let done = 0;
  for (const { 0: token, index, groups = {} } of text.matchAll(TOKEN)) {
    const end = index + token.length;
    const kind = ["comment", "string", "attribute", "number"].find((name) => groups[name]) ?? kindOf(token, text[end]);
    if (!kind) continue;
    add(text.slice(done, index), "");
    add(token, kind);
    done = end;
  }
  add(text.slice(done).replace(/\r?\n$/, ""), "");
  return lines;
}

/** @param {Token[]} tokens */
export const colored = (tokens) =>
  tokens.map(([text, kind]) =>
    kind ? Object.assign(document.createElement("span"), { className: kind, textContent: text }) : text,
  );

/**
 * A value as `{:?}` shows it.
 * @param {string} text
 */
export const coloredValue = (text) => colored(highlight(text).flat());

/**
 * Those of some variables that a line speaks of.
 * @param {Token[]} line
 * @param {string[]} names
 */
export function mentioned(line, names) {
  const code = line.map(([text, kind]) =>
    kind === "string" ? (text.match(/\{\w+/g) ?? []).join(" ") : !kind || text === "self" ? text : " ",
  );
  const words = new Set(code.join("").match(/(?<![\p{L}\p{N}_]|(?<!\.)\.)[\p{L}_][\p{L}\p{N}_]*/gu));
  return names.filter((name) => words.has(name));
}
