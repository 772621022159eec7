//! The findings of `diff`, for people.

use reprise_analysis::{Both, Branch, Diff, Row, Runs, Side, Spot, StateDiff, Swap};
use reprise_debugger::InputKind;
use reprise_terminal::say::{DIM, DOUBTFUL};
use reprise_words as words;

use super::Findings;
use super::show::{self, heading};

/// Of more variables than this, only `--json` has the rest.
const MOST_VARIABLES: usize = 40;
/// A column of print points is padded to no more than this.
const COLUMN: usize = 48;

pub fn lines(runs: &Runs, findings: &Findings) -> Vec<String> {
    let Findings { diff, rows, state } = findings;
    let mut sections: Vec<_> = diff.inputs.iter().map(show::input).collect();
    sections.extend(diff.swaps.iter().map(|it| swap(runs, it)));
    sections.extend(diff.branches.iter().map(|it| branch(runs, it)));
    if diff.branches.is_empty() {
        sections.extend(
            Side::ALL
                .into_iter()
                .filter_map(|side| unshared(runs, diff, side)),
        );
    }
    if let Some(lines) = &diff.output {
        let texts = Both::new(|side| {
            lines[side].as_ref().map_or("nothing more".into(), |it| {
                format!("{:?}  {}", words::clipped(&it.text, 120), it.moment)
            })
        });
        sections.push(
            [
                &[heading("output", "the first line that differs")][..],
                &show::sides(texts),
            ]
            .concat(),
        );
    }
    if diff.endings.pass != diff.endings.fail {
        sections.push(
            [
                &[heading("ending", "the runs ended differently")][..],
                &show::sides(diff.endings.map(words::ending)),
            ]
            .concat(),
        );
    }
    sections.extend((!rows.is_empty()).then(|| prints(rows)));
    sections.extend(state.as_ref().map(|it| variables(runs, it)));
    sections.push(summary(findings));
    sections.join(&String::new())
}

fn swap(runs: &Runs, swap: &Swap) -> Vec<String> {
    let why = match &swap.shared {
        Some(shared) => format!("both use `{shared}`"),
        None => "they were not seen to share anything".into(),
    };
    let mut lines = vec![heading(
        "order",
        format_args!("two lines changed places; {why}"),
    )];
    for (spots, side) in [(&swap.first, "passing"), (&swap.second, "failing")] {
        lines.push(format!("   in the {side} run, this came first:"));
        lines.extend(show::excerpt(runs, Both::new(|side| spots[side].as_ref())));
    }
    let seen = swap
        .seen
        .iter()
        .map(|it| show::table([(it.expression.clone(), it.texts.clone())]));
    lines.extend(seen.flatten());
    lines
}

fn branch(runs: &Runs, branch: &Branch) -> Vec<String> {
    let mut lines = vec![heading(
        "branch",
        "the runs went different ways after this line",
    )];
    lines.extend(show::excerpt(runs, show::both(&branch.at)));
    let next = |spot: &Option<Spot>| {
        spot.as_ref()
            .map_or("no further".into(), |it| show::line(&it.place))
    };
    let values = branch
        .values
        .iter()
        .map(|it| (it.expression.clone(), it.texts.clone()));
    lines.extend(show::table(values.chain([(
        "went on to".into(),
        Both::new(|side| next(&branch.next[side])),
    )])));
    lines
}

fn unshared(runs: &Runs, diff: &Diff, side: Side) -> Option<Vec<String>> {
    let (_, spot) = diff.unshared[side].as_ref()?;
    let who = if side == Side::Pass {
        "passing"
    } else {
        "failing"
    };
    let mut lines = vec![heading(
        "flow",
        format_args!("the first line that only the {who} run ran"),
    )];
    lines.push(format!(
        "    --> {}  {DIM}{}{DIM:#}",
        reprise_repl::text::place(&spot.place),
        spot.position
    ));
    lines.extend(show::source(runs, &spot.place));
    Some(lines)
}

