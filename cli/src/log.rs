//! `reprise log`: what a `println!` would have printed, had it been there.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use reprise_abi::Pid;
use reprise_debugger::command::{Command, Reply, Row, RowFilter, Update};
use reprise_debugger::{Error, Hit, PrintPoint};
use reprise_repl::{Progress, text};
use reprise_terminal::say::{self, DIM, PLAIN, escape};
use reprise_words as words;

use crate::replay;

#[derive(clap::Args)]
#[command(
    override_usage = "reprise log [OPTIONS] [TRACE] <LOCATION> <FORMAT>",
    after_help = EXAMPLES
)]
pub struct Args {
    /// A path, or a name in the store [default: the newest]
    trace: Option<PathBuf>,
    /// A line such as src/bank.rs:17, or a function such as Bank::transfer
    location: Option<String>,
    /// As in format!, with any expression in the braces
    #[arg(allow_hyphen_values = true)]
    format: Option<String>,
    /// Print at one more place; may be repeated
    #[arg(long, num_args = 2, value_names = ["LOCATION", "FORMAT"], allow_hyphen_values = true)]
    at: Vec<String>,
    /// Print at the place before this flag only when EXPR is true
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    conditions: Vec<String>,
    /// Show the calls that led to each hit
    #[arg(long)]
    backtrace: bool,
    /// Print the formatted text alone
    #[arg(long, conflicts_with = "json")]
    bare: bool,
    /// Print one JSON object for each hit
    #[arg(long)]
    json: bool,
    /// Look only at the process that had this id
    #[arg(long, value_name = "N")]
    pid: Option<i32>,
    /// Look only at the thread with this number, or at the threads or the test with this name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Look only at this async task
    #[arg(long, value_name = "N")]
    task: Option<usize>,
    /// Stop after N hits
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

const EXAMPLES: &str = "\
Examples:
  reprise log bank-1 src/bank.rs:17 '{from:?} -> {to:?}: {amount}'
  reprise log bank-1 Bank::transfer '{amount}' --if 'amount > 100' --at Bank::open '{name}'";

impl Args {
    /// The trace, and the print points. Only `matches` says which `--at` each `--if` follows.
    fn read(&self, matches: &ArgMatches) -> Result<(Option<&Path>, Vec<PrintPoint>)> {
        const INCOMPLETE: &str = "expected a location and a format\n\
            help: as in `reprise log TRACE src/bank.rs:17 '{amount}'`";
        let rest = self.location.iter().chain(&self.format).chain(&self.at);
        let mut words: Vec<_> = rest.map(String::as_str).collect();
        // The places come in pairs, so that tells whether the first word is a trace.
        let mut trace = self.trace.as_deref();
        if let Some(first) = trace.take_if(|_| !words.len().is_multiple_of(2)) {
            words.insert(0, first.to_str().context(INCOMPLETE)?);
        }
        let (pairs, _) = words.as_chunks();
        let mut conditions = vec![None; pairs.len()];
        let unflagged = pairs.len() - self.at.len() / 2;
        let indices = |id| matches.indices_of(id).into_iter().flatten();
        for (condition, own) in self.conditions.iter().zip(indices("conditions")) {
            let preceding = indices("at").filter(|&at| at < own).count() / 2;
            let index = (unflagged + preceding).checked_sub(1);
            let index =
                index.context("`--if` belongs after the location and format that it is for")?;
            if conditions[index].replace(condition.as_str()).is_some() {
                bail!("there are two `--if` for one place\nhelp: join them with `&&`");
            }
        }
        // With a word missing, it is more likely the format than the trace.
        if pairs.is_empty()
            || trace.is_none()
                && unflagged == 1
                && crate::store::locate(Some(words[0])).is_ok_and(|path| path.is_file())
        {
            bail!("{INCOMPLETE}");
        }
        let point = |([location, format], condition): (&[&str; 2], _)| {
            let mut point = PrintPoint::new(location.parse()?, format, condition)?;
            point.backtrace = self.backtrace;
            Ok(point)
        };
        let points: Result<_> = pairs.iter().zip(conditions).map(point).collect();
        Ok((trace, points?))
    }
}

pub fn run(args: Args, matches: &ArgMatches) -> Result<ExitCode> {
    let (trace, points) = args.read(matches)?;
    let (json, bare, pid) = (args.json, args.bare, args.pid);
    let mut session = replay::open(trace, pid.map(Pid))?;
    let progress = Progress::follow(&mut session)?;
    let only = pid.map(|_| session.position().moment.stream);

    // A pipe or a file gets the program's text as it is, as it would from a `println!`.
    let is_shown = io::stdout().is_terminal() || escape::has_colour(&io::stdout());
    let (mut out, dim): (Box<dyn Write>, _) = match is_shown {
        true => (Box::new(escape::stdout().buffered()), DIM),
        false => (
            Box::new(BufWriter::with_capacity(1 << 16, io::stdout())),
            PLAIN,
        ),
    };
    let mut line = Vec::new();
    let mut write = |out: &mut dyn Write, hit: &Hit| {
        line.clear();
        if json {
            serde_json::to_writer(&mut line, hit)?;
            line.push(b'\n');
            return out.write_all(&line);
        }
        if !bare {
            write!(
                line,
                "{dim}{}  thread {}{}  ",
                hit.position, hit.thread, hit.name
            )?;
            (hit.task.iter()).try_for_each(|task| write!(line, "task {task}  "))?;
            if points.len() > 1 {
                let file = hit.file.file_name().unwrap_or_default().to_string_lossy();
                write!(line, "{}:{}  ", words::printable(&file), hit.line)?;
            }
            write!(line, "{dim:#}")?;
        }
        writeln!(line, "{}", hit.text)?;
        text::callers(hit).try_for_each(|it| writeln!(line, "{}", escape::plain(&it)))?;
        out.write_all(&line)
    };
    let mut listener = |update: Update| {
        match update {
            Update::Rows(_, rows) => {
                progress.make_way();
                for row in &rows {
                    if let Row::Hit(hit) = row {
                        write(&mut out, hit)?;
                    }
                }
                // A hit is worth seeing at once, and a batch of them takes one write.
                out.flush()?;
            }
            Update::Note(text) => {
                progress.clear();
                say::warning(text);
            }
        }
        Ok(())
    };
    let filter = RowFilter {
        limit: args.limit.map(NonZeroUsize::get),
        thread: args.thread.clone(),
        task: args.task,
    };
    let log = Command::Filtered(filter, Command::Log(points.clone(), only).into());
    let outcome = session.execute(log, &mut listener);
    progress.clear();
    match outcome.map(|answer| answer.value) {
        Ok(Reply::Listed { count: 0, .. }) => say::status("no hits"),
        Err(Error::Listener(error)) => return Err(error.into()),
        other => drop(other?),
    }
    Ok(ExitCode::SUCCESS)
}
