//! Classifies a switch point by its call stack.
//!
//! Starting a thread takes more locked instructions than most races do. Knowing them for what they
//! are spends the runs on the program's own.

use reprise_runtimes::{executors, glibc, libtest, parking_lot, stdlib, tokio};
use reprise_symbols::Place;

/// What a site is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The program's own synchronisation, or that of a crate that it uses.
    Program,
    /// Giving up a lock, or queueing for one. A switch there seldom changes who gets it.
    Lock,
    /// Counting references.
    Count,
    /// The allocator, the test harness, or the starting and joining of threads.
    Runtime,
}

/// Parts of the names of the functions that look at a thread's stack, load code, or print a backtrace.
const RUNTIME_CALLERS: [&str; 3] = ["pthread_getattr_np", "_dl_", "backtrace_rs::"];

fn has_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

fn is_in(name: &str, crates: &[&str]) -> bool {
    let (root, _) = path_of(name).split_once("::").unwrap_or_default();
    crates.contains(&root)
}

/// The path of a function, or of the type whose trait method it is.
fn path_of(name: &str) -> &str {
    name.trim_start_matches(['<', '&'])
}

/// Whether a place is in the standard library.
pub fn is_std(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    is_in(name, &stdlib::CRATES) && !place.is_user
        || (place.file.as_ref()).is_some_and(|file| stdlib::is_source(file))
}

/// Whether a place is in the standard library, or in a lock or a channel that stands in for its own.
pub fn is_primitive(place: &Place) -> bool {
    is_std(place) || is_synchroniser(place)
}

/// Whether it is in such a stand-in.
pub fn is_synchroniser(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    let is_tokios = tokio::SYNC.iter().any(|it| path_of(name).starts_with(it));
    !place.is_user && (is_tokios || is_in(name, &parking_lot::CRATES))
}

/// The innermost of these places that is the user's own, or else a crate's.
pub fn own_place<'a>(places: impl Iterator<Item = &'a Place> + Clone) -> Option<&'a Place> {
    let mut places = inside_harness(places);
    let is_crate = |it: &&Place| it.file.as_ref().is_some_and(|it| !stdlib::is_source(it));
    let users = places.clone().find(|place| place.is_user);
    users.or_else(|| places.find(is_crate))
}

/// Leaves out the `main` that calls the harness. It is generated, though it claims line 1 of the user's crate.
fn inside_harness<'a>(
    places: impl Iterator<Item = &'a Place> + Clone,
) -> impl Iterator<Item = &'a Place> + Clone {
    places.take_while(|it| !is_harness(it))
}

/// Whether the innermost of the user's places is a call that runs a future to its end.
pub fn is_in_executor<'a>(places: impl Iterator<Item = &'a Place>) -> bool {
    let called = places.take_while(|it| !it.is_user).last();
    let name = called.and_then(|it| it.function.as_deref());
    name.and_then(executors::root_variables).is_some()
}

fn is_harness(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    !place.is_user && path_of(name).starts_with(libtest::PREFIX)
}

/// Whether a place is where an async task is polled. The calls outside it are not the task's.
pub fn is_poll(place: &Place) -> bool {
    place.function.as_deref().is_some_and(tokio::is_poll_frame)
}

/// Whether a place is in the loop of one of tokio's workers. Only tokio takes that for a task.
pub fn is_worker(place: &Place) -> bool {
    place.function.as_deref().is_some_and(tokio::is_worker_loop)
}

/// The line of the outermost of the user's functions among the calls of a task or a thread, innermost
/// first. A helper that all of them call says little of which one this is.
pub fn outer_place<'a>(places: impl Iterator<Item = &'a Place> + Clone) -> Option<&'a Place> {
    // An attribute such as `instrument` wraps the body in a block, and has a line of its own.
    let function = |place: &'a Place| place.function.as_deref()?.split("::{").next();
    // With tokio in the workspace, its calls around each task count as the user's too.
    let is_tokios = |it| function(it).is_some_and(|name| is_in(name, &[tokio::CRATE]));
    let mut users = inside_harness(places).filter(move |it| it.is_user && !is_tokios(it));
    let outermost = function(users.clone().last()?);
    users.find(|it| function(it) == outermost)
}

/// The code that wants a system call. `None` if the runtime makes it for ends of its own.
pub fn caller(calls: &[(Place, bool)]) -> Option<Place> {
    let mut outside = calls
        .iter()
        .filter(|(_, is_libc)| !is_libc)
        .map(|(place, _)| place);
    let place = own_place(outside.clone()).cloned().unwrap_or_default();
    let name = |place: &Place| place.function.clone().unwrap_or_default();
    let is_inner = |place: &Place| has_any(&name(place), &RUNTIME_CALLERS);
    let is_runtime = is_in_allocator(calls)
        || calls.iter().any(|(place, _)| is_inner(place))
        || outside
            .find(|it| is_harness(it) || !is_std(it))
            .is_none_or(is_harness);
    (!is_runtime).then_some(place)
}

