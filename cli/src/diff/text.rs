//! The findings of `diff`, for people.

use reprise_analysis::{Both, Branch, Row, Runs, Side, StateDiff, Swap};
use reprise_terminal::say::{DIM, DOUBTFUL};
use reprise_words as words;

use super::Findings;
use super::show::{self, Report};

/// Of more variables than this, only `--json` has the rest.
const MOST_VARIABLES: usize = 40;
/// A column of print points is padded to no more than this.
const COLUMN: usize = 48;

pub fn lines(runs: &Runs, findings: &Findings) -> Vec<String> {
    let (Findings { diff, rows, state }, mut out) = (findings, Report::new(runs));
    diff.inputs.iter().for_each(|it| out.input(it));
    diff.swaps.iter().for_each(|it| swap(&mut out, it));
    diff.branches.iter().for_each(|it| branch(&mut out, it));
    for side in Side::ALL {
        if let Some(spot) = &diff.cut_at[side] {
            out.heading(
                "cut",
                format!("{} is cut short after this line", side.run()),
            );
            out.place("    -->", &spot.place, spot.position);
        }
        if let (Some(spot), []) = (diff.first_unshared()[side], &diff.branches[..]) {
            out.heading(
                "flow",
                format!("the first line that only {} ran", side.run()),
            );
            out.place("    -->", &spot.place, spot.position);
        }
    }
    if let Some(lines) = &diff.output {
        out.heading("output", "the first line that differs");
        let texts = lines.each_ref().map(|line| match line {
            Some(line) => format!("{:?}  {}", words::clipped(&line.text, 120), line.moment),
            None => "nothing more".into(),
        });
        out.sides("", texts);
    }
    if diff.endings.pass != diff.endings.fail {
        out.heading("ending", "the runs ended differently");
        out.sides("", diff.endings.map(words::ending));
    }
    if !rows.is_empty() {
        prints(&mut out, rows);
    }
    state.iter().for_each(|it| variables(&mut out, it));
    summary(&mut out, findings);
    out.lines
}

fn swap(out: &mut Report<'_>, swap: &Swap) {
    let why = match &swap.shared {
        Some(shared) => format!("both use `{shared}`"),
        None => "they were not seen to share anything".into(),
    };
    out.heading("order", format_args!("two lines changed places; {why}"));
    for (spots, side) in [(&swap.first, Side::Pass), (&swap.second, Side::Fail)] {
        out.add(format_args!("   in {}, this came first:", side.run()));
        out.excerpt(spots.each_ref());
    }
    out.table(swap.seen.iter().map(|it| (&it.expression, &it.texts)));
}

fn branch(out: &mut Report<'_>, branch: &Branch) {
    out.heading("branch", "the runs went different ways after this line");
    out.excerpt(branch.at.some());
    let next = branch.next.each_ref();
    let next = next.map(|it| it.map_or("no further".into(), |it| show::line(&it.place)));
    let values = branch.values.iter().map(|it| (&*it.expression, &it.texts));
    out.table(values.chain([("went on to", &next)]));
}

fn prints(out: &mut Report<'_>, rows: &[Row]) {
    let texts = |row: &Row| {
        let hits = row.hits.each_ref();
        hits.map(|hit| hit.map_or(String::new(), |hit| words::printable(&hit.text)))
    };
    let widths = rows.iter().map(|row| texts(row).pass.chars().count());
    let width = widths.max().unwrap_or(0).clamp(4, COLUMN);
    let has_places = rows.iter().any(|row| row.point > 0);
    out.heading("prints", "`|` differs, `<` and `>` are in one run only");
    out.add(format_args!("   {:width$}   fail", "pass"));
    for row in rows {
        let hits = row.hits.each_ref();
        let mark = match (hits.pass, hits.fail) {
            (_, None) => '<',
            (None, _) => '>',
            _ if row.is_different => '|',
            _ => ' ',
        };
        let place = hits.fail.or(hits.pass).filter(|_| has_places);
        let place = place.map_or(String::new(), |hit| {
            let file = hit.file.file_name().unwrap_or_default();
            format!("{}:{}  ", file.display(), hit.line)
        });
        let moments = hits.map(|hit| hit.map_or("-".into(), |hit| hit.position.to_string()));
        let Both { pass, fail } = texts(row);
        out.add(format_args!(
            "   {pass:width$} {DOUBTFUL}{mark}{DOUBTFUL:#} {fail:width$}  {DIM}{place}{} {}{DIM:#}",
            moments.pass, moments.fail
        ));
    }
}

fn variables(out: &mut Report<'_>, state: &StateDiff) {
    let (hit, hits, compared) = (state.hit, state.hits, state.compared);
    let title = match state.variables.len() {
        0 if state.in_scope == 0 => "no variable can be read there in both runs".into(),
        0 => format!(
            "no variable differs, at {compared} of {}",
            words::count(hits, "hit")
        ),
        count => format!(
            "{}, at hit {hit} of {hits}",
            words::count(count, "difference")
        ),
    };
    out.heading("state", title);
    out.excerpt(state.at.some());
    out.table(state.variables.iter().take(MOST_VARIABLES).map(|it| {
        let whose = show::whose(it, &state.at.fail.place);
        (it.expression.clone() + &whose, &it.values)
    }));
    if let more @ 1.. = state.variables.len().saturating_sub(MOST_VARIABLES) {
        out.add(format_args!("   and {more} more, which `--json` lists"));
    }
}

fn summary(out: &mut Report<'_>, findings: &Findings) {
    const SAME: &str =
        "the runs agree in their inputs, their output and their way through your code";
    let diff = &findings.diff;
    let Both { pass, fail } = diff.unshared.each_ref().map(|it| it.map_or(0, |it| it.0));
    let shared = words::count(diff.shared, "step");
    let different =
        format!("the runs share {shared} through your code; pass has {pass} more, fail {fail}");
    match findings.is_same() {
        true => out.heading("same", SAME),
        false => out.heading("different", different),
    }
    for caveat in findings.caveats() {
        out.labelled("note", caveat.text);
    }
    for (input, what) in diff.chance_reads() {
        if let Some(line) = input.caller.place().map(show::line) {
            out.labelled("note", format!("no input differs, but {line} reads {what}"));
        }
    }
}
