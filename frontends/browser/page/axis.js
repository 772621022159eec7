// The horizontal scale of a timeline, and the part of it that is on show.

/**
 * How many of some sorted numbers are at most `value`.
 * @param {ArrayLike<number>} sorted
 * @param {number} value
 */
export function rank(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @param {Float64Array} from
 * @param {Float64Array} to
 * @param {number} value
 */
function interpolate(from, to, value) {
  const knot = Math.max(0, Math.min(rank(from, value), from.length - 1) - 1);
  const part = (value - from[knot]) / (from[knot + 1] - from[knot]);
  return to[knot] + part * (to[knot + 1] - to[knot]);
}

/** A stretch that is none of the user's doing, such as the printing of a backtrace, counts as no longer than this. */
const LONGEST_OVERHEAD = 200;
/** A zoom stops with this many ticks on show. */
const CLOSEST = 8;

export class Axis {
  /** The times at which the scale changes. */
  #times = Float64Array.of(0, 1);
  /** Where those are, from 0 to 1. */
  #places = Float64Array.of(0, 1);
  #left = 0;
  #right = 1;
  /** In pixels. */
  width = 1;

  /**
   * A race is decided in a turn of fifty ticks, beside others of a million. So the stretch between
   * two knots gets room by the cube root of its length. With no knots, the scale is plain.
   * @param {Time} end
   * @param {Time[]} knots
   * @param {Stretch[]} overheads
   */
  rescale(end, knots, overheads) {
    const shown = this.isZoomed && [this.time(0), this.time(this.width)];
    const all = Float64Array.from([0, Math.max(end, 1)].concat(knots)).sort();
    const times = all.filter((time, index) => time !== all[index - 1]);
    const places = new Float64Array(times.length);
    for (let knot = 1; knot < times.length; knot++) {
      const isOverhead = overheads.some(([from, to]) => from <= times[knot - 1] && times[knot] <= to);
      const most = isOverhead ? LONGEST_OVERHEAD : Infinity;
      places[knot] = places[knot - 1] + Math.cbrt(Math.min(times[knot] - times[knot - 1], most));
    }
    const total = places[places.length - 1];
    [this.#times, this.#places] = [times, places.map((place) => place / total)];
    if (shown) this.frame(shown[0], shown[1], 0);
  }

  get isZoomed() {
    return this.#left > 0 || this.#right < 1;
  }

  /** The ends of what is on show, from 0 to 1. */
  get window() {
    return [this.#left, this.#right];
  }

  /** @param {Time} time */
  x(time) {
    return ((interpolate(this.#times, this.#places, time) - this.#left) / (this.#right - this.#left)) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return interpolate(this.#places, this.#times, this.#left + (x / this.width) * (this.#right - this.#left));
  }

  /**
   * @param {number} left
   * @param {number} size
   */
  #show(left, size) {
    size = Math.min(size, 1);
    this.#left = Math.max(0, Math.min(left, 1 - size));
    this.#right = Math.min(1, this.#left + size);
  }

  fit() {
    this.#show(0, 1);
  }

  /**
   * @param {number} factor
   * @param {number} x The pixel that stays put.
   */
  zoom(factor, x) {
    if (factor > 1 && this.time(this.width) - this.time(0) <= CLOSEST) return;
    const size = this.#right - this.#left;
    this.#show(this.#left + (x / this.width) * (size - size / factor), size / factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const size = this.#right - this.#left;
    this.#show(this.#left + (pixels / this.width) * size, size);
  }

  /**
   * Shows a stretch, with `margin` times its size on either side.
   * @param {Time} from
   * @param {Time} to
   * @param {number} margin
   */
  frame(from, to, margin) {
    const [left, right] = [from, Math.max(to, from + CLOSEST)].map((time) =>
      interpolate(this.#times, this.#places, time),
    );
    this.#show(left - margin * (right - left), (1 + 2 * margin) * (right - left));
  }

  /**
   * Shows as much of the run as leaves a stretch wide enough to make out.
   * @param {Time} from
   * @param {Time} to
   */
  focus(from, to) {
    const NARROWEST = 0.04;
    this.fit();
    if (from < to && this.x(to) - this.x(from) < NARROWEST * this.width) this.frame(from, to, 0.5 / NARROWEST);
  }

  /** @param {Time} time */
  reveal(time) {
    const x = this.x(time);
    if (x < 0 || x > this.width) this.pan(x - this.width / 2);
  }
}
