//! What two runs were given that differs: arguments, variables, and what they read.

use std::fmt;
use std::io;
use std::time::{Duration, Instant};

use reprise_debugger::state::Reading;
use reprise_debugger::{Access, Asker, Input, InputKind, Position, inputs};
use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::{Both, Progress, Result, Runs, Side};

/// How many characters of a line are shown before a difference, and in all.
const BEFORE: usize = 30;
const WIDTH: usize = 80;
/// How many lines of one source are shown.
const MOST_LINES: usize = 3;
/// After this, the alignment of its lines settles for what it has.
const PATIENCE: Duration = Duration::from_millis(500);
/// What is read from these says how the machine is doing, or is random.
const SYSTEM: [&str; 3] = ["/proc/", "/sys/", "/dev/urandom"];

/// One input that the two runs were given differently.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InputDifference {
    /// What it is, such as `the arguments`, `$HOME` or `line 3 of config.toml`.
    pub subject: String,
    /// What each run got. It is `None` for a variable that is not set, or a line that is not there.
    pub values: Both<Option<String>>,
    /// When.
    pub positions: Both<Position>,
}

impl fmt::Display for InputDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = Both::new(|side| self.values[side].as_deref().unwrap_or("nothing"));
        write!(
            f,
            "{}: {} instead of {}",
            self.subject, values.fail, values.pass
        )
    }
}

impl Runs {
    /// The inputs that differ, and the second run's uses of clocks and of randomness.
    pub(crate) fn inputs(&mut self) -> Result<(Vec<InputDifference>, Vec<Input>)> {
        let (mut found, mut chance) = (Vec::new(), Vec::new());
        for process in 0..self.processes.len() {
            self.report(Progress::Aligning)?;
            let spans = Both::try_new(|side| self.enter(side, process))?;
            if self.is_whole() {
                found.extend(self.arguments(process, spans.map(|span| span.after.into())));
            }
            let readings = Both::try_new(|side| {
                self.sessions[side].readings(spans[side].after, spans[side].until)
            })?;
            found.extend(
                self.pair_readings(readings)
                    .iter()
                    .flat_map(|both| self.contents(both)),
            );
        }
        // An access is listed with its first moment only, which says nothing of a stretch.
        if self.is_whole() {
            let mut all = Both::try_new(|side| inputs(self.sessions[side].binaries()))?;
            Side::ALL
                .into_iter()
                .for_each(|side| all[side].retain(|it| it.asker != Asker::Runtime));
            found.extend(self.answers(&all));
            chance = all.fail;
            chance.retain(|input| {
                matches!(input.access.kind, InputKind::Clock | InputKind::Randomness)
                    && input.asker != Asker::Library
            });
        }
        found.sort_by_key(|difference| difference.positions.fail.moment);
        Ok((found, chance))
    }

    fn arguments(&self, process: usize, positions: Both<Position>) -> Option<InputDifference> {
        let quoted = |word: &std::ffi::OsString| match word.to_string_lossy() {
            word if word.is_empty() || word.contains(char::is_whitespace) => format!("{word:?}"),
            word => word.into_owned(),
        };
        let lines = Both::new(|side| {
            let stream = self.sessions[side]
                .trace()
                .stream(self.processes[process][side]);
            let words = stream
                .into_iter()
                .flat_map(|it| it.arguments.iter().skip(1));
            words.map(quoted).collect::<Vec<_>>().join(" ")
        });
        self.noise
            .tells_apart(lines.as_str())
            .then(|| InputDifference {
                subject: "the arguments".into(),
                values: lines.map(|line| Some(line).filter(|line| !line.is_empty())),
                positions,
            })
    }

    /// The questions that both runs asked, and that were answered differently.
    fn answers(&self, all: &Both<Vec<Input>>) -> Vec<InputDifference> {
        let question = |side: Side, access: &Access| {
            let subject = self.noise[side].masked(&access.subject);
            (access.kind, access.action, subject)
        };
        let answer = |access: &Access| match (access.kind, access.error) {
            (InputKind::Environment, _) => access.value.as_ref().map(|value| format!("{value:?}")),
            (_, Some(errno)) => Some(io::Error::from_raw_os_error(errno).to_string()),
            (_, None) => Some("success".into()),
        };
        let mut answers = FxHashMap::<_, Both<Vec<&Input>>>::default();
        for side in Side::ALL {
            for input in &all[side] {
                answers.entry(question(side, &input.access)).or_default()[side].push(input);
            }
        }
        let difference = |both: Both<&Input>| {
            let values = both.map(|input| answer(&input.access));
            let texts = Both::new(|side| values[side].as_deref().unwrap_or_default());
            let Access {
                kind,
                action,
                subject,
                ..
            } = &both.fail.access;
            let subject = match kind {
                InputKind::Environment => (*action == "read").then(|| format!("${subject}"))?,
                _ => format!("trying to {action} {subject}"),
            };
            self.noise.tells_apart(texts).then(|| InputDifference {
                subject,
                values: values.clone(),
                positions: both.map(|input| input.moment.into()),
            })
        };
        let first_difference = |lists: Both<Vec<&Input>>| {
            // A run that has asked again and again may have got its last answer at the time when
            // the other got a new one, as when one test changes a variable that another reads.
            let nth = |index: usize, side: Side| {
                let repeated = lists[side].last().filter(|last| last.count > 1);
                lists[side].get(index).or(repeated).copied()
            };
            let mut pairs = (0..lists.pass.len().max(lists.fail.len()))
                .map_while(|index| Both::new(|side| nth(index, side)).transpose());
            pairs.find_map(difference)
        };
        answers.into_values().filter_map(first_difference).collect()
    }

