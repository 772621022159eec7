//! The bytes that a process read from files, sockets and stdin.

use reprise_abi::syscall::classes::{opens_pipe, opens_socket, receives_data};
use reprise_abi::syscall::{self, Call, PathEffect, Sysno};
use reprise_abi::{Address, Memory, Moment};
use reprise_trace::{Effect, Event, Kind};
use rustc_hash::FxHashMap;

use crate::{CaveatKind, Result, Session, limits};

/// All that was read through one descriptor.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The path as the program gave it, `stdin`, `a pipe` or `a socket`.
    pub source: String,
    /// The bytes.
    pub bytes: Vec<u8>,
    /// Each call that read some: how many had been read before, and when it was.
    pub calls: Vec<(usize, Moment)>,
}

impl Session {
    /// What the present process read after one moment and up to another.
    pub fn readings(&mut self, after: Moment, until: Moment) -> Result<Vec<Reading>> {
        let trace = self.trace().clone();
        let from = |source| Reading {
            source,
            ..Reading::default()
        };
        self.attempt(|Self { process, .. }| {
            let mut readings = vec![from("stdin".into())];
            let mut descriptors = FxHashMap::from_iter([(0, 0)]);
            let (mut events, mut total) = (trace.events(after.stream)?, 0);
            process.jump(process.replay.first_moment())?;
            while let Some(event) = events.peek().filter(|_| total < limits::INPUT_BYTES) {
                let moment = event.moment(after.stream);
                if let Some((sysno, result)) = success(event).filter(|_| moment <= until) {
                    process.seek(moment)?;
                    let call = Call::from_registers(process.replay.registers());
                    if let Some((descriptor, source)) =
                        opened(&call, event, result, process.replay.memory())
                    {
                        descriptors.insert(descriptor, readings.len());
                        readings.push(from(source));
                    } else if sysno == Sysno::close {
                        descriptors.remove(&call.args[0]);
                    } else if let Some(&index) =
                        descriptors.get(&call.args[0]).filter(|_| moment > after)
                    {
                        let Reading { bytes, calls, .. } = &mut readings[index];
                        calls.push((bytes.len(), moment));
                        // `recvmsg` writes a header and an address too.
                        let data = syscall::received(&call, result, process.replay.memory());
                        let is_data = |at| data.iter().flatten().any(|range| range.contains(at));
                        bytes.extend(written(event, is_data).take(result as usize));
                        total += result as usize;
                    }
                }
                events.advance(&trace)?;
            }
            if events.peek().is_some() {
                let size = reprise_words::size(total as u64);
                let text = format!("only the first {size} that a run read are compared");
                process.add_caveat(CaveatKind::Limit, text);
            }
            readings.retain(|reading| !reading.calls.is_empty());
            Ok(readings)
        })
    }
}

/// The call and its result, if it is of interest and has succeeded.
fn success(event: &Event) -> Option<(Sysno, u64)> {
    let Kind::Syscall { number, result } = event.kind else {
        return None;
    };
    let sysno = Sysno::new(number as usize)?;
    let opens = opens_file(sysno) || opens_socket(sysno) || opens_pipe(sysno);
    (opens || receives_data(sysno) || sysno == Sysno::close)
        .then_some((sysno, result.try_into().ok()?))
}

fn opens_file(sysno: Sysno) -> bool {
    PathEffect::of(sysno) == Some(PathEffect::Open)
}

fn written(event: &Event, is_wanted: impl Fn(Address) -> bool) -> impl Iterator<Item = u8> {
    let writes = event.effects.iter().filter_map(move |effect| match effect {
        Effect::Write(address, bytes) if is_wanted(*address) => Some(bytes),
        _ => None,
    });
    writes.flatten().copied()
}

/// The descriptor that a call has made for reading, and what it stands for.
fn opened(call: &Call, event: &Event, result: u64, memory: &dyn Memory) -> Option<(u64, String)> {
    let sysno = call.sysno()?;
    if opens_file(sysno) {
        let path = memory.read_c_string(syscall::paths(call).next()?, libc::PATH_MAX as usize);
        Some((result, String::from_utf8_lossy(&path.ok()?).into()))
    } else if opens_pipe(sysno) {
        let ends: Vec<_> = written(event, |_| true).collect();
        let reader = u32::from_le_bytes(*ends.first_chunk()?);
        Some((reader.into(), "a pipe".into()))
    } else {
        opens_socket(sysno).then(|| (result, "a socket".into()))
    }
}
