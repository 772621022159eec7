//! What two runs were given that differs: arguments, variables, and what they read.

use std::fmt;
use std::io;
use std::ops::Range;

use reprise_abi::Moment;
use reprise_debugger::state::{Disruption, Reading};
use reprise_debugger::{Access, Caller, Input, InputKind, Position, inputs};
use reprise_words as words;
use rustc_hash::{FxHashMap, FxHashSet};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::{Both, Progress, Result, Runs, Side, limits};

/// How many characters of a line are shown before a difference, and in all.
const BEFORE: usize = 30;
const WIDTH: usize = 80;
/// How many lines of one source are shown.
const MOST_LINES: usize = 3;
/// What is read from these says how the machine is doing, or is random.
const SYSTEM: [&str; 3] = ["/proc/", "/sys/", "/dev/urandom"];

/// One input that the two runs were given differently.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct InputDifference {
    /// What it is, such as `the arguments`, `$HOME` or `line 3 of config.toml`.
    pub subject: String,
    /// What each run got. It is `None` for a variable that is not set, or a line that is not there.
    #[serde(flatten)]
    pub values: Both<Option<String>>,
    /// When.
    #[serde(rename = "moments")]
    pub positions: Both<Position>,
}

impl fmt::Display for InputDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = Both::new(|side| self.values[side].as_deref().unwrap_or("nothing"));
        let Both { pass, fail } = values;
        write!(f, "{}: {fail} instead of {pass}", self.subject)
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
            for pair in self.pair_readings(readings) {
                found.extend(self.contents(&pair));
            }
            let met = Both::try_new(|side| {
                self.sessions[side].disruptions(spans[side].after, spans[side].until)
            })?;
            let ends = spans.map(|it| it.until);
            for side in Side::ALL.into_iter().filter(|it| !self.is_cut(it.other())) {
                found.extend(disruptions(side, &met, ends));
            }
        }
        // An access is listed with its first moment only, which says nothing of a stretch.
        if self.is_whole() {
            let mut all = Both::try_new(|side| inputs(self.sessions[side].binaries()))?;
            all.pass.retain(|it| it.caller != Caller::Runtime);
            all.fail.retain(|it| it.caller != Caller::Runtime);
            found.extend(self.answers(&all));
            chance = all.fail;
            chance.retain(|input| {
                matches!(input.access.kind, InputKind::Clock | InputKind::Randomness)
                    && input.caller != Caller::Library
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
            let stream = (self.sessions[side].trace()).stream(self.processes[process][side]);
            let words = stream.iter().flat_map(|it| it.arguments.iter().skip(1));
            words.map(quoted).collect::<Vec<_>>().join(" ")
        });
        self.noise.differs(lines.as_str()).then(|| InputDifference {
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
                action, subject, ..
            } = &both.fail.access;
            let subject = match both.fail.access.kind {
                InputKind::Environment => (*action == "read").then(|| format!("${subject}"))?,
                _ => format!("trying to {action} {subject}"),
            };
            self.noise.differs(texts).then(|| InputDifference {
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
            let is_same = |it: &Reading| !self.noise.differs([&*it.source, &*fail.source].into());
            match readings.pass.iter().position(is_same) {
                Some(index) => pairs.push([readings.pass.remove(index), fail].into()),
                None => others.push(fail),
            }
        }
        let rest = readings.pass.into_iter().zip(others);
        pairs.extend(rest.map(|(pass, fail)| Both { pass, fail }));
        pairs
    }

    /// The first few lines in which two readings differ.
    fn contents(&mut self, readings: &Both<Reading>) -> Vec<InputDifference> {
        let bytes = readings.as_ref().map(|it| &it.bytes);
        let is_unfinished =
            |side: Side| self.is_cut(side) && bytes[side.other()].starts_with(bytes[side]);
        if bytes.pass == bytes.fail || Side::ALL.into_iter().any(is_unfinished) {
            return Vec::new();
        }
        let lines = bytes.map(|it| Vec::from_iter(it.split_inclusive(|&byte| byte == b'\n')));
        let sources = readings.as_ref().map(|it| it.source.as_str());
        let source = match self.noise.differs(sources) {
            true => format!("{}, against {}", sources.fail, sources.pass),
            false => sources.fail.into(),
        };
        let (mut found, mut next) = (Vec::new(), Both::default());
        while found.len() < MOST_LINES
            && let Some(change) = self.next_change(&lines, next)
        {
            // Of lines that only one run has, the first will do.
            let Both { pass, fail } = change.as_ref().map(|it| it.len());
            for offset in 0..pass.min(fail) + usize::from(pass != fail) {
                let row = change.as_ref().map(|it| it.start + offset);
                let text = |side: Side| lines[side][change[side].clone()].get(offset).copied();
                let position = |side: Side| {
                    let before: usize = lines[side].iter().take(row[side]).map(|it| it.len()).sum();
                    let calls = &readings[side].calls;
                    let count = calls.partition_point(|&(read, _)| read <= before);
                    calls[count.saturating_sub(1)].1.into()
                };
                found.extend((found.len() < MOST_LINES).then(|| InputDifference {
                    subject: format!("line {} of {source}", row.fail + 1),
                    values: excerpts(Both::new(text)),
                    positions: Both::new(position),
                }));
            }
            next = change.map(|it| it.end);
        }
        found
    }

    /// The next lines, from these on, that the other run lacks or has otherwise.
    fn next_change(
        &mut self,
        lines: &Both<Vec<&[u8]>>,
        from: Both<usize>,
    ) -> Option<Both<Range<usize>>> {
        let masked =
            |side: Side, line: &[u8]| self.noise[side].masked(&line.escape_ascii().to_string());
        let pairs = lines.pass[from.pass..].iter().zip(&lines.fail[from.fail..]);
        let same =
            pairs.take_while(|(a, b)| a == b || masked(Side::Pass, a) == masked(Side::Fail, b));
        let same = same.count();
        let windows = Both::new(|side| {
            let window = lines[side][from[side] + same..]
                .iter()
                .take(limits::INPUT_LINES);
            Vec::from_iter(window.map(|line| masked(side, line)))
        });
        let operations = capture_diff_slices(Algorithm::Myers, &windows.pass, &windows.fail);
        let change = operations.iter().find(|it| it.tag() != DiffTag::Equal)?;
        let ranges = Both::from([change.old_range(), change.new_range()]);
        if ranges.pass.end.max(ranges.fail.end) == limits::INPUT_LINES {
            (self.caveats)
                .limit("two inputs differ for so long that their lines may be paired wrongly");
        }
        Some(Both::new(|side| {
            let start = from[side] + same;
            start + ranges[side].start..start + ranges[side].end
        }))
    }
}

/// The first of each kind of disruption that one run has met and the other has not. The other's
/// position is its end.
fn disruptions(
    side: Side,
    met: &Both<Vec<(Moment, Disruption)>>,
    ends: Both<Moment>,
) -> Vec<InputDifference> {
    let describe = |disruption| match disruption {
        Disruption::Signal(number) => (
            words::signal(number).to_string(),
            "handled".into(),
            "not received",
        ),
        Disruption::Interrupted(call) => (
            format!("a call of {call}"),
            "interrupted by a signal".into(),
            "undisturbed",
        ),
        Disruption::ShortWrite { taken, given } => (
            "a write".into(),
            format!("took {taken} of {given} bytes"),
            "all",
        ),
    };
    let mut seen = FxHashSet::from_iter(met[side.other()].iter().map(|&(_, it)| describe(it).0));
    let differences = met[side].iter().filter_map(|&(moment, disruption)| {
        let (subject, own, usual): (String, String, _) = describe(disruption);
        seen.insert(subject.clone()).then(|| InputDifference {
            subject,
            values: Both::new(|it| {
                Some(if it == side {
                    own.clone()
                } else {
                    usual.into()
                })
            }),
            positions: Both::new(|it| if it == side { moment } else { ends[it] }.into()),
        })
    });
    differences.collect()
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
    let same = pass.iter().zip(fail).take_while(|(a, b)| a == b).count();
    let start = same.saturating_sub(BEFORE);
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
