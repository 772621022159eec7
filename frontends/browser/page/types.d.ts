// The messages between the page and the server, whose side is in `src/api`.

/** The ticks that all processes have run so far. */
type Time = number;

type Stretch = [from: Time, to: Time];

interface Place {
  function: string | null;
  file: string | null;
  line: number | null;
}

interface Frame extends Place {
  user: boolean;
}

/** A point on a lane. */
interface Spot {
  moment: string;
  time: Time;
  thread: number;
}

interface PlacedSpot extends Spot {
  place: Place;
}

interface Mark extends Spot {
  kind: "signal" | "panic" | "failure" | "exec" | "end";
  text: string;
}

interface ThreadLife {
  thread: number;
  stream: number;
  parent: number | null;
  born: Time;
  died: Time | null;
}

interface Overview {
  name: string;
  ending: string;
  /** Also the class that colours what is of this run. */
  outcome: "pass" | "fail" | "cut";
  end: Time;
  folder: string;
  files: string[];
  processes: { process: number; pid: number; command: string[] }[];
  lanes: ThreadLife[];
  marks: Mark[];
  /** A pause of 0 means ready to go on. Any other is an index into `calls`. */
  turns: { start: Time[]; thread: number[]; pause: number[]; calls: string[] };
}

interface At {
  moment: string;
  thread?: number;
  frame?: number;
}

type Move =
  | { kind: "stay" | "start" | "end" | "failure" }
  | { kind: "time"; time: Time; thread: number }
  | { kind: "step" | "next" | "finish"; back: boolean }
  | { kind: "line"; back: boolean; file: string; line: number }
  | { kind: "origin"; expression: string; follow: boolean };

type News =
  | { kind: "remark"; text: string }
  | { kind: "failure"; what: string; text: string | null }
  | {
      kind: "origin";
      expression: string;
      change: { old: string; new: string } | null;
      copies: number;
      by: string | null;
      whole: boolean;
    };

/** One way in which an answer is not whole. */
interface Caveat {
  kind: string;
  text: string;
}

/** What comes back for any question. */
type Envelope<T> = { value: T; caveats: Caveat[] } | { error: string };

interface Stop extends Spot {
  stream: number;
  frame: number;
  frames: Frame[];
  /** How many frames there are, of which `frames` may be only the first. */
  depth: number;
  news: News | null;
}

interface Branch {
  root: string;
  path: number[];
}

interface Outline extends Branch {
  name: string;
  summary: string;
  type: string;
  expression: string | null;
  children: number;
  isIndexed: boolean;
}

interface Opened extends Branch {
  from: number;
  to: number;
}

/** Some values, or why there are none. */
type Outlines = Outline[] | string;

interface Point {
  file: string;
  line: number;
  format: string;
  condition: string;
}

type Query = { kind: "prints"; points: Point[] } | { kind: "output" } | { kind: "history"; at: At; expression: string };

interface Row extends Spot {
  /** Which print point, or 1 for stderr. */
  series: number;
  text: string;
}

interface Status {
  count: number;
  isDone: boolean;
  progress: number;
  notes: string[];
}

interface Waiting {
  what: string;
  place: Place;
}

type Blocker = { thread: number } & ({ joins: number } | { lock: string; holders: PlacedSpot[] });

/** One for each of two runs, the passing one first. */
type Both<T> = [T, T];

/** What an expression or an input is in each run. */
interface Contrast {
  name: string;
  values: Both<string | null>;
}

/** A place that both runs may come to. */
interface Step {
  spots: Both<(Spot & { place?: Place }) | null>;
  contrasts: Contrast[];
}

interface Finding {
  kind: "swap" | "branch" | "flow" | "input" | "output" | "ending" | "chain";
  /** What two accesses share. */
  subject: string | null;
  steps: Step[];
}

/** For each question, what goes with it and what comes back. */
interface Questions {
  runs: [{}, Overview[]];
  move: [{ at: At | null; to: Move }, Stop];
  progress: [{}, number];
  interrupt: [{}, null];
  values: [
    { at: At; watches: string[]; opened: Opened[] },
    { locals: Outlines; watches: Outlines[]; children: Outlines[] },
  ];
  source: [{ file: string }, string];
  scope: [{ file: string; line: number }, string[]];
  check: [{ point: Point }, number];
  counts: [{ file: string; stream: number }, Record<number, number>];
  landmarks: [{}, { names: Record<number, string>; panics: Mark[]; overheads: Stretch[] }];
  waits: [{ turns: number[] }, Waiting[]];
  blockers: [{ at: At }, Blocker[]];
  list: [{ query: Query }, number];
  rows: [{ id: number; from: number; count: number }, Row[]];
  dots: [{ id: number; from: number }, Float64Array];
  status: [{ id: number }, Status];
  seek: [{ id: number; moment: string }, { before: number; at: number }];
  stop: [{ id: number }, null];
  forget: [{ id: number }, null];
  diff: [{}, { findings: Finding[]; parting: Both<Spot | null>; caveats: Caveat[] }];
  unequal: [{ points: Point[] }, Both<string[]>];
  explain: [{ seconds?: number }, { chain: Finding | null; experiments: number; caveats: Caveat[] }];
  experiments: [{}, number];
  abandon: [{}, null];
}
