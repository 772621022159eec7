//! Times the moves of `reprise replay`, and measures what its checkpoints take.

mod prompt;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use reprise_tests::{Fixture, Profile, Sandbox};

use self::prompt::Prompt;
use crate::meter::succeeded;
use crate::statistics::Spread;

#[derive(clap::Args)]
pub struct Options {
    /// The recordings to move around in
    #[arg(value_enum, default_values = ["steady", "table", "scatter"])]
    cases: Vec<Case>,
    /// Make each run this many times as long
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
}

impl Options {
    /// What a run of the whole benchmark has time for.
    pub fn brief() -> Self {
        Self {
            cases: vec![Case::Steady],
            scale: 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Case {
    /// Ten seconds on a small heap
    Steady,
    /// Five seconds on a heap of 1 GB, of which it rewrites a little
    Table,
    /// Five seconds on a heap of 1 GB, all of which it rewrites at random
    Scatter,
    /// A hundred seconds on a small heap; this alone takes four minutes
    Long,
}

impl Case {
    /// Seconds, megabytes of heap, megabytes rewritten, and how many places to visit.
    fn shape(self) -> (f64, u32, u32, usize) {
        match self {
            Self::Steady => (10.0, 1, 1, 30),
            Self::Table => (5.0, 1024, 1, 15),
            Self::Scatter => (5.0, 1024, 1024, 3),
            Self::Long => (100.0, 1, 1, 15),
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let fixture = Fixture::new("bench/travel/program.rs");
    let program = fixture.build(Profile::Debug);
    for &case in &options.cases {
        measure(case, options.scale, &fixture, &program)?;
    }
    Ok(())
}

fn measure(case: Case, scale: f64, fixture: &Fixture, program: &Path) -> Result<()> {
    const TRIAL_ROUNDS: f64 = 4.0;
    let (seconds, heap, written, places) = case.shape();
    let sandbox = Sandbox::new();
    let arguments = |rounds: f64| [rounds as u32, heap, written].map(|it| it.to_string());
    let natively = |rounds| -> Result<f64> {
        let outcome = sandbox.command(program).args(arguments(rounds)).run();
        Ok(succeeded(outcome)?.elapsed.as_secs_f64())
    };
    let start_up = natively(0.0)?;
    let round = (natively(TRIAL_ROUNDS)? - start_up).max(0.01) / TRIAL_ROUNDS;
    let rounds = (seconds * scale / round).ceil().max(2.0);
    let mut native = match case {
        Case::Long => start_up + rounds * round,
        _ => natively(rounds)?,
    };
    let recording = sandbox.record_with(&[], |command| {
        let command = command.limit(Duration::from_secs(3600));
        command.arg(program).args(arguments(rounds))
    });
    succeeded(recording.outcome)?;
    println!("\n{case:?}: {rounds} million turns in {native:.1} s, on a heap of {heap} MB");

    let mut prompt = Prompt::open(&recording.trace, None)?;
    // The machine's speed drifts, so a long move is set against the native runs just around it.
    let mut whole = |what: &str, seconds: f64| -> Result<()> {
        let after = if case == Case::Steady {
            natively(rounds)?
        } else {
            native
        };
        let ratio = seconds / std::mem::replace(&mut native, after).midpoint(after);
        println!("  {what:<38}{seconds:.1} s, {ratio:.2} of native");
        Ok(())
    };
    whole("first pass", prompt.time("end", None)?)?;
    let mut memory = prompt.memory()?;
    for (what, seconds) in visit(&mut prompt, fixture, places, &mut memory)? {
        let milliseconds = Spread::of(seconds.into_iter().map(|it| it * 1e3));
        println!("  {what:<38}{milliseconds:.0} ms");
    }
    if case == Case::Steady {
        let (once, often) = (fixture.location("once"), fixture.location("often"));
        let checks = format!("reverse-continue, {:.0} million checks", rounds / 4.0);
        for (what, breakpoint, marker) in [
            ("reverse-continue", format!("break {once}"), "once"),
            (&checks, format!("break {often} if turn == 0"), "often"),
        ] {
            for command in ["end", "delete", &breakpoint] {
                prompt.ask(command)?;
            }
            let line = fixture.line(marker);
            whole(what, prompt.time("reverse-continue", Some(line))?)?;
        }
        prompt.ask("end")?;
        prompt.ask(&format!("reverse-until {}", fixture.location("last")))?;
        whole("origin", prompt.time("origin books.opening", None)?)?;
    }
    let (processes, megabytes) = memory;
    let what = "replay and checkpoints, at most";
    println!("  {what:<38}{megabytes} MB in {processes} processes");
    Ok(())
}

/// Jumps to places all over the run, and goes back from each. Gives the seconds of each kind of move.
fn visit(
    prompt: &mut Prompt,
    fixture: &Fixture,
    places: usize,
    memory: &mut (usize, u64),
) -> Result<[(&'static str, Vec<f64>); 4]> {
    const STEPS: usize = 5;
    let answer = prompt.ask("events write")?;
    let writes = answer["hits"].as_array().context("there are no events")?;
    let (mut gotos, mut nexts, mut steps, mut calls) = (vec![], vec![], vec![], vec![]);
    for place in 1..=places {
        // Multiples of the golden ratio are evenly spread, in no order. The ends are left out.
        let share = 0.02 + 0.96 * (place as f64 * 0.618_034).fract();
        let moment = writes[(share * writes.len() as f64) as usize]["moment"].as_str();
        let moment = moment.context("an event has no moment")?;
        gotos.push(prompt.time(&format!("goto {moment}"), None)?);
        for _ in 0..STEPS {
            nexts.push(prompt.time("reverse-next", None)?);
        }
        for _ in 0..STEPS {
            steps.push(prompt.time("reverse-step", None)?);
        }
        if place % 3 == 0 {
            prompt.ask(&format!("until {}", fixture.location("after")))?;
            calls.push(prompt.time("reverse-next", Some(fixture.line("call")))?);
        }
        let (processes, megabytes) = prompt.memory()?;
        *memory = (memory.0.max(processes), memory.1.max(megabytes));
    }
    Ok([
        ("goto", gotos),
        ("reverse-next", nexts),
        ("reverse-step", steps),
        ("reverse-next over a million turns", calls),
    ])
}
