//! A what-if's calls that change its address space.

use libc::{EINVAL, ENOMEM, MAP_ANONYMOUS, MAP_FIXED};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Protection};
use reprise_trace::{Backing, Effect, Event, Kind};

use super::imitate::{Answer, failure};
use crate::Replay;

/// Where new mappings go: far from where the kernel has put any.
const ARENA: AddressRange = AddressRange::new(Address(0x2000 << 32), Address(0x4000 << 32));

impl Replay {
    pub(super) fn free_range(&self, len: u64) -> Option<AddressRange> {
        let last = self.machine.space().within(ARENA).last();
        let range =
            AddressRange::sized(last.map_or(ARENA.start, |last| last.range.end), len).pages();
        (ARENA.covers(range) && self.is_free(range)).then_some(range)
    }

    fn is_free(&self, range: AddressRange) -> bool {
        self.program_range(range).is_ok() && self.machine.space().within(range).next().is_none()
    }

    pub(super) fn imitate_mapping(&self, call: Call, recorded: Option<&Event>) -> Option<Answer> {
        let [start, len, third, ..] = call.args;
        let range = AddressRange::sized(Address(start), len).pages();
        let each = |effect: &dyn Fn(AddressRange) -> Effect| {
            let mapped = self.machine.space().within(range);
            (0, mapped.map(|region| effect(region.range)).collect())
        };
        let recorded = recorded.and_then(|event| match event.kind {
            Kind::Syscall { result, .. } => Some((result, &event.effects[..])),
            _ => None,
        });
        Some(match call.sysno()? {
            Sysno::mmap => return self.imitate_mmap(call, recorded),
            Sysno::brk => self.imitate_brk(Address(start), recorded),
            _ if range.start.0 != start => failure(EINVAL),
            Sysno::munmap => each(&Effect::Unmap),
            Sysno::mprotect => each(&|range| Effect::Protect(range, Protection::from_bits(third))),
            Sysno::madvise if matches!(third as i32, libc::MADV_DONTNEED | libc::MADV_FREE) => {
                each(&Effect::Discard)
            }
            Sysno::madvise if third < 100 => (0, Vec::new()),
            Sysno::madvise => failure(EINVAL),
            _ => match recorded {
                Some((result, effects @ [Effect::Remap(from, to)]))
                    if *from == range && self.fits(*from, *to, third) =>
                {
                    (result, effects.into())
                }
                // Allocators then copy.
                _ => failure(ENOMEM),
            },
        })
    }

    /// Whether a recorded `mremap` can be repeated for a mapping that is to have `len` bytes.
    fn fits(&self, from: AddressRange, to: AddressRange, len: u64) -> bool {
        let has_moved = from.start != to.start;
        let added = AddressRange::new(if has_moved { to.start } else { from.end }, to.end);
        AddressRange::sized(to.start, len).pages() == to
            && self.machine.space().allows(from, |_| true)
            && (added.is_empty() || self.is_free(added))
    }

    fn imitate_mmap(&self, call: Call, recorded: Option<(i64, &[Effect])>) -> Option<Answer> {
        let [hint, len, rights, flags, ..] = call.args;
        let (protection, flags) = (Protection::from_bits(rights), flags as i32);
        let fixed =
            (flags & MAP_FIXED != 0).then(|| AddressRange::sized(Address(hint), len).pages());
        if let Some((result, effects @ &[Effect::Map(range, recorded, backing), ..])) = recorded
            && (range, recorded) == (AddressRange::sized(range.start, len).pages(), protection)
            && matches!(backing, Backing::File(..)) != (flags & MAP_ANONYMOUS != 0)
            && fixed.map_or_else(|| self.is_free(range), |fixed| fixed == range)
        {
            return Some((result, effects.into()));
        }
        if flags & MAP_ANONYMOUS == 0 {
            return None;
        }
        let range = fixed.or_else(|| self.free_range(len));
        let Some(range) = range.filter(|&range| self.program_range(range).is_ok()) else {
            return Some(failure(ENOMEM));
        };
        let map = Effect::Map(range, protection, Backing::Anonymous);
        Some((range.start.0 as i64, vec![map]))
    }

    /// The heap is taken to be the mapping at or just below the new end.
    fn imitate_brk(&self, end: Address, recorded: Option<(i64, &[Effect])>) -> Answer {
        let (space, top) = (self.machine.space(), end.page_ceil());
        let heap = space.at(top - 1).or_else(|| space.below(top).next());
        let Some(heap) = heap.filter(|_| !end.is_null()).map(|heap| heap.range) else {
            return (recorded.map_or(0, |(result, _)| result), Vec::new());
        };
        let grown = AddressRange::new(heap.end, top);
        let effect = match AddressRange::new(top, heap.end) {
            cut if !cut.is_empty() => Some(Effect::Unmap(cut)),
            _ if grown.is_empty() => None,
            _ if self.is_free(grown) => Some(Effect::map_zeros(grown)),
            _ => return (heap.end.0 as i64, Vec::new()),
        };
        (end.0 as i64, effect.into_iter().collect())
    }
}
