//! Prints the table of results, and then whatever differs.

use std::time::Duration;

use reprise_tests::Ending;

use crate::catalog::Suite;
use crate::run::{Comparison, Recorded};

/// The results of one crate.
pub struct Row {
    pub suite: &'static Suite,
    pub runs: Vec<Comparison>,
}

const HEADINGS: [&str; 7] = [
    "Crate",
    "Passed natively",
    "Passed recorded",
    "Traces verified",
    "Native time",
    "Record time",
    "Verify time",
];

/// Prints a Markdown table with a line for each crate, then the tests that need a look.
pub fn print(rows: &[Row]) {
    print_line(HEADINGS.map(String::from));
    print_line(HEADINGS.map(|heading| "-".repeat(heading.len())));
    for Row { suite, runs } in rows {
        print_line(cells(
            format!("{} {}", suite.name, suite.version),
            &Vec::from_iter(runs),
        ));
    }
    print_line(cells(
        "total".into(),
        &Vec::from_iter(rows.iter().flat_map(|row| &row.runs)),
    ));

    for Row { suite, runs } in rows {
        for run in runs {
            let remarks = remarks(run);
            if !remarks.is_empty() {
                println!(
                    "\n{} {}, logs in {}",
                    suite.name,
                    run.binary,
                    run.logs.display()
                );
                println!("  {}", remarks.join("\n  "));
            }
        }
    }
}

fn print_line(cells: [String; 7]) {
    print!("| {:<24} |", cells[0]);
    for (cell, heading) in cells.iter().zip(HEADINGS).skip(1) {
        print!(" {cell:>width$} |", width = heading.len());
    }
    println!();
}

fn cells(name: String, runs: &[&Comparison]) -> [String; 7] {
    let recorded: Vec<&Recorded> = runs
        .iter()
        .filter_map(|run| run.recorded.as_ref())
        .collect();
    let if_recorded = |cell: String| {
        if recorded.is_empty() {
            "-".into()
        } else {
            cell
        }
    };
    let seconds = |total: Duration| format!("{:.1} s", total.as_secs_f64());
    let passed_natively: usize = runs.iter().map(|run| run.native.passed.len()).sum();
    let passed_recorded: usize = recorded.iter().map(|it| it.run.passed.len()).sum();
    let verified = recorded.iter().filter(|it| it.verified).count();
    [
        name,
        passed_natively.to_string(),
        if_recorded(passed_recorded.to_string()),
        if_recorded(format!("{verified} of {}", recorded.len())),
        seconds(runs.iter().map(|run| run.native.elapsed).sum()),
        if_recorded(seconds(recorded.iter().map(|it| it.run.elapsed).sum())),
        if_recorded(seconds(recorded.iter().map(|it| it.verify_time).sum())),
    ]
}

fn remarks(
    Comparison {
        native, recorded, ..
    }: &Comparison,
) -> Vec<String> {
    let mut remarks = Vec::new();
    if native.ending != Ending::Exit(0) {
        remarks.push(format!("the native run ended with {:?}", native.ending));
    }
    remarks.extend(
        native
            .failed
            .iter()
            .map(|test| format!("fails natively: {test}")),
    );
    if let Some(Recorded { run, verified, .. }) = recorded {
        if run.ending != Ending::Exit(0) {
            remarks.push(format!("the recorded run ended with {:?}", run.ending));
        }
        if !verified {
            remarks.push("the trace does not verify".into());
        }
        for test in native.passed.difference(&run.passed) {
            let verdict = if run.failed.contains(test) {
                "fails"
            } else {
                "does not finish"
            };
            remarks.push(format!("{verdict} only when recorded: {test}"));
        }
        let gained = run.passed.difference(&native.passed);
        remarks.extend(gained.map(|test| format!("passes only when recorded: {test}")));
    }
    remarks
}
