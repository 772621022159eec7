//! The words for a step that is taken inside a library's lock, channel or `Arc`.

use reprise_abi::syscall::Call;
use reprise_symbols::{Frame, Place};

use crate::role::is_primitive;

/// A part of the path of some methods, what to call their object if it has no name, and each
/// method with the verb for a step inside it.
type Family = (
    &'static str,
    &'static str,
    &'static [(&'static str, &'static str)],
);

const LOCKS: [Family; 3] = [
    ("MutexGuard", "a mutex", &[("drop", "unlocks")]),
    (
        "Mutex",
        "a mutex",
        &[("lock", "locks"), ("try_lock", "tries to lock")],
    ),
    (
        "RwLock",
        "a lock",
        &[
            ("read", "read-locks"),
            ("write", "write-locks"),
            ("drop", "unlocks"),
        ],
    ),
];
const OTHERS: [Family; 6] = [
    (
        "Condvar",
        "a condition variable",
        &[("wait", "waits on"), ("wait_timeout", "waits on")],
    ),
    (
        "",
        "the waiters",
        &[
            ("notify_one", "notifies"),
            ("notify_all", "notifies"),
            ("notify_waiters", "notifies"),
        ],
    ),
    ("Sender", "a channel", &[("send", "sends on")]),
    (
        "Receiver",
        "a channel",
        &[
            ("recv", "receives from"),
            ("try_recv", "tries to receive from"),
        ],
    ),
    (
        "sync::Arc",
        "an `Arc`",
        &[
            ("clone", "clones"),
            ("drop", "drops"),
            ("try_unwrap", "tries to unwrap"),
            ("strong_count", "counts the owners of"),
        ],
    ),
    ("sync::Weak", "a `Weak`", &[("upgrade", "upgrades")]),
];

/// What a step does, as in "locks a mutex".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phrase {
    pub verb: &'static str,
    pub object: &'static str,
}

impl Phrase {
    /// By the outermost of the library's calls that has one.
    pub fn of(frames: &[Frame]) -> Option<Self> {
        let inside = frames.iter().take_while(|frame| is_primitive(&frame.place));
        let phrase = |it: &Frame| phrase(&it.place, &LOCKS).or_else(|| phrase(&it.place, &OTHERS));
        inside.filter_map(phrase).last()
    }

    /// For a futex call of no known method. A tail call leaves no frame of `notify_one`.
    pub fn of_futex(call: Call) -> Option<Self> {
        let verb = match call.args[1] as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => "wakes a waiter on",
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => "waits on",
            _ => return None,
        };
        let object = "a futex";
        Some(Self { verb, object })
    }

    /// Many crates wrap a lock in a type of their own. Every use of it would have that one line.
    pub fn drop_lock_wrapper(self, frames: &mut Vec<Frame>) {
        if let Some(index) = frames.iter().position(|it| !is_primitive(&it.place))
            && phrase(&frames[index].place, &LOCKS) == Some(self)
        {
            frames.remove(index);
        }
    }
}

fn phrase(place: &Place, families: &[Family]) -> Option<Phrase> {
    let name = place.function.as_deref()?;
    let (path, method) = name.trim_end_matches("::{{closure}}").rsplit_once("::")?;
    let mut families = families.iter().filter(|it| path.contains(it.0));
    families.find_map(|&(_, object, methods)| {
        let &(_, verb) = methods.iter().find(|it| it.0 == method)?;
        Some(Phrase { verb, object })
    })
}
