//! How places, stacks, source and hits are written.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::path::Path;

use reprise_abi::ThreadId;
use reprise_debugger::{Hit, Site};
use reprise_debuginfo::{Frame, Location, Place};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::say::{BOLD, DIM, GOOD};
use crate::{excerpt, words};

/// `bank::Bank::transfer at src/bank.rs:17`, or as much of that as is known.
pub fn place(place: &Place) -> String {
    let function = place.function.as_deref().unwrap_or("unknown code");
    match excerpt::line(place) {
        Some(line) => format!("{BOLD}{function}{BOLD:#} at {line}"),
        None => format!("{BOLD}{function}{BOLD:#}"),
    }
}

pub fn place_json(place: &Place) -> Map<String, Value> {
    let fields = [
        ("function", json!(place.function.as_deref())),
        (
            "file",
            json!(place.file.as_deref().map(Path::to_string_lossy)),
        ),
        ("line", json!(place.line)),
    ];
    (fields.into_iter().map(|(name, value)| (name.into(), value))).collect()
}

pub fn frames_json(frames: &[Frame]) -> Value {
    let describe = |frame: &Frame| {
        let mut object = place_json(&frame.place);
        object.insert("pc".into(), frame.pc.to_string().into());
        object.insert("user".into(), frame.place.is_user.into());
        object.insert("inlined".into(), frame.is_inlined.into());
        Value::from(object)
    };
    frames.iter().map(describe).collect()
}

/// A numbered line for each frame that is `shown`, and one for each run of the others.
pub fn stack(frames: &[Frame], selected: usize, shown: impl Fn(&Frame) -> bool) -> Vec<String> {
    let numbered: Vec<_> = frames.iter().enumerate().collect();
    let is_shown = |&(index, frame): &(usize, &Frame)| index == selected || shown(frame);
    let line = |run: &[(usize, &Frame)]| match run {
        [only @ (index, frame)] if is_shown(only) => {
            let inlined = if frame.is_inlined { " (inlined)" } else { "" };
            let number = format!("#{index}");
            format!(
                "{} {number:4} {}{inlined}",
                pointer(*index == selected),
                place(&frame.place)
            )
        }
        _ => format!("       {DIM}… {}{DIM:#}", folded(run)),
    };
    let runs = numbered.chunk_by(|a, b| !is_shown(a) && !is_shown(b));
    runs.map(line).collect()
}

/// `3 frames in core, std`
fn folded(run: &[(usize, &Frame)]) -> String {
    let mut crates = Vec::new();
    for name in run
        .iter()
        .filter_map(|(_, frame)| frame.place.function.as_deref())
    {
        let root = name
            .trim_start_matches(['<', '&'])
            .split_once("::")
            .map(|(root, _)| root);
        let is_crate = |root: &&str| {
            root.chars().all(|c| c.is_alphanumeric() || c == '_') && !root.starts_with('_')
        };
        crates.extend(root.filter(is_crate).filter(|root| !crates.contains(root)));
    }
    match words::count(run.len(), "frame") {
        frames if crates.is_empty() => frames,
        frames => format!("{frames} in {}", crates.join(", ")),
    }
}

/// Marks the present line of a list.
pub fn pointer(is_present: bool) -> String {
    match is_present {
        true => format!("{GOOD}>{GOOD:#}"),
        false => " ".into(),
    }
}

/// Some lines of a file, with their numbers.
pub fn source(text: &str, lines: RangeInclusive<u32>, present: Option<u32>) -> Vec<String> {
    let width = lines.end().to_string().len().max(3);
    let line = |(number, text): (u32, &str)| {
        let style = if Some(number) == present { BOLD } else { DIM };
        let pointer = pointer(Some(number) == present);
        let line = format!("{pointer} {style}{number:width$} |{style:#} {text}");
        line.trim_end().to_owned()
    };
    let wanted = (1..)
        .zip(text.lines())
        .filter(|(number, _)| lines.contains(number));
    wanted.map(line).collect()
}

/// How a location was taken, where that is not just as it was written.
pub fn remarks(location: &Location, site: &Site) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Location::Line { line, .. } = *location
        && line != site.line
    {
        remarks.push(format!(
            "line {line} has no code, so line {} is used",
            site.line
        ));
    }
    if let Some(error) = &site.left_out {
        let error = error.to_string();
        let reason = error.lines().next().unwrap_or_default();
        remarks.push(format!(
            "some of the code at {location} is left out: {reason}"
        ));
    }
    remarks
}

/// A hit, for scripts. There may be millions, so this is written without building a `Value`.
#[derive(Serialize)]
pub struct HitJson<'a> {
    moment: String,
    thread: ThreadId,
    file: Cow<'a, str>,
    line: u32,
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<Value>,
}

impl<'a> HitJson<'a> {
    pub fn new(hit: &'a Hit) -> Self {
        Self {
            moment: hit.position.to_string(),
            thread: hit.thread,
            file: hit.file.to_string_lossy(),
            line: hit.line,
            text: &hit.text,
            frames: (!hit.frames.is_empty()).then(|| frames_json(&hit.frames)),
        }
    }
}

/// The user's frames that led to a hit.
pub fn callers(hit: &Hit) -> impl Iterator<Item = String> {
    let callers = hit
        .frames
        .iter()
        .skip(1)
        .filter(|frame| frame.place.is_user);
    callers.map(|frame| format!("      from {}", place(&frame.place)))
}
