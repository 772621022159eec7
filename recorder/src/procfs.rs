//! What `/proc` says about a traced thread.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use reprise_abi::{Address, AddressRange, PAGE_SIZE, Pid, Protection, SignalSet};
use reprise_machine::Doing;

use crate::Result;
use crate::access::Access;

/// A path into a thread's folder, which we may follow for as long as this value lives.
pub struct Link {
    path: PathBuf,
    _access: Option<Access>,
}

impl Link {
    /// The path that goes on from this one.
    pub fn and(mut self, rest: &Path) -> Self {
        self.path.push(rest);
        self
    }
}

impl Deref for Link {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for Link {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub fn path(tid: Pid, name: &str) -> Link {
    Link {
        path: format!("/proc/{tid}/{name}").into(),
        _access: Access::to(tid),
    }
}

/// A link to the file behind a descriptor.
pub fn descriptor(tid: Pid, descriptor: i32) -> Link {
    path(tid, &format!("fd/{descriptor}"))
}

/// What a file holds. The names in it need not be UTF-8.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into())
}

/// The rest of the first line that starts with `label`.
pub fn value<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))
}

/// The number after `label` in one of a thread's files.
pub fn number(tid: Pid, file: &str, label: &str, radix: u32) -> Option<u64> {
    let text = text(path(tid, file))?;
    u64::from_str_radix(value(&text, label)?.split_whitespace().next()?, radix).ok()
}

/// One of the sets of signals in `status`.
pub fn signals(tid: Pid, label: &str) -> SignalSet {
    SignalSet(number(tid, "status", label, 16).unwrap_or(0))
}

/// The signals that the kernel keeps for a thread or for its process.
pub fn pending(tid: Pid) -> SignalSet {
    signals(tid, "SigPnd:").union(signals(tid, "ShdPnd:"))
}

/// A thread's `stat`. A hunt reads it after most calls, and opening it costs more than that.
pub struct Stat(Option<fs::File>);

impl Stat {
    pub fn of(tid: Pid) -> Self {
        Self(fs::File::open(path(tid, &format!("task/{tid}/stat"))).ok())
    }

    /// Whether the thread waits in the kernel, and nothing has woken it.
    pub fn is_asleep(&self) -> bool {
        let mut start = [0; 64];
        let len = self
            .0
            .as_ref()
            .and_then(|it| it.read_at(&mut start, 0).ok());
        let name_end = memchr::memrchr(b')', &start[..len.unwrap_or(0)]);
        name_end.is_some_and(|end| matches!(start.get(end + 2), Some(b'S' | b'D')))
    }
}

/// The text of a descriptor's `fdinfo`.
pub fn details(tid: Pid, descriptor: i32) -> Option<String> {
    text(path(tid, &format!("fdinfo/{descriptor}")))
}

/// How far into its file a descriptor is.
pub fn position(tid: Pid, descriptor: i32) -> Option<u64> {
    number(tid, &format!("fdinfo/{descriptor}"), "pos:", 10)
}

/// The flags that a descriptor was opened with.
pub fn status_flags(tid: Pid, descriptor: i32) -> Option<i32> {
    number(tid, &format!("fdinfo/{descriptor}"), "flags:", 8).map(|it| it as i32)
}

/// Opens a file to be read, with more flags.
pub fn open(path: &Path, flags: i32) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    options.read(true).custom_flags(flags).open(path)
}

/// The top byte of an entry in `pagemap`.
#[derive(Clone, Copy)]
pub struct Page(u8);

impl Page {
    /// The entries of a range.
    pub fn all(pagemap: &fs::File, range: AddressRange) -> io::Result<Vec<Self>> {
        let mut entries = vec![0; (range.len() / PAGE_SIZE * 8) as usize];
        pagemap.read_exact_at(&mut entries, range.start.0 / PAGE_SIZE * 8)?;
        Ok(entries.chunks(8).map(|entry| Self(entry[7])).collect())
    }

    /// Whether it is present or swapped.
    pub fn is_mapped(self) -> bool {
        self.0 >> 6 != 0
    }

    /// Whether the process has its own copy of it, in a private mapping.
    pub fn is_copy(self) -> bool {
        const OF_FILE: u8 = 1 << 5;
        self.is_mapped() && self.0 & OF_FILE == 0
    }
}

/// For each page of a private mapping, whether the process has its own copy.
pub fn copied_pages(tid: Pid, range: AddressRange) -> Result<Vec<bool>> {
    let pages = fs::File::open(path(tid, "pagemap")).and_then(|it| Page::all(&it, range));
    let pages = pages.doing("read a process's page table in /proc")?;
    Ok(pages.into_iter().map(Page::is_copy).collect())
}

pub fn arguments(pid: Pid) -> Vec<OsString> {
    let all = fs::read(path(pid, "cmdline")).unwrap_or_default();
    let all = all.strip_suffix(&[0]).unwrap_or(&all);
    let each = all.split(|&byte| byte == 0).map(OsStr::from_bytes);
    each.map(OsString::from).collect()
}

/// A line of `maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: AddressRange,
    pub protection: Protection,
    pub is_shared: bool,
    pub offset: u64,
    pub device: u64,
    /// Zero unless a file is mapped.
    pub inode: u64,
    /// The file's path, or a word in brackets, or nothing.
    pub name: PathBuf,
}

impl Mapping {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let (letters, offset) = (next()?, hex(next()?)?);
        let (major, minor) = next()?.split_once(':')?;
        let right = |(letter, bit)| if letter == b'-' { 0 } else { bit };
        Some(Self {
            range: AddressRange::new(Address(hex(start)?), Address(hex(end)?)),
            protection: Protection::from_bits(letters.bytes().zip([1, 2, 4]).map(right).sum()),
            is_shared: letters.ends_with('s'),
            offset,
            device: libc::makedev(hex(major)? as u32, hex(minor)? as u32),
            inode: next()?.parse().ok()?,
            name: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii()).into(),
        })
    }
}

pub fn mappings(tid: Pid) -> Result<Vec<Mapping>> {
    let text = fs::read(path(tid, "maps")).doing("read a process's mappings in /proc")?;
    let lines = text.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(Mapping::parse).collect())
}

/// The mappings that a fork fills with zeros.
pub fn wiped_on_fork(tid: Pid) -> Result<Vec<AddressRange>> {
    let text = fs::read(path(tid, "smaps")).doing("read a process's mappings in /proc")?;
    let (mut wiped, mut current) = (Vec::new(), None);
    for line in text.split(|&byte| byte == b'\n') {
        match line.strip_prefix(b"VmFlags:") {
            Some(flags) if flags.windows(3).any(|flag| flag == b" wf") => wiped.extend(current),
            _ => current = Mapping::parse(line).map(|it| it.range).or(current),
        }
    }
    Ok(wiped)
}