fn is_thread_lifecycle(name: &str, place: &Place) -> bool {
    // Without line tables, the code that `scope` calls may have been inlined into it.
    let may_be_body = name.contains(stdlib::SCOPE) && place.line.is_none();
    has_any(name, &stdlib::THREAD_LIFECYCLE)
        && !has_any(name, &stdlib::THREAD_SERVICES)
        && !may_be_body
}

/// The names of the innermost of these calls, for as long as they are the C library's.
fn libc_functions(calls: &[(Place, bool)]) -> impl Iterator<Item = &str> {
    let inside = calls.iter().take_while(|(_, is_libc)| *is_libc);
    inside.filter_map(|(place, _)| place.function.as_deref())
}

/// Whether they are in its allocator.
pub fn is_in_allocator(calls: &[(Place, bool)]) -> bool {
    libc_functions(calls).any(|name| glibc::ALLOCATOR.contains(&name))
}

/// Whether they are in one of its locks, which the program may use too.
pub fn is_in_libc_lock(calls: &[(Place, bool)]) -> bool {
    libc_functions(calls).any(|name| has_any(name, &glibc::SYNCHRONISERS))
}

/// `calls` are innermost first, each with whether it is the C library's. `call` is the name of the
/// system call that the site makes, if any.
pub fn classify(calls: &[(Place, bool)], call: Option<&str>) -> Role {
    let name = |place: &Place| place.function.as_deref().unwrap_or_default().to_owned();
    let inside = calls.iter().take_while(|(_, is_libc)| *is_libc).count();
    let (libc, callers) = calls.split_at(inside);
    let entry = libc.last().map(|(place, _)| name(place));
    let is_private = |entry: &str| match call {
        None | Some("futex") => !has_any(entry, &glibc::SYNCHRONISERS) && entry != "syscall",
        Some(_) => has_any(entry, &glibc::PRIVATE_CALLERS),
    };
    if entry.as_deref().is_some_and(is_private) {
        return Role::Runtime;
    }
    let mut role = Role::Program;
    for (place, _) in callers {
        let name = name(place);
        if is_harness(place) {
            return Role::Runtime;
        } else if !is_std(place) || name.contains(stdlib::THREAD_START) {
            break;
        } else if call.is_none() && name.starts_with(stdlib::PROCESS_SPAWN) {
            // The lock on the environment comes just before the fork, and would get its blame.
            return Role::Runtime;
        } else if is_thread_lifecycle(&name, place) || call == Some("futex") {
            // The library's own waits are right, wherever a switch falls in them.
            return Role::Runtime;
        } else if stdlib::is_lock_handoff(&name) {
            role = Role::Lock;
        } else if stdlib::is_reference_count(&name) {
            role = Role::Count;
        }
    }
    role
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(names: &[&str], call: Option<&str>) -> Role {
        let place = |name: &&str| Place {
            function: Some((*name).into()),
            ..Place::default()
        };
        let calls: Vec<_> = names
            .iter()
            .map(|name| (place(name), !name.contains("::")))
            .collect();
        classify(&calls, call)
    }

    #[test]
    fn the_nearest_callers_decide() {
        const ADD: &str = "core::sync::atomic::atomic_add";
        const SPAWN: &str = "std::thread::lifecycle::spawn_unchecked";
        assert_eq!(role(&[ADD, "app::count", SPAWN], None), Role::Program);
        assert_eq!(role(&[ADD, SPAWN, "app::main"], None), Role::Runtime);
        assert_eq!(
            role(&[ADD, "std::thread::Thread::unpark", "app::main"], None),
            Role::Program
        );
        assert_eq!(
            role(
                &[ADD, "<alloc::sync::Arc<T> as Clone>::clone", "app::f"],
                None
            ),
            Role::Count
        );
        assert_eq!(
            role(&["_int_free", "free", "app::main"], None),
            Role::Runtime
        );
        assert_eq!(
            role(&["pthread_mutex_lock", "app::main"], None),
            Role::Program
        );
    }

    #[test]
    fn a_task_starts_at_its_own_body_also_where_tokio_is_the_users() {
        let calls = [
            "app::debit",
            "app::handler::{async_fn#0}",
            "tokio::runtime::task::harness::poll_future",
        ];
        let places = calls.map(|name| Place {
            function: Some(name.into()),
            is_user: true,
            ..Place::default()
        });
        assert_eq!(outer_place(places.iter()), Some(&places[1]));
        assert_eq!(outer_place(places[2..].iter()), None);
    }

    #[test]
    fn a_step_of_the_harness_has_no_line_of_the_users() {
        let places = ["app::a_test", "test::run_tests", "app::main"].map(|name| Place {
            function: Some(name.into()),
            is_user: name.starts_with("app::"),
            ..Place::default()
        });
        assert_eq!(own_place(places.iter()), Some(&places[0]));
        assert_eq!(own_place(places[1..].iter()), None);
    }

    #[test]
    fn only_a_futex_call_of_the_program_itself_counts() {
        assert_eq!(
            role(&["syscall", "app::wait"], Some("futex")),
            Role::Program
        );
        assert_eq!(
            role(
                &["syscall", "std::sys::futex_wait", "app::f"],
                Some("futex")
            ),
            Role::Runtime
        );
        assert_eq!(
            role(&["write", "std::fs::write", "app::f"], Some("write")),
            Role::Program
        );
    }
}
