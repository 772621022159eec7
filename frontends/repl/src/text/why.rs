//! The steps of `why`, each as its line of source with what it held.

use reprise_debugger::{Explanation, Step, StepKind};
use reprise_terminal::excerpt;
use reprise_terminal::say::{BOLD, DIM, GOOD};
use reprise_words as words;

const SUMMARY_WIDTH: usize = 300;
const SOURCE_WIDTH: usize = 90;
const VALUE_WIDTH: usize = 60;

/// The summary, and two lines for each step: its source, and its values and sources.
pub fn explanation(explanation: &Explanation) -> Vec<String> {
    let mut lines = summary(explanation);
    lines.extend((!explanation.steps.is_empty()).then(String::new));
    lines.extend(steps(explanation).concat());
    lines
}

/// What is explained.
pub fn summary(explanation: &Explanation) -> Vec<String> {
    let lines = explanation.summary.lines();
    lines.map(|it| words::clipped(it, SUMMARY_WIDTH)).collect()
}

/// The lines of each step.
pub fn steps(explanation: &Explanation) -> Vec<Vec<String>> {
    let steps = &explanation.steps;
    let places = Vec::from_iter(
        steps
            .iter()
            .map(|it| excerpt::line(&it.place).unwrap_or_default()),
    );
    let width = places
        .iter()
        .map(|it| it.chars().count())
        .max()
        .unwrap_or(0);
    let has_threads = steps.iter().any(|it| it.thread != steps[0].thread);
    let mut all = Vec::new();
    for (number, (step, place)) in (1..).zip(steps.iter().zip(places)) {
        let source = step.source.as_deref().or(step.place.function.as_deref());
        let source = words::clipped(source.unwrap_or_default(), SOURCE_WIDTH);
        let context = context(step, has_threads);
        let mut lines = vec![format!(
            "{number:>4}  {DIM}{place:width$}{DIM:#}  {BOLD}{source}{BOLD:#}{context}"
        )];
        let facts = facts(step);
        lines.extend((!facts.is_empty()).then(|| format!("{:4}  {:width$}    {facts}", "", "")));
        all.push(lines);
    }
    all
}

/// How often it ran, on which thread, and which steps it depends on.
fn context(step: &Step, has_threads: bool) -> String {
    const MOST_SOURCES: usize = 5;
    let mut from = Vec::from_iter(step.from.iter().map(|it| (it + 1).to_string()));
    if from.len() > MOST_SOURCES {
        from.splice(MOST_SOURCES - 1.., ["…".into()]);
    }
    let parts = [
        (step.count > 1).then(|| format!("×{}", step.count)),
        has_threads.then(|| format!("thread {}", step.thread)),
        (step.task.filter(|&it| it > 0)).map(|it| format!("task {it}")),
        (!from.is_empty()).then(|| format!("← {}", from.join(" "))),
    ];
    parts
        .into_iter()
        .flatten()
        .map(|it| format!("  {DIM}{it}{DIM:#}"))
        .collect()
}

fn facts(step: &Step) -> String {
    let shown = |value: &str| words::clipped(value, VALUE_WIDTH);
    let result = step
        .variable
        .as_ref()
        .zip(step.value.as_deref())
        .map(|(name, value)| {
            match step.kind == StepKind::Branch && matches!(value, "true" | "false") {
                true => format!("{GOOD}{value}{GOOD:#}"),
                false => format!("{name} = {GOOD}{}{GOOD:#}", shown(value)),
            }
        });
    let operands = step.operands.iter();
    let operands = operands.map(|it| format!("{} was {}", it.name, shown(&it.value.text)));
    let facts = [
        result,
        step.input
            .as_ref()
            .map(|it| format!("from {GOOD}{}{GOOD:#}", words::printable(&it.to_string()))),
        step.remark.as_deref().map(words::printable),
        operands.reduce(|a, b| format!("{a}, {b}")),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join("; ")
}
