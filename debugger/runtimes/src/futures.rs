//! The futures, guards and channels of libraries, by the paths of their types.
//!
//! A wrapper such as `Timeout` needs no entry: any future that it holds is found through its fields.

/// What a type means to the task that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Waits for permits of its `semaphore`, once it is `queued`.
    Acquire,
    /// Holds permits of the semaphore behind one of [`GUARD_FIELDS`].
    Guard,
    /// A `JoinHandle`.
    Join,
    /// A list of those, from the `head` of `idle` by `next`.
    JoinSet,
    /// The receiving end of an mpsc channel.
    Receiver,
    /// A sending end of one.
    Sender,
    /// The receiving end of a oneshot channel.
    OneshotReceiver,
    /// Its sending end.
    OneshotSender,
    /// Waits on a `Notify`.
    Notified,
    /// A list of futures, from `head_all` by `next_all`.
    Unordered,
    /// A future that several poll, in the `future_or_output` behind its `inner`.
    Shared,
    /// A future with a `span`.
    Instrumented,
    /// Waits for this, and for no task in particular.
    Plain(&'static str),
    /// Its fields may be uninitialised.
    Opaque,
}

const IO: Role = Role::Plain("a socket or a pipe to be ready");
const TIMER: Role = Role::Plain("a timer");

const ROLES: &[(&str, Role)] = &[
    ("tokio::sync::batch_semaphore::Acquire", Role::Acquire),
    ("tokio::sync::semaphore::SemaphorePermit", Role::Guard),
    ("tokio::sync::semaphore::OwnedSemaphorePermit", Role::Guard),
    ("tokio::runtime::task::join::JoinHandle", Role::Join),
    ("tokio::sync::mpsc::chan::Rx", Role::Receiver),
    ("tokio::sync::mpsc::chan::Tx", Role::Sender),
    ("tokio::sync::oneshot::Receiver", Role::OneshotReceiver),
    ("tokio::sync::oneshot::Sender", Role::OneshotSender),
    ("tokio::sync::notify::Notified", Role::Notified),
    ("tokio::sync::notify::OwnedNotified", Role::Notified),
    (
        "tokio::sync::broadcast::Recv",
        Role::Plain("a broadcast message"),
    ),
    ("tokio::task::join_set::JoinSet", Role::JoinSet),
    ("tokio::time::sleep::Sleep", TIMER),
    ("tokio::runtime::io::scheduled_io::Readiness", IO),
    ("tokio::runtime::io::registration::Registration", IO),
    (
        "futures_util::stream::futures_unordered::FuturesUnordered",
        Role::Unordered,
    ),
    (
        "futures_channel::mpsc::Receiver",
        Role::Plain("a message on a channel"),
    ),
    (
        "futures_channel::mpsc::UnboundedReceiver",
        Role::Plain("a message on a channel"),
    ),
    (
        "futures_channel::oneshot::Receiver",
        Role::Plain("a value on a oneshot channel"),
    ),
    ("async_task::task::Task", Role::Plain("a task to end")),
    ("futures_util::future::future::shared::Shared", Role::Shared),
    ("async_io::Timer", TIMER),
    ("async_io::reactor::Ready", IO),
    ("tracing::instrument::Instrumented", Role::Instrumented),
    (
        "core::future::pending::Pending",
        Role::Plain("`pending()`, which never ends"),
    ),
    ("core::mem::maybe_uninit::MaybeUninit", Role::Opaque),
];

/// The fields of a guard that may lead to its semaphore.
pub const GUARD_FIELDS: [&str; 3] = ["s", "lock", "sem"];
/// The fields of a lock that may be its semaphore.
pub const SEMAPHORE_FIELDS: [&str; 2] = ["s", "ll_sem"];
/// The type of that.
pub const SEMAPHORE: &str = "tokio::sync::batch_semaphore::Semaphore";
/// The variants in which a wrapper's future is over.
pub const FINISHED: [&str; 2] = ["Done", "Gone"];
/// What the closure of a `select!` calls its branches, and the mask of those that it does not poll.
pub const SELECT_FIELDS: [&str; 2] = ["futures", "disabled"];

/// The role of the type with this path, without its generic arguments.
pub fn role(path: &str) -> Option<Role> {
    let is_of_lock = ["tokio::sync::mutex::", "tokio::sync::rwlock::"]
        .iter()
        .any(|it| path.starts_with(it));
    match ROLES.iter().find(|(known, _)| *known == path) {
        Some(&(_, role)) => Some(role),
        None => (is_of_lock && path.ends_with("Guard")).then_some(Role::Guard),
    }
}

/// Whether a trait object may be something that is polled.
pub fn is_polled_object(name: &str) -> bool {
    name.contains("::Future<") || name.contains("::Stream<")
}

/// What a semaphore stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Permits {
    /// A `Mutex`.
    Mutex,
    /// An `RwLock`.
    RwLock,
    /// The room in a bounded channel.
    Channel,
    /// Itself.
    Semaphore,
}

impl Permits {
    /// Tells from the path of the `async fn` that asks for them.
    pub fn of(function: &str) -> Self {
        match function
            .strip_prefix("tokio::sync::")
            .and_then(|it| it.split("::").next())
        {
            Some("mutex") => Self::Mutex,
            Some("rwlock") => Self::RwLock,
            Some("mpsc") => Self::Channel,
            _ => Self::Semaphore,
        }
    }

    /// The name of the type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "Mutex",
            Self::RwLock => "RwLock",
            Self::Channel => "channel",
            Self::Semaphore => "Semaphore",
        }
    }
}

/// What an `async fn` of a library waits for, where that says more than the future inside it.
pub fn awaited_by(function: &str) -> Option<&'static str> {
    const KNOWN: [(&str, &str); 3] = [
        ("tokio::sync::watch::", "a watch channel"),
        ("tokio::sync::barrier::", "the others to come to a barrier"),
        ("tokio::task::yield_now::", "its next turn"),
    ];
    let known = KNOWN.iter().find(|(path, _)| function.starts_with(path));
    known.map(|&(_, awaited)| awaited)
}
