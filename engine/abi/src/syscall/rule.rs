//! The rules in which the tables are written. Arguments go by their position, counted from 0.
//!
//! An output may be moved elsewhere, so its length must also cover all that the kernel reads there.

use super::buffer::When;
use super::{Plan, Refusal, Setting};
use crate::Memory;

/// One fact about a call.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// This argument is a path name.
    Path(usize),
    /// The call can wait for another thread, another process or the clock.
    Waits,
    /// It can wait, unless this argument has one of these flags.
    WaitsUnless(usize, i32),
    /// It can wait for as many milliseconds as this argument says.
    WaitsMillis(usize),
    /// It can wait as long as the `timespec` or `timeval` behind this argument says.
    WaitsTime(usize),
    /// Like `WaitsTime`, and it leaves there the time that remains.
    CountsDown(usize),
    /// It can wait, once some call has made this setting.
    WaitsAfter(Setting),
    /// It can wait only for the descriptor in this argument, and so not if that is of a file.
    Descriptor(usize),
    /// If it is interrupted and made again, nothing is lost: no count is short, and no timeout
    /// starts anew.
    Resumes,
    /// It makes this setting.
    Sets(Setting),
    /// The first argument points at a signal mask to wait under, and the second is its size.
    Mask(usize, usize),
    /// It writes this many bytes behind this argument.
    Fixed(usize, u64, When),
    /// It writes up to this many bytes behind this argument, and nothing tells how many.
    AtMost(usize, u64, When),
    /// It fills the start of an array, and its result says how many elements.
    Array(Array),
    /// It fills the buffer behind the first argument. The second points at a `socklen_t`, which
    /// holds the room before the call and the full length after it.
    Measured(usize, usize),
    /// This argument names a request, which has these rules, or else is refused.
    Request(usize, fn(i32) -> Option<&'static [Rule]>),
    /// The call is irregular, and this function plans it.
    Code(fn(&mut Plan, &dyn Memory) -> Result<(), Refusal>),
}

/// An array that a call fills.
#[derive(Clone, Copy)]
pub(super) struct Array {
    /// The argument that points at it.
    pub arg: usize,
    /// The argument that says how many elements it has room for.
    pub room: usize,
    /// The size of an element.
    pub unit: u64,
    /// Whether `room` is an `int` rather than a `size_t`.
    pub room_is_int: bool,
    /// Whether the call takes from a stream, writes all that it counts, and may count less than
    /// there is room for.
    pub streams: bool,
}

/// A call that succeeds writes a `T`.
pub(super) const fn out<T>(arg: usize) -> Rule {
    out_if::<T>(arg, When::SUCCESS)
}

/// The call writes a `T` for some results.
pub(super) const fn out_if<T>(arg: usize, when: When) -> Rule {
    Rule::Fixed(arg, size_of::<T>() as u64, when)
}

/// The call may update a `T` even when it fails.
pub(super) const fn update<T>(arg: usize) -> Rule {
    out_if::<T>(arg, When::Always)
}

/// An array of `T` whose room is a `size_t`.
pub(super) const fn array<T>(arg: usize, room: usize) -> Array {
    Array {
        arg,
        room,
        unit: size_of::<T>() as u64,
        room_is_int: false,
        streams: false,
    }
}

/// The call returns how many bytes it wrote.
pub(super) const fn bytes(arg: usize, room: usize) -> Rule {
    Rule::Array(array::<u8>(arg, room))
}

/// The call returns how many `T` it wrote, and the room is an `int`.
pub(super) const fn items<T>(arg: usize, room: usize) -> Rule {
    Rule::Array(Array {
        room_is_int: true,
        ..array::<T>(arg, room)
    })
}

/// The call reads bytes, and may read fewer than it was asked to.
pub(super) const fn stream(arg: usize, room: usize) -> Rule {
    Rule::Array(Array {
        streams: true,
        ..array::<u8>(arg, room)
    })
}

/// The call hands out `epoll` events, and keeps for the next call those that do not fit.
pub(super) const fn events(arg: usize, room: usize) -> Rule {
    Rule::Array(Array {
        room_is_int: true,
        streams: true,
        ..array::<libc::epoll_event>(arg, room)
    })
}

/// Looks a key up among lines of the form `pattern => [rules]`.
macro_rules! lookup {
    ($key:expr; $($pattern:pat => [$($rule:expr),*],)*) => {
        match $key {
            $($pattern => Some::<&'static [Rule]>(const { &[$($rule),*] }),)*
            _ => None,
        }
    };
}
pub(super) use lookup;