fn prints(rows: &[Row]) -> Vec<String> {
    let texts = |row: &Row| {
        Both::new(|side| {
            row.hits[side]
                .as_ref()
                .map_or(String::new(), |hit| words::printable(&hit.text))
        })
    };
    let width = rows
        .iter()
        .map(|row| texts(row).pass.chars().count())
        .max()
        .unwrap_or(0)
        .clamp(4, COLUMN);
    let has_places = rows.iter().any(|row| row.point > 0);
    let mut lines = vec![
        heading("prints", "`|` differs, `<` and `>` are in one run only"),
        format!("   {:width$}   fail", "pass"),
    ];
    lines.extend(rows.iter().map(|row| {
        let hits = Both::new(|side| row.hits[side].as_ref());
        let mark = match (hits.pass, hits.fail) {
            (_, None) => '<',
            (None, _) => '>',
            _ if row.is_different => '|',
            _ => ' ',
        };
        let place = hits.fail.or(hits.pass).filter(|_| has_places);
        let place = place.map_or(String::new(), |hit| {
            format!(
                "{}:{}  ",
                hit.file.file_name().unwrap_or_default().display(),
                hit.line
            )
        });
        let moments = hits.map(|hit| hit.map_or("-".into(), |hit| hit.position.to_string()));
        let Both { pass, fail } = texts(row);
        format!(
            "   {pass:width$} {DOUBTFUL}{mark}{DOUBTFUL:#} {fail:width$}  {DIM}{place}{} {}{DIM:#}",
            moments.pass, moments.fail
        )
    }));
    lines
}

fn variables(runs: &Runs, state: &StateDiff) -> Vec<String> {
    let title = match state.variables.len() {
        0 if state.in_scope == 0 => "no variable can be read there in both runs".into(),
        0 => format!(
            "no variable differs, at {} of {}",
            state.compared,
            words::count(state.hits, "hit")
        ),
        count => format!(
            "{}, at hit {} of {}",
            words::count(count, "difference"),
            state.hit,
            state.hits
        ),
    };
    let mut lines = vec![heading("state", title)];
    lines.extend(show::excerpt(runs, show::both(&state.at)));
    let shown = state.variables.iter().take(MOST_VARIABLES);
    let rows: Vec<_> = shown
        .map(|it| {
            (
                it.expression.clone() + &show::whose(it, &state.at.fail.place),
                it.values.clone(),
            )
        })
        .collect();
    if !rows.is_empty() {
        lines.extend(show::table(rows));
    }
    if let more @ 1.. = state.variables.len().saturating_sub(MOST_VARIABLES) {
        lines.push(format!("   and {more} more, which `--json` lists"));
    }
    lines
}

fn summary(findings: &Findings) -> Vec<String> {
    let diff = &findings.diff;
    let own = Both::new(|side| diff.unshared[side].as_ref().map_or(0, |(count, _)| *count));
    let shared = words::count(diff.shared, "step");
    let mut lines = vec![match findings.is_same() {
        true => heading(
            "same",
            "the runs agree in their inputs, their output and their way through your code",
        ),
        false => heading(
            "different",
            format_args!(
                "the runs share {shared} through your code; pass has {} more, fail {}",
                own.pass, own.fail
            ),
        ),
    }];
    lines.extend(
        findings
            .caveats()
            .iter()
            .map(|it| heading("note", &it.text)),
    );
    let is_unexplained = !findings.is_same()
        && diff.inputs.is_empty()
        && !diff.swaps.iter().any(|it| it.seen.is_some());
    for (kind, what) in [
        (
            InputKind::Randomness,
            "random bytes, such as the seed of a hash map",
        ),
        (InputKind::Clock, "a clock"),
    ] {
        if let Some(input) = diff
            .chance
            .iter()
            .find(|it| it.access.kind == kind && is_unexplained)
            && let reprise_debugger::Asker::User(place) = &input.asker
        {
            lines.push(heading(
                "note",
                format_args!("no input differs, but {} reads {what}", show::line(place)),
            ));
        }
    }
    lines
}
