//! One step in the terms of the source: who takes it, in which calls, and on which variable.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, Registers, ThreadId};
use reprise_debugger::Position;
use reprise_expr::Inspector;
use reprise_recorder::directed::Execution;
use reprise_runtimes::stdlib;
use reprise_symbols::names::FunctionPath;
use reprise_symbols::{Frame, Place};
use reprise_words as words;

use crate::code::{Code, MOST_FRAMES};
use crate::role::{is_poll, is_primitive, is_synchroniser, is_worker, outer_place, own_place};
use crate::scheduler::History;
use crate::step::{Kind, Point, Step};
use crate::verbs::Phrase;

/// How many parts of the variables to look through, in a step's own frame and in those of its callers.
const MOST_PARTS: [usize; 6] = [1_000, 200, 100, 50, 50, 50];
/// Most of what a dependency touches lies too deep to have a name worth reading.
const PARTS_IN_DEPENDENCY: usize = 200;
const MOST_CHILDREN: u64 = 64;

/// What a thread is about to do.
#[derive(Clone, Debug, serde::Serialize)]
pub struct StepDescription {
    /// The thread.
    pub thread: ThreadId,
    /// The async task that it is polling.
    pub task: Option<u64>,
    /// Its calls, innermost first. In a task, those of that task.
    pub frames: Vec<Place>,
    /// `reads`, `writes`, `updates`, `locks`, `calls write`, and so on.
    pub action: String,
    /// The address of the memory that it touches.
    pub address: Option<String>,
    /// When the failing run takes the step, if it gets that far.
    pub moment: Option<Position>,
    /// An expression for that memory, in the frame of its line or the nearest caller that has one; or else a static's path.
    pub variable: Option<String>,
    /// What to call that memory if it has no name, where more is known than that it is shared.
    #[serde(skip)]
    pub(crate) object: Option<&'static str>,
    /// The file name of its program, unless that is the one which is hunted.
    #[serde(skip)]
    pub(crate) program: Option<String>,
    #[serde(skip)]
    pub(crate) point: Point,
    #[serde(skip)]
    pub(crate) kind: Kind,
    #[serde(skip)]
    pub(crate) is_in_task: bool,
}

impl StepDescription {
    pub(crate) fn new(
        code: &Code,
        execution: &Execution<'_>,
        thread: ThreadId,
        step: &Step,
    ) -> Self {
        let (registers, memory) = (execution.registers(thread), &execution.memory(thread));
        let frames = code.program.frames(registers, None, memory);
        let mut frames: Vec<_> = frames.take(MOST_FRAMES).collect();
        let poll = frames.iter().position(|it| is_poll(&it.place));
        frames.truncate(poll.unwrap_or(MOST_FRAMES));
        let address = step.object.filter(|_| step.kind != Kind::Poll);
        let address = address.map(|object| object.1);
        let call = Some(Call::from_registers(registers)).filter(|_| step.kind == Kind::Call);
        let futex = call.filter(|it| it.sysno() == Some(Sysno::futex));
        let target = address.or(futex.map(|it| it.pointer(0)));
        let phrase = target.and_then(|_| Phrase::of(&frames));
        phrase.inspect(|it| it.drop_lock_wrapper(&mut frames));
        let phrase = phrase.or_else(|| Phrase::of_futex(futex?));
        let target = address.or(phrase.and(target));
        let is_inside = phrase.is_some() || frames.iter().any(|it| is_synchroniser(&it.place));
        let is_dependencys = in_dependency(frames.iter().map(|it| &it.place)).is_some();
        let receiver = is_dependencys.then(|| receiver(&frames)).flatten();
        let is_whole = |type_name: &str| {
            let own = bare_type(type_name);
            is_inside && is_lock(own) || receiver.as_deref() == Some(own)
        };
        let search = |(frame, mut most_parts): (&Frame, usize)| {
            if is_dependencys {
                most_parts = most_parts.min(PARTS_IN_DEPENDENCY);
            }
            let inspector = Inspector::new(&code.program, frame, memory);
            variable_at(
                &inspector,
                memory,
                &frame.place,
                target?,
                &is_whole,
                most_parts,
            )
        };
        // A name from a frame further in would mean nothing at the line that is shown.
        let own = own_place(frames.iter().map(|it| &it.place));
        let callers = frames
            .iter()
            .skip_while(|it| own.is_some_and(|own| *own != it.place));
        let callers = callers.filter(|frame| !is_primitive(&frame.place));
        let variable = callers.zip(MOST_PARTS).find_map(search);
        Self {
            thread,
            task: None,
            is_in_task: poll.is_some() && !frames.iter().any(|it| is_worker(&it.place)),
            variable: variable.or_else(|| code.program.static_at(target?)),
            frames: frames.iter().map(|frame| frame.place.clone()).collect(),
            action: match phrase {
                Some(phrase) => phrase.verb.into(),
                None => plain_action(step.kind, registers),
            },
            address: address.map(|it| it.to_string()),
            moment: None,
            object: phrase.map(|it| it.object),
            program: (execution.other_program(thread).and_then(Path::file_name))
                .map(|it| words::printable(&it.to_string_lossy())),
            point: step.point,
            kind: step.kind,
        }
    }

    /// With the moment and the thread's number that it has in another run.
    pub(crate) fn in_run(self, run: &History) -> Self {
        let taken = run
            .details
            .iter()
            .find(|(.., step)| step.point == self.point);
        Self {
            thread: taken.map_or(self.thread, |&(thread, ..)| thread),
            moment: taken.map(|&(_, moment, _)| moment.into()),
            ..self
        }
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        own_place(self.frames.iter())
    }

