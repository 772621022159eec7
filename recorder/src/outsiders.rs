//! What processes outside the recording do to the files and the memory that it has mapped.
//!
//! A change that comes while every thread sleeps is recorded. One that comes while a thread runs has
//! no moment, and we cannot tell that there was none. So any sign of such a writer leaves a warning,
//! and so does a writer that could leave no sign.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use reprise_abi::syscall::{Call, Sysno, sent_descriptors};
use reprise_abi::{AddressRange, Memory, Pid, StreamId, ThreadId};
use reprise_trace::Summary;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::inode::Inode;
use crate::model::mapped::{MappedFile, Stamp};
use crate::model::objects::{Object, WHOLE};
use crate::model::outsiders::baseline::Baseline;
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// How often to look for signs.
const INTERVAL: Duration = Duration::from_millis(10);
/// To close an inotify instance can take 15 ms. So libraries, and any file in a hunt, go by their
/// stamps until the run has lasted this long.
const SHORT_RUN: Duration = Duration::from_millis(300);
/// How many mapped bytes are copied as soon as every thread sleeps, and how many after an interval.
const COPIED: [u64; 2] = [64 << 10, MOST_COPIED];
pub const MOST_COPIED: u64 = 8 << 20;

impl Recorder<'_> {
    /// Starts to watch a file that is being mapped at these offsets. `link` leads to it.
    pub fn track_file(
        &mut self,
        inode: Inode,
        mut file: MappedFile,
        link: &Path,
        part: Range<u64>,
    ) {
        self.check_outsiders(Some(inode), false);
        if self.kernel.files.mapped.by_inode.len() > 2 * self.outsiders.files_kept.max(128) {
            self.drop_unmapped_files();
            self.outsiders.files_kept = self.kernel.files.mapped.by_inode.len();
        }
        let is_eager = file.is_data && !self.kernel.clock.is_steered;
        let outsiders = &mut self.outsiders;
        outsiders.has_data |= file.is_data;
        outsiders.baselines.remove(&inode);
        // The number of a file that is gone may be this one's now.
        if let Some(known) = self.kernel.files.mapped.by_inode.get(&inode) {
            if outsiders.watches.has(inode) || !is_eager && known.path == file.path {
                return;
            }
            file.stamp = known.stamp.and(file.stamp);
        }
        if is_eager && inode.segment().is_none() {
            outsiders.watches.add(inode, link, true);
            let baseline = Baseline::of(link, part);
            outsiders.baselines.extend(baseline.map(|it| (inode, it)));
        }
        if file.is_data {
            outsiders.mappers.follow(inode, &file.path);
        }
        self.kernel.files.mapped.by_inode.insert(inode, file);
        self.reconfigure_buffers();
    }

    /// Remembers the files that a call has handed to an outside process, which can then store to them.
    pub fn follow_sent_files(&mut self, id: ThreadId, call: &Call, result: i64) -> Result<()> {
        let (thread, stream) = self.tree.both(id);
        let (tid, mut files) = (thread.tid(), Vec::new());
        for descriptor in sent_descriptors(call, result, &stream.machine) {
            let mode = procfs::status_flags(tid, descriptor).map(|it| it & libc::O_ACCMODE);
            let file = self.describe(id, descriptor);
            files.extend(file.filter(|it| it.is_regular && mode == Some(libc::O_RDWR)));
        }
        if !files.is_empty() {
            let peer = self.peer(id, call.args[0])?;
            let mappers = &mut self.outsiders.mappers;
            if peer.is_none_or(|pid| !mappers.insiders.contains(&pid)) {
                mappers.sent.extend(files.iter().map(|it| it.inode));
            }
        }
        Ok(())
    }

    /// The process at the other end of a thread's Unix socket.
    fn peer(&mut self, id: ThreadId, socket: u64) -> Result<Option<Pid>> {
        const LEN: u64 = size_of::<libc::ucred>() as u64;
        let room = self.temporary_scratch(id, LEN + 8)?;
        let (thread, stream) = self.tree.both(id);
        let (memory, len_at) = (stream.machine.memory(), room.start + LEN);
        memory.write(len_at, &LEN.to_le_bytes())?;
        let [level, name] = [libc::SOL_SOCKET, libc::SO_PEERCRED].map(|it| it as u64);
        let arguments = [socket, level, name, room.start.0, len_at.0];
        let call = Call::new(Sysno::getsockopt, arguments);
        let is_known = thread.tracee.call(call)? == 0;
        let pid = memory.read_u32(room.start).ok().filter(|_| is_known);
        Ok(pid.map(|it| Pid(it as i32)))
    }

    /// Remembers that the program's stores can reach a file.
    pub fn expect_stores(&mut self, inode: Inode) {
        self.kernel.files.mapped.note_change(inode);
        self.outsiders.baselines.remove(&inode);
        if let Some(file) = self.kernel.files.mapped.by_inode.get_mut(&inode) {
            file.stamp = None;
            if file.is_remote {
                self.log.warn(format!(
                    "the program maps {} for writing, and its file system does not tell whether \
                     another machine writes to it too; {}",
                    file.path.display(),
                    Summary::DOUBT
                ));
            }
        }
    }

    /// Forgets the files that no process maps any more, so that a write to one needs no stop.
    pub fn drop_unmapped_files(&mut self) {
        let shown: FxHashSet<_> = self.views().map(|(_, _, object, _)| object).collect();
        (self.kernel.objects.sparse_files).retain(|object, _| shown.contains(object));
        let (outsiders, files) = (&mut self.outsiders, &mut self.kernel.files.mapped.by_inode);
        let before = files.len();
        files.retain(|&inode, _| {
            let is_mapped = shown.contains(&Object::File(inode));
            if !is_mapped {
                outsiders.watches.remove(inode);
                outsiders.mappers.forget(inode);
                outsiders.baselines.remove(&inode);
            }
            is_mapped
        });
        if files.len() < before {
            self.reconfigure_buffers();
        }
    }

    /// Comes before a call of the program's that opens or changes a mapped file.
    pub fn begin_own_change(&mut self, inode: Inode, writes: bool) {
        self.check_outsiders(Some(inode), false);
        if writes {
            self.kernel.files.mapped.note_change(inode);
            self.outsiders.baselines.remove(&inode);
        }
        self.outsiders.own_target = Some(inode);
    }

    /// Comes after any call, so that the signs which it has left are not taken for an outsider's.
    pub fn end_own_change(&mut self) {
        let Some(inode) = self.outsiders.own_target.take() else {
            return;
        };
        let written = self.outsiders.watches.written(Some(inode));
        self.warn_of_writers(written);
        if let Some(file) = self.kernel.files.mapped.by_inode.get_mut(&inode)
            && file.stamp.is_some()
            && (file.is_silent() || !self.outsiders.watches.has(inode))
        {
            file.stamp = file.metadata(inode).as_ref().map(Stamp::of);
        }
    }

    /// Looks for signs before a range is unmapped. What comes later does not concern it.
    pub fn check_range(&mut self, id: StreamId, range: AddressRange) {
        let regions = self.tree.streams[id].machine.space().within(range);
        let shown = regions.filter_map(|region| self.shown_by(&region));
        for (object, _) in shown.collect::<Vec<_>>() {
            if let Object::File(inode) = object {
                self.check_outsiders(Some(inode), true);
            }
        }
    }

    /// Looks for signs before a process ends.
    pub fn check_files(&mut self) {
        self.check_outsiders(None, true);
    }

    /// Looks for signs of a change to one file, or else to any.
    fn check_outsiders(&mut self, only: Option<Inode>, is_last: bool) {
        self.end_own_change();
        let (files, outsiders) = (&mut self.kernel.files.mapped.by_inode, &mut self.outsiders);
        let chosen = match only {
            Some(inode) if !files.contains_key(&inode) => return,
            Some(inode) => vec![inode],
            None => files.keys().copied().collect(),
        };
        let mut written = outsiders.watches.written(None);
        let is_long = self.rounds.started.elapsed() > SHORT_RUN;
        for inode in chosen {
            let file = files.get_mut(&inode).expect("it has just been found");
            let is_watched = outsiders.watches.has(inode);
            if (!is_watched || file.is_silent())
                && let Some(found) = file.metadata(inode)
            {
                if is_long && !is_watched {
                    outsiders.watches.add(inode, &file.path, file.is_data);
                }
                let stamp = Stamp::of(&found);
                if file.stamp.is_some_and(|before| before != stamp) {
                    file.stamp = Some(stamp);
                    written.push(inode);
                }
            }
        }
        outsiders.mappers.expects_newcomer |= outsiders.watches.take_new_open();
        let mapped = outsiders.mappers.active(is_last);
        for inode in &mapped {
            outsiders.baselines.remove(inode);
        }
        written.extend(mapped);
        self.warn_of_writers(written);
    }

    fn warn_of_writers(&mut self, written: Vec<Inode>) {
        for inode in written {
            if !self.kernel.files.mapped.by_inode.contains_key(&inode) {
                continue;
            }
            self.kernel.files.mapped.note_change(inode);
            let file = &self.kernel.files.mapped.by_inode[&inode];
            let baseline = self.outsiders.baselines.get_mut(&inode);
            if baseline.is_some_and(|baseline| baseline.has_changed_elsewhere(&file.path))
                || !(self.views()).any(|(_, _, object, _)| object == Object::File(inode))
            {
                continue;
            }
            let name = match inode.segment() {
                Some(id) => format!("the shared memory segment {id}"),
                None => file.path.display().to_string(),
            };
            self.log.warn(format!(
                "a process outside the recording wrote to {name}, or could have, \
                 while the program had it mapped; {}",
                Summary::DOUBT
            ));
        }
    }

    /// Looks for outside writers, if that is due.
    pub fn watch_outsiders(&mut self, now: Instant) {
        let outsiders = &mut self.outsiders;
        let is_asleep =
            outsiders.has_data && self.queue.ready.is_empty() && !self.kernel.clock.is_steered;
        let before = outsiders.asleep_since.take();
        outsiders.asleep_since = is_asleep.then(|| before.unwrap_or(now));
        let is_due = now - outsiders.checked_at.unwrap_or(self.rounds.started) >= INTERVAL;
        if is_due {
            outsiders.checked_at = Some(now);
        }
        if let Some(since) = outsiders.asleep_since
            && (before.is_none() || is_due)
        {
            self.snapshot_data(COPIED[usize::from(now - since >= INTERVAL)]);
        }
        if is_due {
            self.check_outsiders(None, false);
            // Our handle keeps a memfd's memory in use.
            if !self.kernel.objects.sparse_files.is_empty()
                || (self.kernel.files.mapped.by_inode.values()).any(|file| file.handle.is_some())
            {
                self.drop_unmapped_files();
            }
        }
    }

    /// Copies the views of data files and segments, for as many as fit in `room` bytes.
    fn snapshot_data(&mut self, mut room: u64) {
        let mut sizes = FxHashMap::<Object, u64>::default();
        for (_, region, object, _) in self.views() {
            if let Object::File(inode) = object
                && (self.kernel.files.mapped.by_inode.get(&inode)).is_some_and(|file| file.is_data)
            {
                *sizes.entry(object).or_default() += region.range.len();
            }
        }
        sizes.retain(|_, size| room.checked_sub(*size).map(|left| room = left).is_some());
        if !sizes.is_empty() {
            self.snapshot(None, WHOLE, |object| sizes.contains_key(&object));
        }
    }
}
