//! What the kernel and the dynamic loader say of a process: its auxiliary vector and its libraries.
//!
//! The loader knows a library by the path that it opened, often a link, and the trace by the file
//! itself. The mappings say which is which.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::{LittleEndian, elf, pod};
use reprise_abi::{Address, Memory, Pid, StreamId, Unreadable};
use reprise_replayer::Replay;
use reprise_trace::{Backing, FileId};

use crate::{Error, Result, Session};

/// The program may have damaged the loader's tables, so no walk is endless.
const MOST_ENTRIES: u64 = 4096;
const LONGEST_PATH: usize = libc::PATH_MAX as usize;
const DT_DEBUG: u64 = 21;

type Header = elf::ProgramHeader64<LittleEndian>;

/// A process's program, auxiliary vector and dynamic loader, as `exec` left them.
pub struct Loader {
    /// The process's number in the trace.
    pub stream: StreamId,
    /// The kernel's number for it.
    pub pid: Pid,
    /// Its executable.
    pub program: PathBuf,
    auxv: Vec<[u64; 2]>,
    /// The program's dynamic section.
    dynamic: Option<Address>,
    /// The loader itself, under the name that the program gives it.
    pub(super) interpreter: Option<(PathBuf, FileId)>,
}

/// An entry in the dynamic loader's list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Library {
    /// A path that [`Loader::read`] knows.
    pub path: PathBuf,
    /// The loader's `r_debug`, whose list it is in.
    pub namespace: Address,
    /// Where the entry lies.
    pub link_map: Address,
    /// What is added to the addresses in the file.
    pub bias: u64,
    /// Its dynamic section.
    pub dynamic: Address,
}

impl Loader {
    /// Looks at the present process as the kernel started it, or the one that it was forked from.
    pub fn of(session: &Session) -> Result<Self> {
        let trace = session.trace();
        let process = trace.stream(session.process.stream()).ok_or(Error::Empty)?;
        let start = Replay::open(trace.clone(), trace.root_of(process.id))?;
        let mut loader = Self {
            stream: process.id,
            pid: process.pid,
            program: trace.file(process.program)?.path.clone(),
            auxv: read_auxv(start.memory(), start.registers().sp())?,
            dynamic: None,
            interpreter: None,
        };
        loader.read_segments(&start)?;
        Ok(loader)
    }

    fn read_segments(&mut self, start: &Replay) -> Result<(), Unreadable> {
        let value = |key| {
            self.auxv
                .iter()
                .find(|it| it[0] == key)
                .map_or(0, |it| it[1])
        };
        let (headers, base) = (Address(value(libc::AT_PHDR)), Address(value(libc::AT_BASE)));
        let (memory, mut bias) = (start.memory(), 0);
        let len = value(libc::AT_PHNUM).min(MOST_ENTRIES) * size_of::<Header>() as u64;
        let bytes = memory.read_vec(headers, len)?;
        for header in pod::slice_from_all_bytes::<Header>(&bytes).unwrap_or_default() {
            let linked = Address(header.p_vaddr.get(LittleEndian));
            match header.p_type.get(LittleEndian) {
                // It comes before the others.
                elf::PT_PHDR => bias = headers - linked,
                elf::PT_DYNAMIC => self.dynamic = Some(linked + bias),
                elf::PT_INTERP => {
                    let name = memory.read_c_string(linked + bias, LONGEST_PATH)?;
                    let path = PathBuf::from(OsStr::from_bytes(&name));
                    self.interpreter = file_at(start, base).map(|file| (path, file));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The auxiliary vector, as `/proc/PID/auxv` has it.
    pub fn auxv(&self) -> Vec<u8> {
        let words = self.auxv.iter().flatten();
        words.flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The libraries that are loaded now. There are none until the loader has begun its list.
    pub fn libraries(&self, session: &Session) -> Vec<Library> {
        let (replay, mut libraries) = (&session.process.replay, Vec::new());
        let word = |base: Address, index: u64| replay.memory().read_u64(base + 8 * index).ok();
        let namespace = self.debug_table(replay.memory());
        let describe = |link_map| {
            let dynamic = Address(word(link_map, 2)?);
            let file = file_at(replay, dynamic).filter(|_| Some(dynamic) != self.dynamic)?;
            let path = match &self.interpreter {
                Some((name, own)) if *own == file => name.clone(),
                _ => session.trace().file(file).ok()?.path.clone(),
            };
            Some(Library {
                path,
                namespace: namespace?,
                link_map,
                bias: word(link_map, 0)?,
                dynamic,
            })
        };
        let mut next = namespace.and_then(|it| word(it, 1));
        for _ in 0..MOST_ENTRIES {
            let Some(link_map) = next.map(Address).filter(|it| !it.is_null()) else {
                break;
            };
            libraries.extend(describe(link_map));
            next = word(link_map, 3);
        }
        libraries
    }

    /// The loader's `r_debug`.
    fn debug_table(&self, memory: &dyn Memory) -> Option<Address> {
        let dynamic = self.dynamic?;
        let entry = |index: u64| read_pair(memory, dynamic + 16 * index).ok();
        let mut entries = ((0..MOST_ENTRIES).map_while(entry)).take_while(|[tag, _]| *tag != 0);
        entries.find_map(|[tag, value]| (tag == DT_DEBUG).then_some(Address(value)))
    }
}

fn file_at(replay: &Replay, address: Address) -> Option<FileId> {
    let mut regions = replay.regions();
    match regions.find(|it| it.range.contains(address))?.backing {
        Backing::File(file, _) => Some(file),
        _ => None,
    }
}

fn read_pair(memory: &dyn Memory, at: Address) -> Result<[u64; 2], Unreadable> {
    Ok([memory.read_u64(at)?, memory.read_u64(at + 8)?])
}

/// A new stack holds a count, the arguments, the environment and then the auxiliary vector.
fn read_auxv(memory: &dyn Memory, stack: Address) -> Result<Vec<[u64; 2]>, Unreadable> {
    let mut at = stack + memory.read_u64(stack)?.wrapping_add(2).wrapping_mul(8);
    while memory.read_u64(at)? != 0 {
        at = at + 8;
    }
    let mut auxv: Vec<[u64; 2]> = Vec::new();
    while auxv.last().is_none_or(|[key, _]| *key != libc::AT_NULL) {
        auxv.push(read_pair(memory, at + 8 + 16 * auxv.len() as u64)?);
    }
    Ok(auxv)
}
