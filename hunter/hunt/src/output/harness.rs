//! The lines that Rust's test harness, its panic hook and cargo write. Parts of them vary from one
//! sound run to the next: times, thread ids, and the order in which tests end.

use std::borrow::Cow;

use super::PANICKED;

const SUMMARY: &str = "test result: ";
const JSON: &str = "{ \"type\": \"";
const JSON_SUMMARY: &str = "{ \"type\": \"suite\", \"event\": \"ok\"";

/// Where a line belongs among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Fixed,
    Any,
    /// After the last line that is not fixed, wherever that is.
    AfterLast,
}

/// How many tests have run, if this is the summary of a harness.
pub fn tests_run(line: &str) -> Option<u64> {
    if !line.starts_with(SUMMARY) && !line.starts_with(JSON_SUMMARY) {
        return None;
    }
    let words = line.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let count = |pair: &[&str]| {
        let (label, number) = match line.starts_with(JSON) {
            true => (pair[0], pair[1]),
            false => (pair[1], pair[0]),
        };
        let has_run = ["passed", "failed", "measured"].contains(&label);
        number.parse().ok().filter(|_| has_run)
    };
    words
        .windows(2)
        .filter_map(count)
        .reduce(u64::saturating_add)
}

/// How far the harness has come in its report.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Harness {
    #[default]
    Absent,
    Running,
    /// It shows the output that it has captured of one test.
    Showing,
}

impl Harness {
    /// The part of the next line that is the same in each sound run, if any is.
    pub fn steady_part<'a>(&mut self, line: &'a str) -> Option<(Order, Cow<'a, str>)> {
        let text = line.trim_end();
        let up_to = |mark| Cow::from(text.rsplit_once(mark).map_or(text, |(head, _)| head));
        // Only the first thread that panics gives this hint.
        if text.starts_with("note: run with `RUST_BACKTRACE=1`") || is_cargos(text) {
            return None;
        } else if text.starts_with(JSON) {
            let is_reminder = text.contains("\"event\": \"timeout\"");
            return (!is_reminder).then(|| (Order::Any, up_to(", \"exec_time\"")));
        } else if is_start(text) {
            *self = Self::Running;
            return Some((Order::Fixed, up_to(" (shuffle seed")));
        } else if text.starts_with(SUMMARY) {
            *self = Self::Absent;
            return Some((Order::Fixed, up_to("; finished in ")));
        }
        match *self {
            Self::Absent => {}
            _ if text.starts_with("---- ") && text.ends_with(" stdout ----") => {
                *self = Self::Showing;
                return Some((Order::Any, text.into()));
            }
            Self::Showing if ["successes:", "failures:"].contains(&text) => *self = Self::Running,
            Self::Showing if text.is_empty() => return None,
            Self::Showing => return Some((Order::AfterLast, without_thread_id(line))),
            Self::Running if is_progress(text) => return None,
            Self::Running if text.starts_with("test ") && text.contains(" ... ") => {
                let verdict = match () {
                    () if text.contains(" ... bench: ") => up_to(": "),
                    () if text.contains(" ... ok <") => up_to(" <"),
                    () => text.into(),
                };
                return Some((Order::Any, verdict));
            }
            Self::Running if text.starts_with("ok <") => return Some((Order::Fixed, up_to(" <"))),
            Self::Running => {}
        }
        Some((Order::Fixed, without_thread_id(line)))
    }
}

/// `running 3 tests`
fn is_start(text: &str) -> bool {
    let words = text
        .strip_prefix("running ")
        .and_then(|it| it.split_once(' '));
    words.is_some_and(|(count, rest)| count.parse::<u64>().is_ok() && rest.starts_with("test"))
}

/// A row of marks, as `--quiet` has one for each test, or the reminder of a slow test.
fn is_progress(text: &str) -> bool {
    let (marks, count) = text.split_once(' ').unwrap_or((text, ""));
    let is_row = !marks.is_empty()
        && marks.bytes().all(|mark| b".i".contains(&mark))
        && count.bytes().all(|it| it.is_ascii_digit() || it == b'/');
    is_row || text.starts_with("test ") && text.contains(" has been running for over ")
}

/// Whether it is a line in which cargo or rustdoc tells of its own progress.
fn is_cargos(text: &str) -> bool {
    const STARTS: [&str; 4] = [
        "   Compiling ",
        "    Finished `",
        "    Blocking waiting for file lock",
        "all doctests ran in ",
    ];
    STARTS.iter().any(|start| text.starts_with(start))
}

/// `thread 'main' (4711) panicked at` has the kernel's number for the thread.
fn without_thread_id(line: &str) -> Cow<'_, str> {
    let without = || {
        let (thread, place) = line.split_once(PANICKED)?;
        let (name, id) = thread.strip_suffix(')')?.rsplit_once(" (")?;
        id.parse::<u64>().ok()?;
        Some([name, PANICKED, place].concat().into())
    };
    let is_panic = line.contains(PANICKED);
    is_panic.then(without).flatten().unwrap_or(line.into())
}
