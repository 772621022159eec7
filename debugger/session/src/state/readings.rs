//! The bytes that a process read from files, sockets and stdin.

use reprise_abi::Moment;
use reprise_abi::syscall::{self, Sysno};
use rustc_hash::FxHashMap;

use super::own_channels::OwnChannels;
use crate::descriptors::{Completed, Descriptors};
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
    /// What the present process read after one moment and up to another, in the order of opening.
    /// What it has sent to itself is left out.
    pub fn readings(&mut self, after: Moment, until: Moment) -> Result<Vec<Reading>> {
        let (mut readings, mut total) = (FxHashMap::<_, Reading>::default(), 0);
        let mut own = OwnChannels::new(self.trace().streams().len() == 1);
        let visit = |descriptors: &Descriptors, done: &Completed<'_>| {
            own.follow(descriptors, done);
            let data = syscall::received(&done.call, done.result, done.memory);
            let description = descriptors.get(done.thread, done.call.int(0));
            if let Some((data, description)) = data.zip(description).filter(|_| done.moment > after)
            {
                let (opened, number) = description.channels[0];
                // stdin comes first.
                let reading = readings
                    .entry((opened.wrapping_add(1), number))
                    .or_default();
                reading.source = description.name.to_string();
                reading.calls.push((reading.bytes.len(), done.moment));
                // `recvmsg` writes a header and an address too.
                let bytes = done.written(|at| data.iter().any(|range| range.contains(at)));
                reading.bytes.extend(bytes.take(done.result as usize));
                total += done.result as usize;
            }
            total < limits::INPUT_BYTES
        };
        self.attempt(|session| {
            (session.process).follow_descriptors(
                &mut Descriptors::default(),
                until,
                |it| matches!(it, Sysno::bind | Sysno::getsockname | Sysno::connect),
                visit,
            )
        })?;
        if total >= limits::INPUT_BYTES {
            let size = reprise_words::size(total as u64);
            let text = format!("only the first {size} that a run read are compared");
            self.process.add_caveat(CaveatKind::Limit, text);
        }
        readings.retain(|&(opened, _), _| !own.has(opened.wrapping_sub(1)));
        let mut readings = Vec::from_iter(readings);
        readings.sort_by_key(|(opened, _)| *opened);
        Ok(readings.into_iter().map(|(_, it)| it).collect())
    }
}
