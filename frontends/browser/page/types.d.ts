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
  kind: "signal" | "panic" | "cancellation" | "failure" | "exec" | "end";
  text: string;
}

interface ThreadLife {
  thread: number;
  stream: number;
  parent: number | null;
  born: Time;
  died: Time | null;
}

interface TaskLife {
  stream: number;
  task: number;
  function: string | null;
  born: Time;
  died: Time | null;
  polls: [start: Time, end: Time, thread: number][];
}

/** A place that a hunt's cause names, and when the run came to it, if it did. */
type Site = [place: Place & { thread: number; task: number | null }, spot: Spot | null];

interface Overview {
  cause: { summary: string; proven: boolean; sites: Site[]; caveats: Caveat[] } | null;
  /** The names of the prompt's commands. */
  commands: string[];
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
  | { kind: "stay" | "start" | "end" }
  | { kind: "failure"; test?: string }
  | { kind: "thread"; thread: number }
  | { kind: "task"; time: Time; stream: number; task: number }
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

/** News, with the line that it is of. */
interface Note extends At {
  news: News;
}

/** One way in which an answer is not whole. */
interface Caveat {
  kind: string;
  text: string;
}

interface Answer<T> {
  value: T;
  caveats: Caveat[];
}

/** What comes back for any question. */
type Envelope<T> = Answer<T> | { error: string };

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
  /** The run in whose source the line is. */
  run: number;
  file: string;
  line: number;
  format: string;
  condition: string;
}

type Query =
  { kind: "prints"; points: (Point | null)[] } | { kind: "output" } | { kind: "history"; at: At; expression: string };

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
  kind: "cause" | "cut" | "swap" | "branch" | "flow" | "input" | "output" | "ending" | "chance" | "chain";
  /** What two accesses share, or what is left to chance. */
  subject: string | null;
  steps: Step[];
}

interface Differences {
  findings: Finding[];
  parting: Both<Spot | null>;
  /** Why no cause can be looked for. */
  obstacle: string | null;
  caveats: Caveat[];
}

/** The lines in which one cause gives way to the next, or else to the failure. */
interface Transition {
  from: string;
  to: string | null;
  at: Spot;
  lines: Place[];
}

interface Explanation {
  chain: Finding | null;
  leftOut: Step[];
  transitions: Transition[];
  /** Why there is no chain. */
  reason: string | null;
  experiments: number;
  seconds: number;
  isFinished: boolean;
  caveats: Caveat[];
}

/** A source file in the other run's build, and for each of its lines the number that it has there. */
interface Counterpart {
  file: string;
  lines: (number | null)[];
  edited: number[];
}

type Inquiry =
  { kind: "failure"; test?: string } | { kind: "value"; at: At; expression: string } | { kind: "line"; at: At };

interface Why {
  run: number;
  about: Inquiry;
}

/** As in the JSON of `reprise why`. */
interface WhyStep extends Spot, Place {
  kind: "value" | "branch" | "input" | "constant";
  task?: number;
  source: string | null;
  variable: string | null;
  value: string | null;
  operands: { name: string; value: string }[];
  input?: { name: string; offset: number | null };
  remark?: string;
  count: number;
  from: number[];
}

interface Slice {
  summary: string;
  steps: WhyStep[];
  omitted: number;
  tests: string[];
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
  whole: [{ at: At; branch: Branch }, string];
  why: [{ about: Inquiry; limit: number }, Slice];
  stopWhy: [{}, null];
  counterpart: [{ file: string }, Counterpart | null];
  source: [{ file: string }, string];
  scope: [{ file: string; line: number }, string[]];
  check: [{ point: Point }, number];
  counts: [{ file: string; stream: number }, Record<number, number>];
  landmarks: [{}, { names: Record<number, string>; panics: Mark[]; overheads: Stretch[] }];
  waits: [{ turns: number[] }, Waiting[]];
  tasks: [{}, { lanes: TaskLife[]; cancellations: [task: number | null, Mark][] }];
  taskWaits: [{ polls: number[][] }, Waiting[]];
  blockers: [{ at: At }, Blocker[]];
  list: [{ query: Query }, number];
  rows: [{ id: number; from: number; count: number }, Row[]];
  text: [{ id: number; index: number }, string];
  dots: [{ id: number; from: number }, Float64Array];
  status: [{ id: number }, Status];
  seek: [{ id: number; moment: string }, { before: number; at: number }];
  stop: [{ id: number }, null];
  forget: [{ id: number }, null];
  isOneBuild: [{}, boolean];
  diff: [{}, Differences];
  unequal: [{ points: Point[] }, Both<string[]>];
  explain: [{ seconds: number | null }, Explanation];
  experiments: [{}, number];
  abandon: [{}, null];
}
