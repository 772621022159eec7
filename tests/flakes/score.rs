//! Whether a hunt found a flaky test and its cause, and the table of all such scores.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::catalog::Flake;

/// The part of `hunt --json` that is scored.
#[derive(Default, Deserialize)]
pub struct Answer {
    runs: u64,
    seconds: f64,
    kind: Option<String>,
    cause: Option<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    kind: String,
    proven: bool,
    sites: Vec<Site>,
}

#[derive(Deserialize)]
struct Site {
    file: Option<PathBuf>,
    line: Option<u64>,
}

/// One row of the table.
pub struct Score<'a> {
    flake: &'a Flake,
    answer: Answer,
    is_found: bool,
    agrees: bool,
}

impl<'a> Score<'a> {
    /// `root` is that of the crate's copy.
    pub fn new(flake: &'a Flake, root: &Path, answer: Answer) -> Self {
        let is_covered = |site: &Site| {
            let file = site.file.as_ref().and_then(|it| it.strip_prefix(root).ok());
            file.zip(site.line)
                .is_some_and(|(file, line)| flake.covers(file, line))
        };
        // A hunt in which no run passes has not shown a flaky test.
        let cause = answer.cause.as_ref().filter(|it| it.kind != "always");
        let hangs = matches!(answer.kind.as_deref(), Some("deadlock" | "timeout"));
        let agrees = cause.filter(|_| hangs == flake.hangs).is_some_and(|it| {
            it.proven && flake.kinds.contains(&it.kind) && it.sites.iter().any(is_covered)
        });
        Self {
            flake,
            is_found: cause.is_some(),
            agrees,
            answer,
        }
    }
}

/// Prints a Markdown table of the scores, and another of each set's totals.
pub fn print(scores: &[Score]) {
    let word = |is_so| if is_so { "yes" } else { "no" };
    println!("| Test | Fix | Held out | Found | Runs | Seconds | Cause | Agrees |");
    println!("|---|---|---|---|--:|--:|---|---|");
    for score in scores {
        let Score { flake, answer, .. } = score;
        println!(
            "| {} | {} | {} | {} | {} | {:.1} | {} | {} |",
            flake.name,
            flake.fix,
            word(flake.held_out),
            word(score.is_found),
            answer.runs,
            answer.seconds,
            answer.cause.as_ref().map_or("", |it| &it.kind),
            word(score.agrees),
        );
    }

    println!("\n| Set | Tests | Found | The cause agrees with the fix |\n|---|--:|--:|--:|");
    for (name, held_out) in [("Tuning", false), ("Held out", true)] {
        let set = scores.iter().filter(|it| it.flake.held_out == held_out);
        let size = set.clone().count();
        let share = |count: usize| format!("{count} ({}%)", 100 * count / size);
        if size > 0 {
            let found = share(set.clone().filter(|it| it.is_found).count());
            let agreeing = share(set.filter(|it| it.agrees).count());
            println!("| {name} | {size} | {found} | {agreeing} |");
        }
    }
    println!("\nThe causes that agree with each fix are model-labelled.");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cause_needs_the_kind_and_a_place_in_the_right_crate() {
        let releases = crate::catalog::all().unwrap();
        let mut flakes = releases.iter().flat_map(|it| &it.flakes);
        let flake = flakes.find(|it| it.name == "crossbeam_wait_group").unwrap();
        for (kind, file, line, expected) in [
            ("late", "/copy/tests/wait_group.rs", 57, (true, true)),
            ("late", "/copy/tests/wait_group.rs", 20, (true, false)),
            ("late", "/other/tests/wait_group.rs", 57, (true, false)),
            ("clock", "/copy/tests/wait_group.rs", 57, (true, false)),
            ("always", "/copy/tests/wait_group.rs", 57, (false, false)),
        ] {
            let sites = [json!({"file": file, "line": line})];
            let cause = json!({"kind": kind, "proven": true, "sites": sites});
            let answer = json!({"runs": 1, "seconds": 0.1, "cause": cause});
            let answer = serde_json::from_value(answer).unwrap();
            let score = Score::new(flake, Path::new("/copy"), answer);
            assert_eq!((score.is_found, score.agrees), expected, "{kind} {file}");
        }
    }
}
