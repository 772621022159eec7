//! Leading a thread on to its next switch point, past the halts at which no switch could matter.

use std::rc::Rc;

use reprise_abi::syscall::Sysno;
use reprise_abi::{Address, ThreadId};
use reprise_debuginfo::Place;
use reprise_recorder::directed::{Halt, Mode, Touch};

use super::player::{Player, Update};
use super::{Conductor, Result};
use crate::code::Code;
use crate::knowledge::{Line, Site};
use crate::role::{self, Role};
use crate::step::{Kind, Object, SiteId, mix};

/// A survey ends after this much [work](crate::races::Races::work): about a quarter of a second.
const SURVEY_WORK: u64 = 8_000_000;
/// So many halts without a switch point count as a slice.
const MOST_UNSEEN: u32 = 1_000;
/// How often a load that repeats at once is let by between halts. A lock tries 100 times.
const POLLS: u32 = 200;

/// Whether a call changes and learns nothing that another thread could tell.
fn is_private(call: Sysno) -> bool {
    use Sysno::*;
    matches!(
        call,
        arch_prctl
            | brk
            | clock_gettime
            | exit
            | getrandom
            | gettid
            | gettimeofday
            | madvise
            | mmap
            | mprotect
            | mremap
            | munmap
            | prctl
            | prlimit64
            | rseq
            | rt_sigprocmask
            | sched_getaffinity
            | set_robust_list
            | set_tid_address
            | sigaltstack
            | time
    )
}

/// The line to show for a site.
fn line_of(calls: &[(Place, bool)]) -> Option<Line> {
    let mut places = calls.iter().map(|(place, _)| place);
    let is_crate = |place: &&Place| {
        place
            .file
            .as_ref()
            .is_some_and(|file| !file.starts_with("/rustc"))
    };
    let place = places.clone().find(|place| place.is_user);
    let place = place.or_else(|| places.find(is_crate))?;
    Some(Line {
        file: place.file.clone()?,
        number: place.line?,
    })
}

impl Conductor<'_, '_> {
    pub(super) fn code(&mut self, id: ThreadId) -> Rc<Code> {
        let key = (self.take.moment(id).stream, self.take.modules(id).len());
        let load = || self.lore.library.code(self.take, id);
        self.codes.entry(key).or_insert_with(load).clone()
    }

    /// Has a thread take its next step.
    ///
    /// A compiler turns an atomic load, add and store into one instruction that is not locked. Other
    /// processors can get in between its halves, so it makes two steps: the first only looks at the
    /// memory, and the second puts back what that saw before the instruction runs.
    pub(super) fn proceed(&mut self, id: ThreadId) -> Result<()> {
        self.player(id).proceed();
        let (update, load) = (self.player(id).update.take(), self.player(id).last());
        let memory = self.take.memory(id);
        match update.zip(load) {
            Some((Update::Ahead(address, len), load)) => {
                if let Ok(bytes) = memory.read_vec(address, len.into()) {
                    let sites = &mut self.lore.knowledge.sites;
                    let (site, like) = (SiteId(mix(load.point.site)), &sites[&load.point.site]);
                    let store = Site::new(like.role, Kind::Write, like.line.clone());
                    sites.entry(site).or_insert(store);
                    let (terms, player) = (self.terms, self.player(id));
                    player.arrive(site, Kind::Write, load.object, mix(&bytes), &terms);
                    player.update = Some(Update::Loaded(address, bytes));
                    return Ok(());
                }
            }
            Some((Update::Loaded(address, bytes), _)) => {
                if memory.read_vec(address, bytes.len() as u64).as_ref() != Ok(&bytes) {
                    self.take.write(id, address, bytes);
                }
            }
            None => {}
        }
        self.lead(id)
    }

    /// Runs a thread up to its next switch point, or until it waits.
    pub(super) fn lead(&mut self, id: ThreadId) -> Result<()> {
        loop {
            let halt = self.step(id)?;
            if halt == Halt::Off || self.is_switch_point(id, halt) {
                return Ok(());
            }
        }
    }

