//! Addresses in the recorded program, which are never pointers of ours.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// The size of a page, in bytes.
pub const PAGE_SIZE: u64 = 4096;

/// An address in the recorded program. Arithmetic wraps, as the processor's does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(pub u64);

impl Address {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// Whether this is the null pointer.
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The start of the page that holds this address.
    pub const fn page_floor(self) -> Self {
        Self(self.0 & !(PAGE_SIZE - 1))
    }

    /// The first page boundary at or above this address.
    pub const fn page_ceil(self) -> Self {
        Self(self.0.saturating_add(PAGE_SIZE - 1)).page_floor()
    }

    /// How many bytes lie from here to the end of this page.
    pub const fn rest_of_page(self) -> u64 {
        PAGE_SIZE - self.0 % PAGE_SIZE
    }

    /// This address moved by a signed distance.
    pub const fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub<u64> for Address {
    type Output = Self;

    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl Sub for Address {
    type Output = u64;

    fn sub(self, lower: Self) -> u64 {
        self.0.wrapping_sub(lower.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A half-open range of addresses.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AddressRange {
    /// The first address in the range.
    pub start: Address,
    /// The first address past it.
    pub end: Address,
}

impl AddressRange {
    /// All of memory.
    pub const ALL: Self = Self::new(Address::NULL, Address(u64::MAX));

    /// The range from `start` up to `end`.
    pub const fn new(start: Address, end: Address) -> Self {
        Self { start, end }
    }

    /// The `len` bytes from `start`, cut off at the top of the address space.
    pub const fn sized(start: Address, len: u64) -> Self {
        Self::new(start, Address(start.0.saturating_add(len)))
    }

    /// The number of bytes.
    pub const fn len(self) -> u64 {
        self.end.0.saturating_sub(self.start.0)
    }

    /// Whether the range holds no byte.
    pub const fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether `address` lies in the range.
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    /// Whether all of `other` lies in the range.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The bytes that both ranges hold, if any.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let shared = Self::new(self.start.max(other.start), self.end.min(other.end));
        (!shared.is_empty()).then_some(shared)
    }

    /// Whether the ranges share a byte.
    pub fn overlaps(self, other: Self) -> bool {
        self.intersect(other).is_some()
    }

    /// Adds it to a list, as a part of the last range if it begins where that ends.
    pub fn append_to(self, ranges: &mut Vec<Self>) {
        match ranges.last_mut() {
            Some(last) if last.end == self.start => last.end = self.end,
            _ => ranges.push(self),
        }
    }

    /// Cuts it into pieces of `len` bytes, of which the last may be shorter.
    pub fn pieces(self, len: u64) -> impl Iterator<Item = Self> {
        let starts = (self.start.0..self.end.0).step_by(len as usize);
        starts.filter_map(move |start| Self::sized(Address(start), len).intersect(self))
    }

    /// The whole pages that the range touches.
    pub const fn pages(self) -> Self {
        Self::new(self.start.page_floor(), self.end.page_ceil())
    }
}

impl fmt::Debug for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}
