//! Lets a load pass the same thread's store just before it, the one reordering that x86 allows
//! (Sewell et al., "x86-TSO", CACM 2010).
//!
//! The store is not put off; the load is taken to have come early. A thread that was preempted before
//! the store could have made both at that time, with the store left in its buffer until now. So the
//! load gets what the memory held then. No fence, lock or other shared access may lie between the two,
//! and each of those is a halt.

use reprise_abi::{Address, Memory, ThreadId};
use reprise_recorder::directed::{Halt, MemoryAccess, Mode};

use super::Scheduler;
use crate::description::StepDescription;
use crate::step::{Conditions, Object, SiteId, Step};
use crate::variation::VariationId;

/// How `mfence` begins, and a `lock or` of zero, which compilers use in its place. Unlike other locked
/// instructions, those are no switch points.
const FENCES: [&[u8]; 3] = [b"\x0f\xae\xf0", b"\xf0\x83", b"\xf0\x48\x83"];

/// A plain store.
#[derive(Clone, Copy)]
pub struct Store {
    site: SiteId,
    object: Object,
    /// How many writes had been made when its thread came to it.
    since: usize,
}

/// A write that has been made, with what it has replaced.
struct Write {
    object: Object,
    old: Vec<u8>,
}

#[derive(Default)]
pub struct StoreBuffer {
    /// With this, only the load at that site may pass a store.
    only: Option<SiteId>,
    writes: Vec<Write>,
    /// While a load gets an old value: its address, and the true one.
    hidden: Option<(Address, Vec<u8>)>,
}

impl StoreBuffer {
    pub fn under(conditions: &Conditions) -> Option<Self> {
        let deviation = conditions.deviation?;
        (deviation.variation == VariationId::StoreBuffer).then(|| Self {
            only: deviation.site,
            ..Self::default()
        })
    }
}

/// The offsets in some code at which a fence may begin.
fn fences(code: &[u8]) -> impl Iterator<Item = usize> {
    (0..code.len()).filter(move |&at| {
        matches!(code[at], 0x0f | 0xf0) && FENCES.iter().any(|it| code[at..].starts_with(it))
    })
}

impl Scheduler<'_, '_> {
    /// Whether an instruction has made a halt only since it is a fence, or follows a load.
    pub(super) fn is_only_watched(&mut self, pc: Address, access: Option<MemoryAccess>) -> bool {
        let known = &mut self.search_state.knowledge;
        let is_so = known.watched.contains(&pc)
            && access.is_none_or(|it| it.mode != Mode::Locked)
            && !known.racy.contains(&pc);
        known.watched_in_vain.extend(is_so.then_some(pc));
        is_so
    }

    /// Takes note of the access that has become a thread's next step, right after `store`.
    pub(super) fn follow_store(
        &mut self,
        id: ThreadId,
        access: Option<MemoryAccess>,
        store: Option<Store>,
    ) -> Option<()> {
        let since = self.store_buffer.as_ref().map_or(0, |it| it.writes.len());
        if self.store_buffer.is_some() {
            // The load must be a halt even if every other thread has ended by then.
            self.execution.keep_points(id);
        }
        let (mode, thread) = (access?.mode, self.thread(id));
        let (site, object) = (thread.next?.point.site, thread.next?.object?);
        thread.last_store = (mode == Mode::Write).then_some(Store {
            site,
            object,
            since,
        });
        thread.passed_store = store.filter(|it| mode == Mode::Read && it.object != object);
        let store = thread.passed_store?;
        let sites = &mut self.search_state.knowledge.sites;
        sites.get_mut(&store.site)?.precedes_load = true;
        Some(())
    }

    /// Prepares for a thread's next step.
    pub(super) fn buffer_stores(&mut self, id: ThreadId) -> Option<()> {
        let passed = self.thread(id).passed_store.take();
        self.store_buffer.as_ref()?;
        self.watch_fences(id);
        let step = self.thread(id).next?;
        let (object, (len, next)) = (step.object?, self.execution.next_access(id)?);
        let now = self.execution.memory(id).read_vec(object.1, len).ok()?;
        let (buffer, is_sampled) = (self.store_buffer.as_mut()?, self.history.is_sampled);
        if step.kind.writes() {
            buffer.writes.push(Write { object, old: now });
            return Some(());
        }
        // Where switch points are left out, a fence could be among them.
        let is_wanted = !is_sampled && buffer.only.is_none_or(|it| it == step.point.site);
        let mut later = buffer.writes[passed.filter(|_| is_wanted)?.since..].iter();
        let old = later.find(|it| it.object == object)?.old.clone();
        // A thread sees its own store at once, also where the load covers only a part of it.
        let store = passed?.object;
        let stored = buffer
            .writes
            .iter()
            .rfind(|it| it.object == store)?
            .old
            .len();
        let overlaps = store.1 < object.1 + len && object.1 < store.1 + stored as u64;
        if old.len() != now.len() || old == now || overlaps {
            return None;
        }
        buffer.hidden = Some((object.1, now));
        self.note_stale_load(id, &step);
        self.watch(&[next]);
        self.execution.write(id, object.1, old);
        Some(())
    }

    fn note_stale_load(&mut self, id: ThreadId, step: &Step) {
        let (code, deviated) = (self.code(id), &mut self.history.deviated);
        if deviated.iter().all(|it| it.point.site != step.point.site) {
            deviated.push(StepDescription {
                moment: Some(self.execution.moment(id).into()),
                ..StepDescription::new(&code, self.execution, id, step)
            });
        }
    }

    /// Puts the true value back, once a load has had the old one.
    pub(super) fn end_stale_load(&mut self, id: ThreadId, halt: Halt) {
        let hidden = self.store_buffer.as_mut().and_then(|it| it.hidden.take());
        if let Some((address, bytes)) = hidden.filter(|_| halt != Halt::Off) {
            self.execution.write(id, address, bytes);
        }
    }

    fn watch_fences(&mut self, id: ThreadId) {
        if self.code(id).has_watched_fences.replace(true) {
            return;
        }
        let mut found = Vec::new();
        for module in self.execution.modules(id) {
            let (_, bytes) = self.execution.binary(module.file).unwrap_or_default();
            let rest = bytes.get(module.offset as usize..).unwrap_or_default();
            let code = &rest[..rest.len().min(module.range.len() as usize)];
            found.extend(fences(code).map(|at| module.range.start + at as u64));
        }
        self.watch(&found);
    }

    fn watch(&mut self, points: &[Address]) {
        let watched = &mut self.search_state.knowledge.watched;
        let new = Vec::from_iter(points.iter().copied().filter(|&it| watched.insert(it)));
        self.execution.add_points(&new);
    }
}