    /// Pairs what was read by its source, and what is left over in order.
    fn pair_readings(&self, mut readings: Both<Vec<Reading>>) -> Vec<Both<Reading>> {
        for side in Side::ALL {
            readings[side].retain(|it| {
                !it.bytes.starts_with(b"\x7fELF")
                    && !SYSTEM.iter().any(|path| it.source.starts_with(path))
            });
        }
        let (mut pairs, mut others) = (Vec::new(), Vec::new());
        for fail in readings.fail {
            let is_same = |pass: &Reading| {
                !self
                    .noise
                    .tells_apart([&*pass.source, &*fail.source].into())
            };
            match readings.pass.iter().position(is_same) {
                Some(index) => pairs.push(Both {
                    pass: readings.pass.remove(index),
                    fail,
                }),
                None => others.push(fail),
            }
        }
        pairs.extend(
            readings
                .pass
                .into_iter()
                .zip(others)
                .map(|(pass, fail)| Both { pass, fail }),
        );
        pairs
    }

    /// The first few places in which two readings differ, each by its first line.
    fn contents(&self, readings: &Both<Reading>) -> Vec<InputDifference> {
        if readings.pass.bytes == readings.fail.bytes {
            return Vec::new();
        }
        let lines = Both::new(|side| {
            readings[side]
                .bytes
                .split_inclusive(|&byte| byte == b'\n')
                .collect::<Vec<_>>()
        });
        let sources = Both::new(|side| readings[side].source.as_str());
        let source = match self.noise.tells_apart(sources) {
            true => format!("{}, against {}", sources.fail, sources.pass),
            false => sources.fail.into(),
        };
        let deadline = Some(Instant::now() + PATIENCE);
        let changes =
            capture_diff_slices_deadline(Algorithm::Myers, &lines.pass, &lines.fail, deadline);
        let changes = changes.into_iter().filter(|it| it.tag() != DiffTag::Equal);
        let rows = changes.flat_map(|change| {
            let ranges = Both::from([change.old_range(), change.new_range()]);
            // Of lines that only one run has, the first will do.
            let count = ranges.pass.len().min(ranges.fail.len())
                + usize::from(ranges.pass.len() != ranges.fail.len());
            (0..count).map(move |offset| {
                Both::new(|side| (ranges[side].start + offset, offset < ranges[side].len()))
            })
        });
        let difference = |row: Both<(usize, bool)>| {
            let texts = Both::new(|side| {
                lines[side]
                    .get(row[side].0)
                    .copied()
                    .filter(|_| row[side].1)
            });
            let escaped = texts.map(|line| line.unwrap_or_default().escape_ascii().to_string());
            let call = |side: Side| {
                let offset: usize = lines[side]
                    .iter()
                    .take(row[side].0)
                    .map(|line| line.len())
                    .sum();
                let calls = &readings[side].calls;
                calls[calls
                    .partition_point(|&(before, _)| before <= offset)
                    .saturating_sub(1)]
                .1
            };
            self.noise
                .tells_apart(escaped.as_str())
                .then(|| InputDifference {
                    subject: format!("line {} of {source}", row.fail.0 + 1),
                    values: excerpts(texts),
                    positions: Both::new(|side| call(side).into()),
                })
        };
        rows.filter_map(difference).take(MOST_LINES).collect()
    }
}

/// Where to cut `text` at about `at`, so as not to part the bytes of a UTF-8 character.
fn start_of_character(text: &[u8], at: usize) -> usize {
    let at = at.min(text.len());
    let is_start = |&at: &usize| text.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
    (at.saturating_sub(3)..=at).rfind(is_start).unwrap_or(at)
}

/// The parts of two lines around their first difference, quoted.
fn excerpts(lines: Both<Option<&[u8]>>) -> Both<Option<String>> {
    let [pass, fail] = Side::ALL.map(|side| lines[side].unwrap_or_default());
    let start = pass
        .iter()
        .zip(fail)
        .take_while(|(a, b)| a == b)
        .count()
        .saturating_sub(BEFORE);
    let has_ends = pass.ends_with(b"\n") == fail.ends_with(b"\n");
    lines.map(|line| {
        let line = line?.strip_suffix(b"\n").filter(|_| has_ends).or(line)?;
        let [from, to] = [start, start + WIDTH].map(|at| start_of_character(line, at));
        let part = &line[from..to];
        let text = str::from_utf8(part).map_or_else(
            |_| format!("\"{}\"", part.escape_ascii()),
            |it| format!("{it:?}"),
        );
        let dots = |is_cut| if is_cut { "…" } else { "" };
        Some(format!("{}{text}{}", dots(from > 0), dots(line.len() > to)))
    })
}
