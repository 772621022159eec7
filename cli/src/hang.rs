//! The report on a run that hung: what each thread was waiting for, and where.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use reprise_abi::ThreadId;
use reprise_debugger::{Hang, Holder, Session, StackSummary, TaskKind};
use reprise_terminal::excerpt;
use reprise_trace::{Ending, Kind, Trace};
use reprise_words as words;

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
    let paragraph = |title, stack| {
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
        let title = match task.kind {
            TaskKind::Root => format!("the future of thread {} waits", task.thread),
            TaskKind::New => format!("task {} has not run since it was spawned", task.number),
            _ => format!("task {} waits", task.number),
        };
        paragraphs.push(paragraph(title, &task.stack));
    }
    if hang.later_tasks > 0 {
        paragraphs.push(format!(
            "and {}",
            words::count(hang.later_tasks, "later task")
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
