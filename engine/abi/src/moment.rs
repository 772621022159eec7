//! Names for points in a recording, and for who ran there.

use std::fmt;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Address;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// One address space with its threads. A fork or an exec starts a new one. Counted from 1.
    StreamId(u32)
}
number! {
    /// A thread, counted from 1 across a trace in the order of creation.
    ThreadId(u32)
}
number! {
    /// The kernel's number for a process or a thread.
    Pid(i32)
}
number! {
    /// A count of the times that the program counter might not have risen.
    Ticks(u64)
}

impl Ticks {
    /// How many ticks lie between `earlier` and this, or zero if it is not earlier.
    pub const fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<u64> for Ticks {
    type Output = Self;

    fn add(self, ticks: u64) -> Self {
        Self(self.0.saturating_add(ticks))
    }
}

impl AddAssign<u64> for Ticks {
    fn add_assign(&mut self, ticks: u64) {
        *self = *self + ticks;
    }
}

/// A point in a trace: just before the instruction at `pc` runs.
///
/// Between two ticks the program counter only rises, so the order of the fields sorts the moments
/// of one stream by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment {
    /// The address space.
    pub stream: StreamId,
    /// Its ticks so far.
    pub ticks: Ticks,
    /// The instruction that is next.
    pub pc: Address,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:x}", self.stream, self.ticks, self.pc.0)
    }
}

/// Text that does not spell a moment.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a moment; copy one from `when` or `log`, such as 1.52833.55d0c3a41f20")]
pub struct BadMoment(pub String);

impl FromStr for Moment {
    type Err = BadMoment;

    fn from_str(text: &str) -> Result<Self, BadMoment> {
        let parse = || {
            let (stream, rest) = text.split_once('.')?;
            let (ticks, pc) = rest.split_once('.')?;
            Some(Self {
                stream: StreamId(stream.parse().ok()?),
                ticks: Ticks(ticks.parse().ok()?),
                pc: Address(u64::from_str_radix(pc, 16).ok()?),
            })
        };
        parse().ok_or_else(|| BadMoment(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_reads_back_from_its_word() {
        let word = "2.52833.55d0c3a41f20";
        let moment: Moment = word.parse().unwrap();
        assert_eq!(moment.ticks, Ticks(52833));
        assert_eq!(moment.pc, Address(0x55d0_c3a4_1f20));
        assert_eq!(moment.to_string(), word);
    }

    #[test]
    fn other_words_are_refused() {
        for word in ["", "1", "1.2", "1.2.xyz", "1.-2.3", "1.2.3.4"] {
            assert_eq!(word.parse::<Moment>(), Err(BadMoment(word.to_owned())));
        }
    }
}
