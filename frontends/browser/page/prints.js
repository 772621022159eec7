// Print points in each of two builds, between which the lines may have moved.

import { whereabouts } from "./words.js";

/** @import { Run } from "./run.js" */

/**
 * A print point in one run's build, unless its line is not there, and what the user should know of that.
 * @typedef {{point: Point | null, note?: string}} Placement
 */

/**
 * @param {Point} point
 * @param {Run} home The run in whose source its line was chosen.
 * @param {Run} run
 * @returns {Promise<Placement>}
 */
export async function place(point, home, run) {
  if (run === home) return { point };
  const counterpart = await home.counterpart(point.file);
  const [line, original] = [counterpart?.lines[point.line - 1], `${whereabouts(point)} of ${home.name}`];
  if (!counterpart || !line) return { point: null, note: `${original} is not in this build, so nothing is printed` };
  const moved = { ...point, run: run.index, file: counterpart.file, line };
  const isEdited = counterpart.edited.includes(point.line);
  const note = `${original} is ${whereabouts(moved)} here${isEdited ? ", and reads differently" : ""}`;
  return { point: moved, note: isEdited || whereabouts(moved) !== whereabouts(point) ? note : undefined };
}
