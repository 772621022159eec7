//! The text that `diff` and `explain` share: places in two runs, and values side by side.

use std::fmt::Display;

use reprise_analysis::{Both, InputDifference, Runs, Side, Spot, Variable};
use reprise_symbols::Place;
use reprise_terminal::excerpt;
use reprise_terminal::say::{BAD, BOLD, DIM, GOOD};
use reprise_words as words;

const WIDTH: usize = 100;

/// A report on two runs, as far as it has been written.
pub struct Report<'a> {
    runs: &'a Runs,
    pub lines: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a Runs) -> Self {
        let lines = Vec::new();
        Self { runs, lines }
    }

    pub fn add(&mut self, line: impl Display) {
        self.lines.push(line.to_string());
    }

    /// Ends a paragraph, if there is one.
    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.add("");
        }
    }

    pub fn labelled(&mut self, label: &str, text: impl Display) {
        self.add(format_args!("{BOLD}{label}:{BOLD:#} {text}"));
    }

    /// Begins a paragraph.
    pub fn heading(&mut self, label: &str, text: impl Display) {
        self.gap();
        self.labelled(label, text);
    }

    /// The line of source, if it is to be had.
    pub fn source(&mut self, place: &Place) {
        if let Some((number, text)) = place.line.zip(self.runs.source_line(place)) {
            self.add(excerpt::source(number, &text, WIDTH));
        }
    }

    /// Where a line is, with a remark, and its text.
    pub fn place(&mut self, lead: &str, place: &Place, remark: impl Display) {
        let name = reprise_repl::text::place(place);
        self.add(format_args!("{lead} {name}  {DIM}{remark}{DIM:#}"));
        self.source(place);
    }

    /// Where a line is, its text, and its moment in each run.
    pub fn excerpt(&mut self, spots: Both<Option<&Spot>>) {
        let Some(any) = spots.fail.or(spots.pass) else {
            return;
        };
        let [pass, fail] = Side::ALL.map(|side| match spots[side] {
            Some(spot) => format!("{side} {} (thread {})", spot.position, spot.thread),
            None => format!("{side} ended first"),
        });
        self.add(format!("    --> {}", reprise_repl::text::place(&any.place)));
        self.source(&any.place);
        self.add(format_args!("        {DIM}= {pass}, {fail}{DIM:#}"));
    }

    /// A line for each run.
    pub fn sides(&mut self, indent: &str, texts: Both<impl Display>) {
        for (side, style) in [(Side::Pass, GOOD), (Side::Fail, BAD)] {
            self.add(format!(
                "   {indent}{style}{side}{style:#}  {}",
                texts[side]
            ));
        }
    }

    /// Named values in columns, one for each run.
    pub fn table<'t>(
        &mut self,
        rows: impl IntoIterator<Item = (impl AsRef<str>, &'t Both<String>)>,
    ) {
        let mut cells = vec![["", "pass", "fail"].map(String::from)];
        for (name, Both { pass, fail }) in rows {
            cells.push([name.as_ref(), pass, fail].map(words::printable));
        }
        let lines = words::table(&cells);
        if cells.len() > 1 && lines.iter().all(|line| line.chars().count() <= WIDTH) {
            return self.lines.extend(lines.iter().map(|it| format!("   {it}")));
        }
        for [name, pass, fail] in &cells[1..] {
            self.add(format_args!("   {name}"));
            self.sides("  ", Both { pass, fail });
        }
    }

    pub fn input(&mut self, input: &InputDifference) {
        self.heading("input", words::printable(&input.subject));
        let text = |side: Side| {
            let value = words::printable(input.values[side].as_deref().unwrap_or("nothing"));
            format!("{value}  {DIM}{}{DIM:#}", input.positions[side])
        };
        self.sides("", Both::new(text));
    }
}

/// `src/bank.rs:17`, or else the function.
pub fn line(place: &Place) -> String {
    excerpt::line(place).unwrap_or_else(|| excerpt::place(place))
}

/// ` in main`, for a variable that is not of the function at `place`.
pub fn whose(variable: &Variable, place: &Place) -> String {
    match &variable.function {
        Some(function) if variable.function != place.function => format!(" in {function}"),
        _ => String::new(),
    }
}
