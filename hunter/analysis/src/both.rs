//! One thing for each of the two runs.

use std::fmt;
use std::ops::{Index, IndexMut};

/// One of the two runs. They are called so even where both pass, or both fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The first.
    Pass,
    /// The second.
    Fail,
}

/// One thing for each run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Both<T> {
    /// That of the first.
    pub pass: T,
    /// That of the second.
    pub fail: T,
}

impl Side {
    /// The first, and then the second.
    pub const ALL: [Self; 2] = [Self::Pass, Self::Fail];

    /// The one that this is not.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Pass => Self::Fail,
            Self::Fail => Self::Pass,
        }
    }

    /// `the passing run` or `the failing run`.
    pub fn run(self) -> &'static str {
        match self {
            Self::Pass => "the passing run",
            Self::Fail => "the failing run",
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
        })
    }
}

impl<T> Both<T> {
    /// Makes one for each side.
    pub fn new(mut make: impl FnMut(Side) -> T) -> Self {
        Self {
            pass: make(Side::Pass),
            fail: make(Side::Fail),
        }
    }

    /// Likewise, where that may fail.
    pub fn try_new<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Self, E> {
        Ok(Self {
            pass: make(Side::Pass)?,
            fail: make(Side::Fail)?,
        })
    }

    /// A reference to each.
    pub fn as_ref(&self) -> Both<&T> {
        Both::new(|side| &self[side])
    }

    /// A reference to each, for where either may be missing.
    pub fn some(&self) -> Both<Option<&T>> {
        self.as_ref().map(Some)
    }

    /// Makes something else of each.
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Both<U> {
        Both {
            pass: change(self.pass),
            fail: change(self.fail),
        }
    }
}

impl<T> Both<Option<T>> {
    /// A reference to each that is there.
    pub fn each_ref(&self) -> Both<Option<&T>> {
        self.as_ref().map(Option::as_ref)
    }

    /// Both, if neither is missing.
    pub fn transpose(self) -> Option<Both<T>> {
        Some(Both {
            pass: self.pass?,
            fail: self.fail?,
        })
    }
}

impl Both<String> {
    pub(crate) fn as_str(&self) -> Both<&str> {
        Both::new(|side| self[side].as_str())
    }
}

impl<T> From<[T; 2]> for Both<T> {
    fn from([pass, fail]: [T; 2]) -> Self {
        Self { pass, fail }
    }
}

impl<T> Index<Side> for Both<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Pass => &self.pass,
            Side::Fail => &self.fail,
        }
    }
}

impl<T> IndexMut<Side> for Both<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Pass => &mut self.pass,
            Side::Fail => &mut self.fail,
        }
    }
}
