//! How places, stacks, source and machine code are written.

use reprise_debugger::command::{Disassembly, Instruction, LineCounts, Registers, SourceLine};
use reprise_debugger::types::{Frame, Place};
use reprise_debugger::{Hit, Session};
use reprise_terminal::excerpt;
use reprise_terminal::say::{BOLD, DIM, GOOD};
use reprise_words as words;

/// `bank::Bank::transfer at src/bank.rs:17`, or as much of that as is known.
pub fn place(place: &Place) -> String {
    let function = place.function.as_deref().unwrap_or("unknown code");
    match excerpt::line(place) {
        Some(line) => format!("{BOLD}{function}{BOLD:#} at {line}"),
        None => format!("{BOLD}{function}{BOLD:#}"),
    }
}

pub fn backtrace(frames: &[Frame], may_fold: bool, selected: usize) -> Vec<String> {
    /// Of a runaway recursion, only the two ends say anything.
    const END: usize = 40;
    let folds = may_fold && frames.iter().any(|frame| frame.place.is_user);
    let mut lines = stack(frames, selected, |frame| !folds || frame.place.is_user);
    if may_fold && lines.len() > 3 * END {
        let count = lines.len() - 2 * END;
        let gap = format!("       {DIM}… {count} more lines; `backtrace all` shows them{DIM:#}");
        lines.splice(END..END + count, [gap]);
    }
    lines
}

/// A numbered line for each frame that is `shown`, and one for each run of the others.
fn stack(frames: &[Frame], selected: usize, shown: impl Fn(&Frame) -> bool) -> Vec<String> {
    let numbered: Vec<_> = frames.iter().enumerate().collect();
    let is_shown = |&(index, frame): &(usize, &Frame)| index == selected || shown(frame);
    let line = |run: &[(usize, &Frame)]| match run {
        [only @ (index, frame)] if is_shown(only) => {
            let inlined = if frame.is_inlined { " (inlined)" } else { "" };
            let (pointer, place) = (pointer(*index == selected), place(&frame.place));
            format!("{pointer} #{index:<3} {place}{inlined}")
        }
        _ => format!("       {DIM}… {}{DIM:#}", folded(run)),
    };
    let runs = numbered.chunk_by(|a, b| !is_shown(a) && !is_shown(b));
    runs.map(line).collect()
}

/// `3 frames in core, std`
fn folded(run: &[(usize, &Frame)]) -> String {
    let is_crate = |root: &str| {
        root.chars().all(|c| c.is_alphanumeric() || c == '_') && !root.starts_with('_')
    };
    let mut crates = Vec::new();
    for (_, frame) in run {
        if let Some(name) = &frame.place.function
            && let Some((root, _)) = name.trim_start_matches(['<', '&']).split_once("::")
            && is_crate(root)
            && !crates.contains(&root)
        {
            crates.push(root);
        }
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

/// The user's frames that led to a hit.
pub fn callers(hit: &Hit) -> impl Iterator<Item = String> {
    let callers = hit
        .frames
        .iter()
        .skip(1)
        .filter(|frame| frame.place.is_user);
    callers.map(|frame| format!("      from {}", place(&frame.place)))
}

/// Some lines of a file, with their numbers.
pub fn source(lines: &[SourceLine], present: Option<u32>) -> Vec<String> {
    let width = lines
        .last()
        .map_or(0, |last| last.line.to_string().len())
        .max(3);
    let line = |SourceLine { line, text }: &SourceLine| {
        let is_present = Some(*line) == present;
        let style = if is_present { BOLD } else { DIM };
        let line = format!(
            "{} {style}{line:width$} |{style:#} {text}",
            pointer(is_present)
        );
        line.trim_end().to_owned()
    };
    lines.iter().map(line).collect()
}

pub fn line_counts(file: &LineCounts) -> Vec<String> {
    let counts = &file.counts;
    let most = counts.iter().map(|it| it.count).max();
    let width = most.map_or(0, |most| most.to_string().len());
    let line = |(number, text)| {
        let index = counts.binary_search_by_key(&number, |it| it.line);
        let count = index.map_or(String::new(), |index| counts[index].count.to_string());
        format!("{count:>width$}{text}")
    };
    (1..).zip(source(&file.source, None)).map(line).collect()
}

pub fn instruction(Instruction { address, text, .. }: &Instruction, is_present: bool) -> String {
    format!("{}   {address}  {text}", pointer(is_present))
}

/// The instructions, each run of them under its line of source.
pub fn disassembly(session: &Session, code: &Disassembly) -> Vec<String> {
    let (mut lines, mut last) = (Vec::new(), None);
    for (index, next) in code.instructions.iter().enumerate() {
        let line = next.place.file.as_ref().zip(next.place.line);
        if let Some((file, number)) = line.filter(|_| line != last) {
            let source = session.source(file).unwrap_or_default();
            let text = source.lines().nth(number as usize - 1).unwrap_or_default();
            let (file, text) = (words::path(file), text.trim());
            lines.push(format!("{DIM}{file}:{number}{DIM:#}  {text}"));
            last = line;
        }
        lines.push(instruction(next, index == code.present));
    }
    lines
}

pub fn registers(Registers(registers): &Registers) -> Vec<String> {
    let line = |(name, value): &(String, Option<u64>)| match value {
        Some(value) => format!(
            "{name:4} {value:#018x}  {DIM}{}{DIM:#}",
            value.cast_signed()
        ),
        None => format!("{name:4} {DIM}<not saved>{DIM:#}"),
    };
    registers.iter().map(line).collect()
}