    /// The line of its task's own body, if that is not its place.
    pub(crate) fn task_place(&self) -> Option<&Place> {
        outer_place(self.frames.iter()).filter(|&it| self.is_in_task && Some(it) != self.place())
    }

    /// The line of a dependency that takes the step, if its place is one of the user's.
    pub(crate) fn dependency_place(&self) -> Option<&Place> {
        in_dependency(self.frames.iter())
    }

    /// `thread 3` or `task 5`, and in another program ``thread 3 of `git` ``.
    pub fn actor(&self) -> String {
        let program = (self.program.as_ref()).map_or(String::new(), |it| format!(" of `{it}`"));
        match self.task {
            Some(task) => format!("task {task}{program}"),
            None => format!("thread {}{program}", self.thread),
        }
    }
}

/// The innermost of these places that is not a lock's or std's, if the user's code has called that.
fn in_dependency<'a>(mut places: impl Iterator<Item = &'a Place>) -> Option<&'a Place> {
    let first = places.find(|it| it.line.is_some() && !is_primitive(it))?;
    (!first.is_user && places.any(|it| it.is_user)).then_some(first)
}

fn plain_action(kind: Kind, registers: &Registers) -> String {
    match kind {
        Kind::Start => "starts".into(),
        Kind::Read => "reads".into(),
        Kind::Write => "writes".into(),
        Kind::Update => "updates".into(),
        Kind::Call if Call::from_registers(registers).sysno() == Some(Sysno::exit_group) => {
            "exits".into()
        }
        Kind::Call => format!("calls {}", Call::from_registers(registers)),
        Kind::Yield => "yields".into(),
        Kind::Slice => "runs on".into(),
        Kind::Wake => "ends its timed wait".into(),
        Kind::Reading => "reads the clock".into(),
        Kind::Poll => "is polled".into(),
    }
}

/// The type whose method the user's innermost line has called. Its fields mean nothing to the user.
fn receiver(frames: &[Frame]) -> Option<String> {
    let called = frames.iter().take_while(|it| !it.place.is_user).last()?;
    let method = FunctionPath::new(called.place.function.as_deref()?);
    Some(method.parent().name().into())
}

/// `Mutex` for `&Arc<Mutex<u8>>`.
fn bare_type(name: &str) -> &str {
    let own = name.split(['<', '>']).find(|it| !it.ends_with("Arc"));
    let own = own.unwrap_or_default().trim_start_matches('&');
    own.trim_start_matches("mut ")
}

/// Whether a type is a lock or an end of a channel.
fn is_lock(name: &str) -> bool {
    const ENDINGS: [&str; 7] = [
        "Mutex",
        "Condvar",
        "RwLock",
        "Semaphore",
        "Notify",
        "Sender",
        "Receiver",
    ];
    !name.starts_with('(') && ENDINGS.iter().any(|it| name.ends_with(it))
}

/// The smallest part of a frame's variables, or of the statics that its line names, that covers
/// `address`. It is no part of a value whose type `is_whole`, such as a lock.
fn variable_at(
    inspector: &Inspector<'_>,
    memory: &dyn Memory,
    place: &Place,
    address: Address,
    is_whole: &dyn Fn(&str) -> bool,
    most_parts: usize,
) -> Option<String> {
    let line = || {
        let source = fs::read_to_string(place.file.as_ref()?).ok()?;
        let index = place.line?.checked_sub(1)? as usize;
        source.lines().nth(index).map(String::from)
    };
    let line = line().unwrap_or_default();
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_static =
        |it: &&str| it.starts_with(char::is_uppercase) && !it.contains(char::is_lowercase);
    let statics = words.clone().filter(is_static);
    let mut locals = inspector.outline_locals().unwrap_or_default();
    // Of two ways to the same memory, the reader expects the one on the line.
    locals.sort_by_key(|it| !words.clone().any(|word| word == it.name));
    let roots = statics.flat_map(|it| inspector.outline(it)).chain(locals);
    // Each part comes with the whole that it is inside of, if any.
    let mut queue = VecDeque::from_iter(roots.map(|it| (it, None::<String>)));
    let range = |expression: &str| {
        let located = expression.parse().and_then(|it| inspector.locate(&it));
        located.ok().map(|it| it.range())
    };
    let covers = |expression: &str| range(expression).is_some_and(|it| it.contains(address));
    let counts = |expression: &str| {
        let pointer = range(expression).and_then(|it| memory.read_u64(it.start).ok());
        pointer.is_some_and(|it| address.0.wrapping_sub(it) < stdlib::ARC_COUNTS_LEN)
    };
    let mut found = None;
    for _ in 0..most_parts {
        let Some((part, whole)) = queue.pop_front() else {
            break;
        };
        let whole =
            whole.or_else(|| (part.expression.clone()).filter(|_| is_whole(&part.type_name)));
        let is_arc = stdlib::ARCS.iter().any(|it| part.type_name.starts_with(it));
        let is_it = |it: &String| covers(it) || covers(&format!("*{it}")) || is_arc && counts(it);
        if let Some(expression) = part.expression.filter(is_it) {
            queue.clear();
            found = whole.clone().or(Some(expression));
        }
        let children = inspector.outline_children(&part.branch, 0..MOST_CHILDREN);
        queue.extend(children.into_iter().flatten().map(|it| (it, whole.clone())));
    }
    found
}
