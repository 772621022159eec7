//! One step in the terms of the source: who takes it, in which calls, and on which variable.

use std::collections::VecDeque;
use std::fs;

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Memory, Registers, ThreadId};
use reprise_expr::Inspector;
use reprise_expr::outline::Outline;
use reprise_recorder::directed::Execution;
use reprise_symbols::{Frame, Place, Program};

use crate::code::Code;
use crate::role::is_primitive;
use crate::step::{Kind, Step};

/// How many parts of one frame's variables to look through.
const MOST_PARTS: usize = 2_000;
const MOST_CHILDREN: u64 = 64;
const MOST_FRAMES: usize = 200;

/// What a step is called inside a library's method, by a part of its path and its name.
const VERBS: [(&str, &str, &str); 13] = [
    ("Mutex", "lock", "locks"),
    ("Mutex", "try_lock", "tries to lock"),
    ("RwLock", "read", "read-locks"),
    ("RwLock", "write", "write-locks"),
    ("Guard", "drop", "unlocks"),
    ("Condvar", "wait", "waits on"),
    ("Condvar", "wait_timeout", "waits on"),
    ("", "notify_one", "notifies"),
    ("", "notify_all", "notifies"),
    ("", "notify_waiters", "notifies"),
    ("Sender", "send", "sends on"),
    ("Receiver", "recv", "receives from"),
    ("Receiver", "try_recv", "tries to receive from"),
];

/// What a thread is about to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sighting {
    /// The thread.
    pub thread: ThreadId,
    /// Its calls, innermost first.
    pub frames: Vec<Place>,
    /// `reads`, `writes`, `updates`, `locks`, `calls write`, and so on.
    pub action: String,
    /// The memory that it touches.
    pub address: Option<Address>,
    /// An expression for that memory, in the innermost frame that has one; or else a static's path.
    pub variable: Option<String>,
}

impl Sighting {
    pub(crate) fn new(code: &Code, take: &Execution<'_>, thread: ThreadId, step: &Step) -> Self {
        let (registers, memory) = (take.registers(thread), take.memory(thread));
        let frames: Vec<_> = code
            .program
            .frames(registers, None, memory)
            .take(MOST_FRAMES)
            .collect();
        let address = step.object.map(|object| object.1);
        let search = |frame| {
            Search {
                program: &code.program,
                frame,
                memory,
            }
            .name(address?)
        };
        let mut callers = frames.iter().filter(|frame| !is_primitive(&frame.place));
        Self {
            thread,
            variable: (callers.find_map(search)).or_else(|| code.program.static_at(address?)),
            frames: frames.iter().map(|frame| frame.place.clone()).collect(),
            action: match verb(&frames).filter(|_| address.is_some()) {
                Some(verb) => verb.into(),
                None => plain_action(step.kind, registers),
            },
            address,
        }
    }
}

/// By the outermost of the library's calls that has one.
fn verb(frames: &[Frame]) -> Option<&'static str> {
    let inside = frames.iter().take_while(|frame| is_primitive(&frame.place));
    let verbs = inside.filter_map(|frame| {
        let name = frame.place.function.as_deref()?;
        let (path, method) = name.trim_end_matches("::{{closure}}").rsplit_once("::")?;
        VERBS
            .iter()
            .find(|&&(part, own, _)| method == own && path.contains(part))
    });
    verbs.last().map(|&(.., verb)| verb)
}

fn plain_action(kind: Kind, registers: &Registers) -> String {
    match kind {
        Kind::Start => "starts".into(),
        Kind::Read => "reads".into(),
        Kind::Write => "writes".into(),
        Kind::Update => "updates".into(),
        Kind::Call => format!("calls {}", Call::from_registers(registers)),
        Kind::Yield => "yields".into(),
        Kind::Slice => "runs on".into(),
        Kind::Wake => "ends its timed wait".into(),
    }
}

struct Search<'a> {
    program: &'a Program,
    frame: &'a Frame,
    memory: &'a dyn Memory,
}

impl Search<'_> {
    /// The frame's variables, and the statics that its line names.
    fn roots(&self) -> Vec<Outline> {
        let Place { file, line, .. } = &self.frame.place;
        let source = file
            .as_ref()
            .and_then(|file| fs::read_to_string(file).ok())
            .unwrap_or_default();
        let text = line.and_then(|line| source.lines().nth(line.checked_sub(1)? as usize));
        let words = text
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        let statics = words.filter(|word| {
            word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase)
        });
        let statics = statics.filter_map(|name| self.inspector().outline(name).ok());
        let locals = self.inspector().outline_locals();
        statics.chain(locals.unwrap_or_default()).collect()
    }

    fn inspector(&self) -> Inspector<'_> {
        Inspector::new(self.program, self.frame, self.memory)
    }

    /// Whether the value of an expression, or what that points to, covers the address.
    fn covers(&self, expression: &str, address: Address) -> bool {
        [expression.into(), format!("*{expression}")]
            .iter()
            .any(|text: &String| {
                let located = text.parse().and_then(|it| self.inspector().locate(&it));
                located.is_ok_and(|located| located.range().contains(address))
            })
    }

    /// The smallest part of a variable that covers the address.
    fn name(&self, address: Address) -> Option<String> {
        let (mut queue, mut found) = (VecDeque::from(self.roots()), None);
        for _ in 0..MOST_PARTS {
            let Some(part) = queue.pop_front() else {
                break;
            };
            if let Some(expression) = part.expression.filter(|it| self.covers(it, address)) {
                queue.clear();
                found = Some(expression);
            }
            let children = self
                .inspector()
                .outline_children(&part.branch, 0..MOST_CHILDREN);
            queue.extend(children.unwrap_or_default());
        }
        found
    }
}
