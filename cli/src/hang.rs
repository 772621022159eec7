//! The report on a run that hung: what each thread was waiting for, and where.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use reprise_abi::ThreadId;
use reprise_debugger::{Hang, Holder, Session, StackSummary, TaskKind, TaskState, Wait, task_name};
use reprise_terminal::excerpt;
use reprise_trace::{Ending, Kind, Trace};
use reprise_words as words;

/// Of a task that waits for many things at once, so many are explained.
const MOST_WAITS: usize = 4;
/// Of a panic's message.
const MOST_LINES: usize = 5;

/// A paragraph for each set of threads that hung in the same way. It replays the trace to its end.
pub fn report(trace: &Path) -> Result<Vec<String>> {
    let (trace, mut paragraphs) = (Rc::new(Trace::open(trace)?), Vec::new());
    for stream in trace.streams() {
        let last = trace.last_event(stream.id)?.map(|event| event.kind);
        if !matches!(last, Some(Kind::End(Ending::Deadlock | Ending::Timeout))) {
            continue;
        }
        if trace.streams().len() > 1 {
            let command = words::clipped(&words::command(&stream.arguments), 80);
            paragraphs.push(format!("pid {}: {command}", stream.pid));
        }
        let hang = Session::open_at(trace.clone(), stream.id)?.diagnose_hang()?;
        paragraphs.extend(describe(&trace, &hang));
    }
    Ok(paragraphs)
}

fn describe(trace: &Trace, hang: &Hang) -> Vec<String> {
    let paragraph = |title, stack: &[_]| {
        let frames = excerpt::stack(&StackSummary::of(trace, stack));
        [vec![title], frames].concat().join("\n")
    };
    // A pool of idle workers makes one paragraph.
    let mut alike: Vec<(Vec<ThreadId>, String)> = Vec::new();
    for hung in &hang.threads {
        let mut text = paragraph(hung.activity.clone(), &hung.stack);
        for Holder { thread, place, .. } in &hung.holders {
            text += &format!(
                "\n  thread {thread} took that lock in {}",
                excerpt::place(place)
            );
        }
        match alike.iter_mut().find(|(_, known)| *known == text) {
            Some((ids, _)) => ids.push(hung.id),
            None => alike.push((vec![hung.id], text)),
        }
    }
    let of_threads = |(ids, text): &(Vec<_>, String)| format!("{} {text}", subject(ids));
    let mut paragraphs = Vec::from_iter(alike.iter().map(of_threads));
    for task in &hang.tasks {
        let who = match task.alike.len() {
            0 => task_name(task.thread, Some(task.number)),
            more => format!("task {}, like {more} more,", task.number),
        };
        let title = match (task.kind, &task.waits_for) {
            (TaskKind::New, _) => format!("{who} has not run since it was spawned"),
            (_, Some(awaited)) => format!("{who} waits for {awaited}"),
            _ if task.state == TaskState::Running => format!("{who} is running"),
            _ => format!("{who} waits"),
        };
        let stack: Vec<_> = task.frames.iter().map(|it| it.place.clone()).collect();
        let mut text = paragraph(title, &stack);
        let is_its = |it: &&Wait| {
            it.task == Some(task.number) && (task.number > 0 || it.thread == task.thread)
        };
        let waits = hang.locks.waits.iter().filter(is_its).take(MOST_WAITS);
        for other in waits.flat_map(|it| it.reason.others()) {
            let place = format!("in {}", excerpt::place(&other.place));
            text += &format!("\n  {}", other.describe(&place));
        }
        paragraphs.push(text);
    }
    if hang.later_tasks > 0 {
        paragraphs.push(format!(
            "and {}",
            words::count(hang.later_tasks, "later task")
        ));
    }
    let cycle = hang.locks.describe_cycle();
    let cycle = cycle.filter(|_| !hang.locks.cycle_tasks.is_empty());
    paragraphs.extend(cycle.map(|it| format!("each waits for the next: {it}")));
    if let Some(panic) = &hang.panic {
        let at = excerpt::line(&panic.place).map_or(String::new(), |it| format!(" at {it}"));
        let lines = panic
            .message
            .iter()
            .flat_map(|it| it.lines())
            .take(MOST_LINES);
        let lines = lines.map(|it| format!("\n  {}", words::clipped(&words::printable(it), 200)));
        let (thread, message) = (panic.thread, String::from_iter(lines));
        paragraphs.push(format!(
            "before that, thread {thread} panicked{at}{message}"
        ));
    }
    paragraphs.extend(hang.caveats.iter().map(|it| format!("note: {}", it.text)));
    paragraphs
}

fn subject(threads: &[ThreadId]) -> String {
    const MOST: usize = 8;
    let named: Vec<_> = threads.iter().take(MOST).map(ThreadId::to_string).collect();
    let named = named.join(", ");
    match threads.len() {
        1 => format!("thread {named}"),
        ..=MOST => format!("each of threads {named}"),
        all => format!("each of threads {named} and {} more", all - MOST),
    }
}
