// What the address holds after its `#`, so that a view can be reloaded or passed on.

/**
 * @typedef {object} Link
 * @property {(At | null)[]} ats Where each run stands.
 * @property {number | null} run The run whose source and variables are on show.
 * @property {Point[]} points
 * @property {string[]} watches
 * @property {Why | null} why
 * @property {number | null} seconds The time that the search for a chain of causes was given.
 */

/**
 * What the browser keeps with an entry of its history, also across a reload.
 * @typedef {{notes: (Note | null)[]}} Visit
 */

/**
 * Anyone may have written the address, so what makes no sense in it is left out.
 * @returns {Link}
 */
export function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const number = (/** @type {string | null | undefined} */ text) =>
    /^\d{1,9}$/.test(text ?? "") ? Number(text) : undefined;
  const at = (/** @type {string} */ text) => {
    const [moment, thread, frame] = text.split("_");
    return moment ? { moment, thread: number(thread), frame: number(frame) } : null;
  };
  const [conditions, homes] = [fields.getAll("if"), fields.getAll("in")];
  const point = (/** @type {string} */ text, /** @type {number} */ index) => {
    const [, file, line, format] = /^(.+?):(\d{1,9}) (.*)$/s.exec(text) ?? [];
    const [run, condition] = [number(homes[index]) ?? 0, conditions[index] ?? ""];
    return file ? [{ run, file, line: Number(line), format, condition }] : [];
  };
  /** @returns {Why | null} */
  const why = (/** @type {string} */ text) => {
    const [, run, where, words] = /^(\d)_(\S*) ?(.*)$/s.exec(text) ?? [];
    if (!run) return null;
    const here = where === "failure" ? null : at(where);
    if (!here) return { run: Number(run), about: { kind: "failure", test: words || undefined } };
    return {
      run: Number(run),
      about: words ? { kind: "value", at: here, expression: words } : { kind: "line", at: here },
    };
  };
  return {
    ats: fields.getAll("at").map(at),
    run: number(fields.get("run")) ?? null,
    points: fields.getAll("print").flatMap(point),
    watches: fields.getAll("watch"),
    why: why(fields.get("why") ?? ""),
    seconds: number(fields.get("explain")) ?? null,
  };
}

/**
 * @param {Link} link
 * @param {Visit} visit
 * @param {boolean} isJump Whether the browser's Back should undo it.
 */
export function writeLink({ ats, run, points, watches, why, seconds }, visit, isJump) {
  const word = (/** @type {At} */ at) => [at.moment, at.thread, at.frame].join("_");
  const fields = new URLSearchParams();
  for (const at of ats) fields.append("at", at ? word(at) : "");
  if (ats.length > 1) fields.append("run", String(run));
  for (const { file, line, format } of points) fields.append("print", `${file}:${line} ${format}`);
  if (points.some((point) => point.condition)) points.forEach((point) => fields.append("if", point.condition));
  if (points.some((point) => point.run > 0)) points.forEach((point) => fields.append("in", String(point.run)));
  for (const watch of watches) fields.append("watch", watch);
  if (why) {
    const { about } = why;
    const words =
      about.kind === "failure" ? ["failure", about.test] : [word(about.at), about.kind === "value" && about.expression];
    fields.append("why", `${why.run}_${words.filter(Boolean).join(" ")}`);
  }
  if (seconds !== null) fields.append("explain", String(seconds));
  const hash = `#${fields.toString().replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
  history[isJump && hash !== location.hash ? "pushState" : "replaceState"](visit, "", hash);
}
