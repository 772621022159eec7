//! The report on a run that hung: what each thread was waiting for, and where.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, StreamId, ThreadId};
use reprise_debugger::{Holder, Reason, Session, StackSummary, Task, TaskKind, Thread, Wait};
use reprise_runtimes::{blocking, libtest, tokio};
use reprise_symbols::Place;
use reprise_terminal::excerpt;
use reprise_trace::{Ending, Kind, Trace};
use reprise_words as words;

/// A paragraph for each set of threads that hung in the same way. It replays the trace to its end.
pub fn report(trace: &Path) -> Result<Vec<String>> {
    let trace = Rc::new(Trace::open(trace)?);
    let mut hung = Vec::new();
    for stream in trace.streams() {
        let last = trace.last_event(stream.id)?.map(|event| event.kind);
        if let Some(Kind::End(Ending::Deadlock | Ending::Timeout)) = last {
            hung.push(stream);
        }
    }
    let mut paragraphs = Vec::new();
    for stream in hung {
        if trace.streams().len() > 1 {
            let command = words::clipped(&words::command(&stream.arguments), 80);
            paragraphs.push(format!("pid {}: {command}", stream.pid));
        }
        paragraphs.extend(process(&trace, stream.id)?);
    }
    Ok(paragraphs)
}

fn process(trace: &Rc<Trace>, stream: StreamId) -> Result<Vec<String>> {
    let mut session = Session::open_at(trace.clone(), stream)?;
    session.goto(session.last_moment().into())?;
    let threads = session.threads();
    // The search for a lock's holder could cross all that a spinning thread has run.
    let is_still = threads.iter().all(|thread| thread.in_call);
    let waits = match is_still {
        true => session.waits().unwrap_or_default(),
        false => Vec::new(),
    };
    // A pool of idle workers makes one paragraph.
    let mut alike: Vec<(Vec<ThreadId>, String)> = Vec::new();
    for thread in &threads {
        let text = describe(trace, thread, &waits);
        match alike.iter_mut().find(|(_, known)| *known == text) {
            Some((ids, _)) => ids.push(thread.id),
            None => alike.push((vec![thread.id], text)),
        }
    }
    let paragraph = |(ids, text): (Vec<_>, _)| format!("{} {text}", subject(&ids));
    let mut paragraphs: Vec<_> = alike.into_iter().map(paragraph).collect();
    let mut places = threads.iter().flat_map(|it| &it.frames).map(|it| &it.place);
    if is_still && places.any(is_tokios) {
        paragraphs.extend(tasks(trace, &mut session));
    }
    Ok(paragraphs)
}

fn is_tokios(place: &Place) -> bool {
    (place.function.as_deref()).is_some_and(|name| name.starts_with(tokio::RUNTIME))
}

/// Where async code hangs is not on any thread's stack.
fn tasks(trace: &Trace, session: &mut Session) -> Vec<String> {
    const MOST: usize = 10;
    let (tasks, more) = session.tasks(MOST).unwrap_or_default();
    let paragraph = |task: &Task| {
        let title = match task.kind {
            TaskKind::Root => format!("the future of thread {} waits", task.thread),
            TaskKind::New => format!("task {} has not run since it was spawned", task.number),
            _ => format!("task {} waits", task.number),
        };
        [
            vec![title],
            excerpt::stack(&StackSummary::of(trace, &task.stack)),
        ]
        .concat()
        .join("\n")
    };
    let rest = (more > 0).then(|| format!("and {}", words::count(more, "later task")));
    tasks.iter().map(paragraph).chain(rest).collect()
}

fn describe(trace: &Trace, thread: &Thread, waits: &[Wait]) -> String {
    let places = thread.frames.iter().map(|frame| frame.place.clone());
    let within = |place: &Place| !place.function.as_deref().is_some_and(libtest::is_entry);
    let places: Vec<_> = places.take_while(within).collect();
    if places.len() < thread.frames.len() && !places.iter().any(|place| place.is_user) {
        return "is the test harness".into();
    }
    let mut lines = vec![activity(thread, &places)];
    // An idle worker's own frames tell nothing.
    if places.iter().any(|it| it.is_user) || !(thread.in_call && places.iter().any(is_tokios)) {
        lines.extend(excerpt::stack(&StackSummary::of(trace, &places)));
    }
    let wait = waits.iter().find(|wait| wait.thread == thread.id);
    if let Some(Reason::Lock { holders, .. }) = wait.map(|wait| &wait.reason) {
        lines.extend(holders.iter().map(|Holder { thread, place, .. }| {
            format!(
                "  thread {thread} took that lock in {}",
                excerpt::place(place)
            )
        }));
    }
    lines.join("\n")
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

fn activity(thread: &Thread, places: &[Place]) -> String {
    if !thread.in_call {
        return "is running".into();
    }
    let call = Call::from_registers(&thread.registers);
    // From the function that the user called, down to the one that made the system call.
    let library = places.iter().take_while(|place| !place.is_user);
    let mut library: Vec<_> = library.filter_map(|p| p.function.as_deref()).collect();
    library.reverse();

    let awaited = thread
        .joins
        .map(|thread| format!("for thread {thread} to end"))
        .or_else(|| known_wait(&library, places).map(String::from));
    match awaited {
        Some(awaited) => format!("waits {awaited}"),
        None => in_kernel(&call),
    }
}

/// The outermost function says most: a channel waits by parking, and a barrier on a condition.
fn known_wait(library: &[&str], places: &[Place]) -> Option<&'static str> {
    // With no user's frame to start from, the outermost frames may be anything.
    const NEAR: usize = 16;
    let skipped = match places.iter().any(|place| place.is_user) {
        true => 0,
        false => library.len().saturating_sub(NEAR),
    };
    library[skipped..]
        .iter()
        .find_map(|it| blocking::describe(it))
}

fn in_kernel(call: &Call) -> String {
    use Sysno::*;
    let first = call.args[0] as i32;
    let awaited = match call.sysno() {
        Some(futex) => format!("on the futex at {}", Address(call.args[0])),
        Some(read | readv) if first == 0 => "to read stdin".into(),
        Some(read | readv | recvfrom | recvmsg) => format!("to read descriptor {first}"),
        Some(write | writev | sendto | sendmsg) => format!("to write to descriptor {first}"),
        Some(accept | accept4) => format!("for a connection on descriptor {first}"),
        Some(connect) => format!("for descriptor {first} to connect"),
        Some(flock | fcntl) => format!("to lock the file of descriptor {first}"),
        Some(poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2) => {
            "for a descriptor to be ready".into()
        }
        Some(wait4) if first > 0 => format!("for pid {first} to end"),
        Some(wait4 | waitid) => "for a child process to end".into(),
        Some(nanosleep | clock_nanosleep) => "for a sleep to end".into(),
        Some(pause | rt_sigsuspend | rt_sigtimedwait) => "for a signal".into(),
        _ => return format!("is in a call of {call}"),
    };
    format!("waits {awaited}")
}
