//! Which library is at an address, where several were loaded there one after another.

use reprise_abi::{Moment, StreamId};
use reprise_symbols::Program;
use reprise_trace::{Backing, Effect, Mapped, Trace};

use crate::events::each_event;
use crate::{Binaries, Result};

/// One arrangement of the libraries in an address space. There is another only when a library is
/// loaded where a different one was before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleEpoch(usize);

/// The module epochs of a stream. A library keeps its address until another takes that, so it can
/// be named before it is loaded.
pub struct ModuleEpochs {
    programs: Vec<Program>,
    /// The first module epoch lasts until the first of these.
    changes: Vec<(Moment, ModuleEpoch)>,
}

impl ModuleEpochs {
    pub fn of(binaries: &Binaries, stream: StreamId) -> Result<Self> {
        let all = binaries.trace().modules(stream);
        let mut latest_first = all.to_vec();
        let (mut layouts, mut changes) = (vec![layout(&latest_first, all)], Vec::new());
        for (moment, loaded) in contested_loads(binaries.trace(), stream)? {
            latest_first.retain(|other| *other != loaded);
            latest_first.insert(0, loaded);
            let layout = layout(&latest_first, all);
            let known = layouts.iter().position(|other| *other == layout);
            changes.push((moment, ModuleEpoch(known.unwrap_or(layouts.len()))));
            layouts.extend(known.is_none().then_some(layout));
        }
        let programs = layouts.iter().map(|it| binaries.link(stream, it));
        Ok(Self {
            programs: programs.collect::<Result<_>>()?,
            changes,
        })
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (ModuleEpoch, &Program)> {
        (self.programs.iter().enumerate()).map(|(index, program)| (ModuleEpoch(index), program))
    }

    pub fn program(&self, epoch: ModuleEpoch) -> &Program {
        &self.programs[epoch.0]
    }

    pub fn at(&self, moment: Moment) -> ModuleEpoch {
        let past = &self.changes[..self.changes.partition_point(|&(at, _)| at <= moment)];
        past.last().map_or(ModuleEpoch(0), |&(_, epoch)| epoch)
    }

    /// When the module epoch of `moment` may end.
    pub fn next_change(&self, moment: Moment) -> Option<Moment> {
        let next = self.changes.partition_point(|&(at, _)| at <= moment);
        Some(self.changes.get(next)?.0)
    }
}

fn clash(a: &Mapped, b: &Mapped) -> bool {
    let image = |it: &Mapped| (it.file, it.range.start - it.offset);
    a.range.overlaps(b.range) && image(a) != image(b)
}

/// Those of `all` that no later one has displaced.
fn layout(latest_first: &[Mapped], all: &[Mapped]) -> Vec<Mapped> {
    let mut kept = Vec::new();
    for mapped in latest_first {
        if !kept.iter().any(|later| clash(later, mapped)) {
            kept.push(*mapped);
        }
    }
    all.iter().copied().filter(|it| kept.contains(it)).collect()
}

/// The loads of modules that clash with another, in the stream and before it was forked.
fn contested_loads(trace: &Trace, stream: StreamId) -> Result<Vec<(Moment, Mapped)>> {
    let all = trace.modules(stream);
    let is_contested = |mapped: &&Mapped| all.iter().any(|other| clash(mapped, other));
    let contested: Vec<_> = all.iter().filter(is_contested).collect();
    let ancestors = trace.forks_before(stream).map(|at| (at.stream, Some(at)));
    let lineage = [(stream, None)].into_iter().chain(ancestors);
    let mut loads = Vec::new();
    for (stream, fork) in lineage.take_while(|_| !contested.is_empty()) {
        each_event(trace, stream, |event| {
            let moment = event.moment(stream);
            for effect in &event.effects {
                if let Effect::Map(range, _, Backing::File(file, offset)) = *effect
                    && let mapped = (Mapped {
                        file,
                        range,
                        offset,
                    })
                    && contested.contains(&&mapped)
                    && fork.is_none_or(|fork| moment < fork)
                {
                    loads.push((moment, mapped));
                }
            }
        })?;
    }
    // A parent's moments sort before its child's.
    loads.sort_by_key(|&(moment, _)| moment);
    Ok(loads)
}