    fn step(&mut self, id: ThreadId) -> Result<Halt> {
        let (code, births, before) = (self.code(id), self.take.births(), self.take.ticks());
        let (stream, races) = (self.take.moment(id).stream, &mut self.races);
        let halt = self.take.step(id, &mut |touch| {
            if let Some(races) = races.as_mut().filter(|races| races.work() < SURVEY_WORK) {
                races.access(id, stream, touch);
            }
        })?;
        self.turn_ticks += self.take.ticks() - before;
        if races
            .as_ref()
            .is_some_and(|races| races.work() >= SURVEY_WORK)
        {
            self.take.end_survey();
        }
        for child in (births + 1..=self.take.births()).map(ThreadId) {
            let parent = self.player(id);
            parent.children += 1;
            let mut player = Player::new(parent.actor.child(parent.children));
            player.has_prelude = code.has_spawn_hooks;
            if code.starts.is_empty() {
                player.arrive(SiteId(0), Kind::Start, None, 0, &self.terms);
            }
            self.players.push(player);
            self.races
                .iter_mut()
                .for_each(|races| races.spawn(id, child));
        }
        Ok(halt)
    }

    /// Takes note of a halt, and says whether it has become the thread's next step.
    fn is_switch_point(&mut self, id: ThreadId, halt: Halt) -> bool {
        let (code, registers) = (self.code(id), *self.take.registers(id));
        if let Some(polled) = self.player(id).polls_at.take() {
            self.take.skip(id, &polled, 0);
        }
        self.player(id).unseen += 1;
        let (mut kind, object, call) = self.describe(id, halt, &code);
        let is_overdue = self.player(id).unseen > MOST_UNSEEN;
        if call.is_some_and(is_private) && !is_overdue {
            return false;
        }
        let (site, state) = code.locate(&registers, self.take.memory(id));
        let role = self.lore.knowledge.sites.entry(site).or_insert_with(|| {
            let calls: Vec<_> = code.calls(&registers, self.take.memory(id)).collect();
            let role = match (kind, call) {
                (Kind::Start | Kind::Slice | Kind::Yield, _) | (_, Some(Sysno::exit_group)) => {
                    Role::Program
                }
                _ => role::judge(&calls, call.map(|call| call.name())),
            };
            Site::new(role, kind, line_of(&calls))
        });
        let is_runtime = role.role == Role::Runtime;
        self.runtimes.extend(object.filter(|_| is_runtime));
        let (terms, player) = (self.terms, self.player(id));
        let is_prelude = kind == Kind::Start && std::mem::take(&mut player.has_prelude);
        if is_overdue {
            kind = Kind::Slice;
        } else if is_prelude || is_runtime && !terms.splits_runtime {
            return false;
        }
        player.arrive(site, kind, object, state, &terms);
        if let (
            Kind::Read,
            Halt::Point(
                _,
                Some(Touch {
                    mode: Mode::Modify(len),
                    address,
                    ..
                }),
            ),
        ) = (kind, halt)
        {
            player.update = Some(Update::Ahead(address, len));
        }
        if player.is_polling() && !player.spins {
            (player.next, player.polls_at) = (None, Some(registers));
            self.take.skip(id, &registers, POLLS);
            return false;
        }
        if let Some(passes) = player.stride(&terms).filter(|_| object.is_some()) {
            self.course.is_sampled = true;
            self.take.skip(id, &registers, passes);
        }
        true
    }

    fn describe(
        &mut self,
        id: ThreadId,
        halt: Halt,
        code: &Code,
    ) -> (Kind, Option<Object>, Option<Sysno>) {
        let is_start = |pc: Address| code.starts.binary_search(&pc).is_ok();
        match halt {
            Halt::Point(pc, Some(touch)) if !is_start(pc) => {
                let kind = match touch.mode {
                    Mode::Read | Mode::Modify(_) => Kind::Read,
                    Mode::Write => Kind::Write,
                    Mode::Locked => Kind::Update,
                };
                let stream = self.take.moment(id).stream;
                (kind, Some(Object(stream, touch.address)), None)
            }
            Halt::Point(..) => (Kind::Start, None, None),
            Halt::Call(call) => {
                /// A call takes about as long as this many ticks.
                const CALL_TICKS: u64 = 4_000;
                self.turn_ticks += CALL_TICKS;
                self.lore
                    .leftovers
                    .notice(&call, self.take.tid(id), self.take.memory(id));
                match call.sysno() {
                    Some(Sysno::sched_yield) => (Kind::Yield, None, None),
                    Some(Sysno::exit) => {
                        self.races.iter_mut().for_each(|races| races.exit(id));
                        (Kind::Call, None, call.sysno())
                    }
                    other => (Kind::Call, None, other),
                }
            }
            Halt::Slice | Halt::Off => (Kind::Slice, None, None),
        }
    }
}
