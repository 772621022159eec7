//! What `/proc` says about a traced thread.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use reprise_abi::{Address, AddressRange, PAGE_SIZE, Pid, Protection};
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

/// The text after `name:` in a file of such lines.
fn field(tid: Pid, file: &str, name: &str) -> Option<String> {
    let text = fs::read(path(tid, file)).ok()?;
    let text = String::from_utf8_lossy(&text);
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

/// One of the sets of signals in `status`.
pub fn signals(tid: Pid, name: &str) -> u64 {
    let set = field(tid, "status", name).and_then(|set| u64::from_str_radix(&set, 16).ok());
    set.unwrap_or(0)
}

/// Whether a thread waits in the kernel, and nothing has woken it.
pub fn is_asleep(tid: Pid) -> bool {
    // A hunt asks after every call, and `status` is slower to write out.
    let mut start = [0; 64];
    let read = fs::File::open(path(tid, &format!("task/{tid}/stat")))
        .and_then(|mut it| it.read(&mut start));
    let name_end = start
        .iter()
        .rposition(|&byte| byte == b')')
        .filter(|_| read.is_ok());
    name_end.is_some_and(|end| matches!(start.get(end + 2), Some(b'S' | b'D')))
}

/// Whether a process has been sent `SIGKILL`.
pub fn is_dying(pid: Pid) -> bool {
    let pending = signals(pid, "SigPnd") | signals(pid, "ShdPnd");
    pending & 1 << (libc::SIGKILL - 1) != 0
}

/// How far into its file a descriptor is.
pub fn position(tid: Pid, descriptor: i32) -> Option<u64> {
    field(tid, &format!("fdinfo/{descriptor}"), "pos")?
        .parse()
        .ok()
}

/// The flags that a descriptor was opened with.
pub fn status_flags(tid: Pid, descriptor: i32) -> Option<i32> {
    i32::from_str_radix(&field(tid, &format!("fdinfo/{descriptor}"), "flags")?, 8).ok()
}

/// For each page of a private mapping, whether the process has its own copy.
pub fn copied_pages(tid: Pid, range: AddressRange) -> Result<Vec<bool>> {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    const OF_FILE: u64 = 1 << 61;
    let mut entries = vec![0; (range.len() / PAGE_SIZE * 8) as usize];
    fs::File::open(path(tid, "pagemap"))
        .and_then(|file| file.read_exact_at(&mut entries, range.start.0 / PAGE_SIZE * 8))
        .doing("read a process's page table in /proc")?;
    let entries = entries
        .as_chunks()
        .0
        .iter()
        .map(|&it| u64::from_le_bytes(it));
    let is_copy = |entry| entry & PRESENT_OR_SWAPPED != 0 && entry & OF_FILE == 0;
    Ok(entries.map(is_copy).collect())
}

pub fn arguments(pid: Pid) -> Vec<OsString> {
    let all = fs::read(path(pid, "cmdline")).unwrap_or_default();
    let each = all
        .strip_suffix(&[0])
        .unwrap_or(&all)
        .split(|&byte| byte == 0);
    each.map(|argument| OsStr::from_bytes(argument).into())
        .collect()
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
        let rights = letters.bytes().zip([1, 2, 4]);
        Some(Self {
            range: AddressRange::new(Address(hex(start)?), Address(hex(end)?)),
            protection: Protection::from_bits(
                rights
                    .filter(|&(letter, _)| letter != b'-')
                    .map(|(_, bit)| bit)
                    .sum(),
            ),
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
    Ok(text
        .split(|&byte| byte == b'\n')
        .filter_map(Mapping::parse)
        .collect())
}

/// The mappings that a fork fills with zeros.
pub fn wiped_on_fork(tid: Pid) -> Result<Vec<AddressRange>> {
    let text = fs::read(path(tid, "smaps")).doing("read a process's mappings in /proc")?;
    let (mut wiped, mut current) = (Vec::new(), None);
    for line in text.split(|&byte| byte == b'\n') {
        match line.strip_prefix(b"VmFlags:") {
            Some(flags) if flags.windows(3).any(|flag| flag == b" wf") => wiped.extend(current),
            _ => {
                current = Mapping::parse(line)
                    .map(|mapping| mapping.range)
                    .or(current)
            }
        }
    }
    Ok(wiped)
}
