// What the address holds after its `#`, so that a view can be reloaded or passed on.

/**
 * @typedef {object} Link
 * @property {(At | null)[]} ats Where each run stands.
 * @property {number | null} run The run whose source and variables are on show.
 * @property {Point[]} points
 * @property {string[]} watches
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
  const conditions = fields.getAll("if");
  const point = (/** @type {string} */ text, /** @type {number} */ index) => {
    const [, file, line, format] = /^(.+?):(\d{1,9}) (.*)$/s.exec(text) ?? [];
    return file ? [{ file, line: Number(line), format, condition: conditions[index] ?? "" }] : [];
  };
  return {
    ats: fields.getAll("at").map(at),
    run: number(fields.get("run")) ?? null,
    points: fields.getAll("print").flatMap(point),
    watches: fields.getAll("watch"),
  };
}

/**
 * @param {Link} link
 * @param {boolean} isJump Whether the browser's Back should undo it.
 */
export function writeLink({ ats, run, points, watches }, isJump) {
  const fields = new URLSearchParams();
  for (const at of ats) fields.append("at", at ? [at.moment, at.thread, at.frame].join("_") : "");
  if (ats.length > 1) fields.append("run", String(run));
  for (const { file, line, format } of points) fields.append("print", `${file}:${line} ${format}`);
  if (points.some((point) => point.condition)) points.forEach((point) => fields.append("if", point.condition));
  for (const watch of watches) fields.append("watch", watch);
  const hash = `#${fields.toString().replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
  if (hash !== location.hash) history[isJump ? "pushState" : "replaceState"](null, "", hash);
}
