//! A program's environment strings, and where they have been moved to.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE, StreamId, stand_in};
use reprise_trace::{Usage, Variable, VariableId};

use crate::procfs::Page;

/// The kernel's limit on one string of an `exec`.
const LONGEST: usize = 32 * PAGE_SIZE as usize;

/// A `NAME=value` string, where the kernel has put it.
pub struct Original {
    /// The pointer to it.
    pub slot: Address,
    pub address: Address,
    pub text: Vec<u8>,
    /// With the `=`.
    pub name_len: usize,
}

impl Original {
    /// All of them, from the stack of a new program. `None` if it has none.
    pub fn all(memory: &dyn Memory, sp: Address) -> Option<Vec<Self>> {
        // The count of arguments comes first, and a null after their pointers.
        let first = sp + 8 * (memory.read_u64(sp).ok()? + 2);
        let pointers = memory.read_pointers(first).ok()?;
        // The strings lie one after the other.
        let (&start, &last) = pointers.first().zip(pointers.last())?;
        let mut texts = memory.read_vec(start, last - start).ok()?;
        texts.extend(memory.read_c_string(last, LONGEST).ok()?);
        let strings = pointers.into_iter().zip(texts.split(|&byte| byte == 0));
        let original = |(index, (address, text)): (u64, (Address, &[u8]))| Self {
            slot: first + 8 * index,
            address,
            text: text.into(),
            name_len: memchr::memchr(b'=', text).map_or(0, |index| index + 1),
        };
        Some((0..).zip(strings).map(original).collect())
    }

    pub fn value(&self) -> &[u8] {
        &self.text[self.name_len..]
    }

    pub fn variable(&self) -> Variable {
        Variable {
            name: OsStr::from_bytes(&self.text[..self.name_len.saturating_sub(1)]).into(),
            value: OsStr::from_bytes(self.value()).into(),
        }
    }

    pub fn terminated(&self) -> Vec<u8> {
        [&self.text[..], &[0]].concat()
    }

    pub fn with_stand_in(&self) -> Vec<u8> {
        [&self.text[..self.name_len], &stand_in::of(self.value())].concat()
    }
}

/// A string that has been moved.
pub struct Moved {
    pub id: VariableId,
    pub original: Original,
    pub address: Address,
}

impl Moved {
    /// With its `=`.
    pub fn name(&self) -> AddressRange {
        AddressRange::sized(self.address, self.original.name_len as u64)
    }

    /// With its terminator.
    pub fn value(&self) -> AddressRange {
        AddressRange::sized(self.name().end, self.original.value().len() as u64 + 1)
    }
}

/// What a process's page table has of its [`Block`].
pub struct Pages {
    start: Address,
    all: Vec<Page>,
}

impl Pages {
    pub fn of(&self, range: AddressRange) -> impl Iterator<Item = Page> {
        let index = |page: AddressRange| ((page.start - self.start) / PAGE_SIZE) as usize;
        (range.pages().pieces(PAGE_SIZE)).map(move |it| self.all[index(it)])
    }

    /// Whether the value of a string has been read.
    pub fn has_value(&self, string: &Moved) -> bool {
        self.of(string.value()).any(Page::is_mapped)
    }
}

/// Where a program has its environment. Its forks have it there too.
pub struct Block {
    /// The stream that started the program.
    pub root: StreamId,
    pub range: AddressRange,
    pub strings: Vec<Moved>,
}

impl Block {
    /// `None` if the kernel does not say.
    pub fn pages(&self, pagemap: &File) -> Option<Pages> {
        let (start, all) = (self.range.start, Page::all(pagemap, self.range).ok()?);
        all[0].is_mapped().then_some(Pages { start, all })
    }

    /// A walk starts at the top of the list, and a lookup seldom wants both of the first two.
    fn is_walk(&self, read: &[&Moved]) -> bool {
        let has_top = |top: &[Moved]| top.iter().zip(read).all(|(a, b)| a.address == b.address);
        2 * read.len() > self.strings.len() || read.len() >= 2 && has_top(&self.strings[..2])
    }

    pub fn usage(&self, pagemap: &File) -> Usage {
        // A process that is gone has no entries, and was asked before it went.
        if pagemap.read_at(&mut [0; 8], 0).unwrap_or(0) == 0 {
            return Usage::Read(Vec::new());
        }
        let read =
            |pages: Pages| Vec::from_iter(self.strings.iter().filter(|it| pages.has_value(it)));
        match self.pages(pagemap).map(read) {
            Some(read) if !self.is_walk(&read) => {
                Usage::Read(read.iter().map(|string| string.id).collect())
            }
            _ => Usage::Walked(self.root),
        }
    }
}
