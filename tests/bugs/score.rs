//! How well an answer of `why` points to a bug's fix, and the table of all such scores.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::catalog::Bug;

/// How many distinct lines a reader is expected to look at.
const FIRST_LINES: usize = 15;

/// The part of `why --json` that is scored.
#[derive(Deserialize)]
pub struct Answer {
    steps: Vec<Step>,
    complete: bool,
}

#[derive(Deserialize)]
struct Step {
    file: Option<PathBuf>,
    line: Option<u64>,
}

/// One row of the table.
pub struct Score<'a> {
    bug: &'a Bug,
    /// The place of the first changed line among the slice's distinct lines, from 1.
    rank: Option<usize>,
    /// How many distinct lines the slice has.
    lines: usize,
    /// `None` if `why` gave no answer.
    complete: Option<bool>,
    elapsed: Duration,
}

impl<'a> Score<'a> {
    /// Having no answer counts as a miss.
    pub fn new(bug: &'a Bug, answer: Option<&Answer>, elapsed: Duration) -> Self {
        let mut seen = HashSet::new();
        let lines: Vec<_> = answer
            .iter()
            .flat_map(|answer| &answer.steps)
            .filter_map(|step| step.file.as_deref().zip(step.line))
            .filter(|&place| seen.insert(place))
            .collect();
        let index = lines
            .iter()
            .position(|&(file, line)| bug.fix_changed(file, line));
        Self {
            bug,
            rank: index.map(|index| index + 1),
            lines: lines.len(),
            complete: answer.map(|answer| answer.complete),
            elapsed,
        }
    }

    pub fn has_answer(&self) -> bool {
        self.complete.is_some()
    }
}

/// Prints a Markdown table of the scores, and another of each set's totals.
pub fn print(scores: &[Score]) {
    let word = |is_so| if is_so { "yes" } else { "no" };
    println!("| Bug | Held out | In the slice | Rank | Lines | Complete | Seconds |");
    println!("|---|---|---|--:|--:|---|--:|");
    for score in scores {
        println!(
            "| {} | {} | {} | {} | {} | {} | {:.1} |",
            score.bug.name,
            word(score.bug.held_out),
            word(score.rank.is_some()),
            score.rank.map_or_else(String::new, |rank| rank.to_string()),
            score.lines,
            score.complete.map_or("no answer", word),
            score.elapsed.as_secs_f64(),
        );
    }

    println!("\n| Set | Bugs | In the slice | Among the first {FIRST_LINES} lines |");
    println!("|---|--:|--:|--:|");
    for (name, held_out) in [("Tuning", false), ("Held out", true)] {
        let set = scores.iter().filter(|score| score.bug.held_out == held_out);
        let size = set.clone().count();
        let within = |limit| {
            let ranks = set.clone().filter_map(|score| score.rank);
            let count = ranks.filter(|&rank| rank <= limit).count();
            format!("{count} ({}%)", 100 * count / size)
        };
        if size > 0 {
            let (anywhere, early) = (within(usize::MAX), within(FIRST_LINES));
            println!("| {name} | {size} | {anywhere} | {early} |");
        }
    }
    println!("\nThe lines that each fix changed are model-labelled.");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ranks_among_distinct_lines_of_the_right_crate() {
        let bug = &crate::catalog::all().unwrap()[0];
        let (file, line) = (bug.file.display(), bug.lines[0]);
        let changed = format!("/copies/{}-{}/{file}", bug.package, bug.buggy);
        let namesake = format!("/copies/other-1.0.0/{file}");
        let answer = json!({"complete": true, "steps": [
            {"file": namesake, "line": line},
            {"file": null, "line": null},
            {"file": changed, "line": 1},
            {"file": namesake, "line": line},
            {"file": changed, "line": line},
            {"file": changed, "line": 2},
        ]});
        let answer = serde_json::from_value(answer).unwrap();
        let score = Score::new(bug, Some(&answer), Duration::ZERO);
        assert_eq!((score.rank, score.lines), (Some(3), 4));
    }
}
