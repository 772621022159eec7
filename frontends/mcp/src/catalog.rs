//! The tools: what each takes, and which command it runs.

use anyhow::Context;

use crate::commands::*;
use crate::tool::Kind::*;
use crate::tool::{Parameter, Tool};

const USUAL_STEPS: u64 = 10;
const USUAL_SECONDS: u64 = 60;

const TRACE: Parameter = Parameter(
    "trace",
    Text,
    "A trace's path or name; by default the newest",
);
const FOLDER: Parameter = Parameter("folder", Text, "The folder to run in");
const COMMAND: Parameter = Parameter("command", Words, "The program and its arguments");
const CARGO_ARGUMENTS: Parameter = Parameter(
    "arguments",
    Words,
    "As for `cargo test`, such as a test's name",
);
const AT: Parameter = Parameter(
    "at",
    Text,
    "A moment from another answer, or FILE:LINE or a function for its last hit",
);
const CONDITION: Parameter = Parameter(
    "condition",
    Text,
    "A Rust expression that a hit must satisfy",
);
const OFFSET: Parameter = Parameter("offset", Count, "How many to leave out at the start");
const LIMIT: Parameter = Parameter("limit", Count, "How many to give");
const SECONDS: Parameter = Parameter(
    "time",
    Count,
    "Seconds after which to give up; 60 by default",
);

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "test",
        description: "Build and run a package's tests with cargo, recorded. Gives a trace of each test binary that failed.",
        runs_program: true,
        required: &[],
        optional: &[CARGO_ARGUMENTS, FOLDER],
        run: |job, it| record(job, [words(&["test"]), list(&it["arguments"])].concat()),
    },
    Tool {
        name: "record",
        description: "Run any program once, recorded. Gives its trace.",
        runs_program: true,
        required: &[COMMAND],
        optional: &[
            Parameter("timeout", Count, "Seconds after which to end it"),
            FOLDER,
        ],
        run: |job, it| record(job, with_command("record", it, &["timeout"])),
    },
    Tool {
        name: "sweep",
        description: "Find out why a test is flaky: build a package's tests, rerun each under varied schedules, and give \
            the cause of each that fails, with its source lines and traces.",
        runs_program: true,
        required: &[],
        optional: &[CARGO_ARGUMENTS, SECONDS, OFFSET, LIMIT, FOLDER],
        run: |job, it| {
            let time = format!("--time={}", it["time"].as_u64().unwrap_or(USUAL_SECONDS));
            let arguments = [words(&["sweep", "--json", &time]), list(&it["arguments"])];
            Ok(paged(last(job, &arguments.concat())?, "tests", it))
        },
    },
    Tool {
        name: "recheck",
        description: "After a fix, rebuild a flaky test and force the cause of its failure again. The fix holds if \
            `failed` is false and `reached` is true.",
        runs_program: true,
        required: &[],
        optional: &[
            Parameter("trace", Text, "The failing trace from `sweep` or `hunt`"),
            Parameter(
                "time",
                Count,
                "Seconds after which to give up; 10 by default",
            ),
            FOLDER,
        ],
        run: |job, it| {
            let arguments = [
                words(&["recheck", "--json"]),
                options(it, &["time"]),
                trace(it),
            ];
            last(job, &arguments.concat())
        },
    },
    Tool {
        name: "hunt",
        description: "Rerun any program under varied schedules until it fails. Gives the cause, and traces of a failing \
            and a passing run. For a package's tests, use `sweep`.",
        runs_program: true,
        required: &[COMMAND],
        optional: &[
            SECONDS,
            Parameter("runs", Count, "Runs after which to give up"),
            Parameter("seed", Count, "To repeat a hunt"),
            FOLDER,
        ],
        run: |job, it| {
            let mut arguments = with_command("hunt", it, &["time", "runs", "seed"]);
            arguments.insert(1, "--json".into());
            last(job, &arguments)
        },
    },
    Tool {
        name: "why",
        description: "List the source lines that a trace's failure depends on, the likeliest first, with their values. \
            Start here. With `of` it explains a value instead.",
        runs_program: false,
        required: &[],
        optional: &[
            TRACE,
            AT,
            Parameter("of", Text, "A Rust expression whose value to explain"),
            Parameter("test", Text, "Which of several failed tests to explain"),
            Parameter(
                "step",
                Count,
                "Explain this step of the answer instead, counting from 1",
            ),
            LIMIT,
            FOLDER,
        ],
        run: |job, it| {
            let limit = format!("--limit={}", it["limit"].as_u64().unwrap_or(USUAL_STEPS));
            let options = options(it, &["at", "of", "test", "step"]);
            last(
                job,
                &[words(&["why", "--json", &limit]), options, trace(it)].concat(),
            )
        },
    },
    Tool {
        name: "log",
        description: "Print what a `println!` at a line would have, for every time that it ran in a trace. No rebuild is needed.",
        runs_program: false,
        required: &[
            Parameter("location", Text, "FILE:LINE, or a function"),
            Parameter(
                "format",
                Text,
                "As in `format!`, with any expression in the braces: `{self.items.len()} {key:?}`",
            ),
        ],
        optional: &[TRACE, CONDITION, OFFSET, LIMIT, FOLDER],
        run: |job, it| {
            let format = text(it, "format").replace('"', "\\\"");
            hits(
                job,
                it,
                format!("log {} \"{format}\"", text(it, "location")),
            )
        },
    },
    Tool {
        name: "calls",
        description: "List every call of a function in a trace, with its arguments and what it returned.",
        runs_program: false,
        required: &[Parameter("function", Text, "Any tail of its path")],
        optional: &[TRACE, CONDITION, OFFSET, LIMIT, FOLDER],
        run: |job, it| hits(job, it, format!("calls {}", text(it, "function"))),
    },
    Tool {
        name: "evaluate",
        description: "Give the value of a Rust expression at a moment of a trace, or all the local variables. By default \
            that is at the failure.",
        runs_program: false,
        required: &[],
        optional: &[
            TRACE,
            AT,
            Parameter("expression", Text, "By default, all the variables"),
            FOLDER,
        ],
        run: |job, it| {
            let print = it["expression"].as_str().map(|it| format!("print {it}"));
            let commands = [way_to(it, "panic"), vec![print.unwrap_or("locals".into())]];
            ask(job, it, commands.concat())?
                .pop()
                .context("there is no answer")
        },
    },
    Tool {
        name: "waits",
        description: "Say who waits for whom at a moment of a trace: its threads, its async tasks, and the holders of \
            locks. By default that is at the end, as for a hang.",
        runs_program: false,
        required: &[],
        optional: &[TRACE, AT, FOLDER],
        run: |job, it| {
            let commands = [way_to(it, "end"), words(&["threads", "locks", "tasks"])];
            let mut answers = replay(job, it, commands.concat())?;
            let questions = answers.split_off(answers.len().saturating_sub(3));
            answers.iter().try_for_each(check)?;
            // A program without tasks has no answer to that question.
            let answered = questions.into_iter().filter(|it| it["ok"] == true);
            Ok(answered
                .map(|it| (text(&it, "command").to_owned(), it))
                .collect())
        },
    },
    Tool {
        name: "diff",
        description: "Show where a passing and a failing run part: inputs, the order of threads, and branches.",
        runs_program: false,
        required: &[
            Parameter("pass", Text, "The trace that passed"),
            Parameter("fail", Text, "The trace that failed"),
        ],
        optional: &[OFFSET, LIMIT, FOLDER],
        run: |job, it| {
            let mut findings = job.objects(&words(&[
                "diff",
                "--json",
                "--",
                text(it, "pass"),
                text(it, "fail"),
            ]))?;
            let mut summary = findings.pop().context("there is no answer")?;
            summary["findings"] = findings.into();
            Ok(paged(summary, "findings", it))
        },
    },
];
