//! Which halts of a thread are switch points. At the others no switch could matter.

use std::rc::Rc;

use reprise_abi::ThreadId;
use reprise_abi::syscall::{Call, Sysno, classes};
use reprise_recorder::directed::{CALL_TICKS, CallChange, Halt, MemoryAccess, Mode};
use reprise_runtimes::tokio;

use super::Scheduler;
use super::thread_state::Unfinished;
use crate::code::Code;
use crate::knowledge::{Knowledge, Site};
use crate::random::{self, Purpose};
use crate::real_time;
use crate::role::{self, Role};
use crate::step::{Kind, Object, SiteId, mix};

/// After this many halts, any will do as a switch point. The thread may be spinning.
const MOST_UNSEEN: u32 = 1_000;
/// How often a load that repeats at once is let by between halts. A lock tries 100 times.
const POLLS: u32 = 200;
/// How many of a thread's readings of the clock are switch points.
const READINGS: u32 = 200;

impl Scheduler<'_, '_> {
    pub(super) fn code(&mut self, id: ThreadId) -> Rc<Code> {
        let stream = self.execution.moment(id).stream;
        let key = (stream, self.execution.modules(id).len());
        let load = || {
            let code = self.search_state.loaded_code.code(self.execution, id);
            if !code.polls.is_empty() || self.conditions.select_bound().is_some() {
                self.execution.keep_points(id);
            }
            if self.conditions.select_bound().is_some() {
                self.execution.add_points(&code.selects);
            }
            code
        };
        self.codes.entry(key).or_insert_with(load).clone()
    }

    /// Takes note of a halt, and says whether it has become the thread's next step.
    pub(super) fn stops_at(&mut self, id: ThreadId, halt: Halt) -> bool {
        if let Some(polled) = self.thread(id).polls_at.take() {
            self.execution.skip(id, &polled, 0);
        }
        self.thread(id).unseen += 1;
        let store = self.thread(id).last_store.take();
        match halt {
            Halt::Point(pc, _) if self.code(id).polls.binary_search(&pc).is_ok() => {
                self.stops_before_poll(id)
            }
            Halt::Point(pc, _) if self.code(id).selects.binary_search(&pc).is_ok() => {
                self.vary_select(id);
                false
            }
            Halt::Point(pc, access) if self.code(id).starts.binary_search(&pc).is_err() => {
                let is_only_watched = self.is_only_watched(pc, access);
                let access = access.filter(|_| !is_only_watched);
                let stops = access.is_some_and(|it| self.stops_before(id, it));
                if stops {
                    self.follow_store(id, access, store);
                }
                stops
            }
            Halt::Point(_, access) => {
                let is_prelude = std::mem::take(&mut self.thread(id).has_prelude);
                let racy = &self.search_state.knowledge.racy;
                let first = access.filter(|it| it.mode == Mode::Locked || racy.contains(&it.pc));
                self.thread(id).unfinished = first.filter(|_| !is_prelude).map(Unfinished::Access);
                !is_prelude && self.arrives(id, Kind::Start, None, None)
            }
            Halt::Call(call) => self.stops_before_call(id, call),
            Halt::Slice | Halt::Off => self.arrives(id, Kind::Slice, None, None),
        }
    }

    /// Likewise, for a thread that stands before an access.
    pub(super) fn stops_before(&mut self, id: ThreadId, access: MemoryAccess) -> bool {
        let kind = match access.mode {
            Mode::Read | Mode::Modify(_) => Kind::Read,
            Mode::Write => Kind::Write,
            Mode::Locked => Kind::Update,
        };
        let object = Object(self.execution.moment(id).stream, access.address);
        if !self.arrives(id, kind, Some(object), None) {
            return false;
        }
        let (registers, conditions) = (*self.execution.registers(id), self.conditions);
        let thread = self.thread(id);
        if let Mode::Modify(len) = access.mode {
            thread.unfinished = Some(Unfinished::Load(access.address, len));
        } else if conditions.sees_all_accesses()
            && thread.is_polling()
            && !thread.spins
            && !thread.watches_clock()
        {
            (thread.next, thread.polls_at) = (None, Some(registers));
            self.execution.skip(id, &registers, POLLS);
            return false;
        }
        if let Some(passes) = thread.stride(&conditions) {
            self.history.is_sampled = true;
            self.execution.skip(id, &registers, passes);
        }
        true
    }

    fn stops_before_call(&mut self, id: ThreadId, call: Call) -> bool {
        self.turn_ticks += CALL_TICKS;
        match call.sysno() {
            Some(Sysno::getrandom) => self.draw_random(id, call),
            Some(sysno) if classes::reads_clock(sysno) => self.thread(id).readings.add(1, 0),
            _ => {}
        }
        let timer = real_time::timer(&call, &self.execution.memory(id));
        let shortest = &mut self.history.kernel_timer;
        *shortest = timer.into_iter().chain(*shortest).min();
        let thread = self.thread(id);
        thread.call = Some(call);
        let may_spin = thread.unseen > MOST_UNSEEN || thread.watches_clock();
        match call.sysno() {
            Some(Sysno::sched_yield) => self.arrives(id, Kind::Yield, None, None),
            Some(Sysno::exit) => {
                self.race_window.races.exit(id);
                false
            }
            _ if may_spin => self.arrives(id, Kind::Slice, None, None),
            Some(sysno) if classes::reads_clock(sysno) && self.thread(id).timed < READINGS => {
                self.thread(id).timed += 1;
                self.arrives(id, Kind::Reading, None, Some(sysno))
            }
            Some(sysno) if classes::is_thread_private(sysno) => false,
            other => {
                other.inspect(|&sysno| self.note_call_of_task(id, &call, sysno));
                self.arrives(id, Kind::Call, None, other)
            }
        }
    }

    /// Chooses the answer to the `getrandom` that a thread stands before, or leaves it to the kernel.
    fn draw_random(&mut self, id: ThreadId, call: Call) {
        let Some(len) = random::asked_for(&call) else {
            return;
        };
        let (code, thread) = (self.code(id), self.thread(id).name);
        let (registers, memory) = (self.execution.registers(id), &self.execution.memory(id));
        let (site, _) = code.locate(registers, memory);
        let purposes = &mut self.search_state.knowledge.purposes;
        let purpose = purposes
            .entry(site)
            .or_insert_with(|| Purpose::of(&call, &code.calls(registers, memory)));
        let bytes = self.random.draw(thread, *purpose, len);
        let answer = CallChange::Answer(call.pointer(0), bytes, len as i64);
        self.execution.change_call(id, answer);
    }

    /// Makes where a thread stands its next step, unless it is inside the runtime.
    pub(super) fn arrives(
        &mut self,
        id: ThreadId,
        kind: Kind,
        object: Option<Object>,
        call: Option<Sysno>,
    ) -> bool {
        let code = self.code(id);
        let (registers, memory) = (self.execution.registers(id), &self.execution.memory(id));
        let (site, state) = code.locate(registers, memory);
        // One instruction may be both a thread's start and its first access.
        let site = SiteId(mix((site, kind == Kind::Start, kind == Kind::Slice)));
        let Knowledge {
            sites, libc_locks, ..
        } = &mut self.search_state.knowledge;
        let known = sites.entry(site).or_insert_with(|| {
            let calls = code.calls(registers, memory);
            let role = match (kind, call) {
                (Kind::Start | Kind::Slice | Kind::Yield, _) | (_, Some(Sysno::exit_group)) => {
                    Role::Program
                }
                (Kind::Poll, _) => {
                    let callers = code.all_calls(registers, memory);
                    let names = Vec::from_iter(callers.filter_map(|(it, _)| it.function));
                    // The first is the poll itself, which may have the scheduler in its name.
                    match tokio::has_queue(names.iter().skip(1).map(|it| &**it)) {
                        true => Role::Program,
                        false => Role::Runtime,
                    }
                }
                _ => role::classify(&calls, call.map(|call| call.name())),
            };
            if kind == Kind::Update && code.is_libc(registers.pc) {
                *libc_locks.entry(registers.pc).or_insert(true) &=
                    role == Role::Runtime && !role::is_in_libc_lock(&calls);
            }
            let places = calls.iter().map(|(place, _)| place);
            let mut site = Site::new(role, kind, role::own_place(places.clone()).cloned());
            site.is_in_task = places.clone().any(role::is_poll);
            site.is_in_executor = role::is_in_executor(places.clone());
            site.outer_place = role::outer_place(places).cloned();
            site.access = (kind.reads() || kind.writes()).then_some(registers.pc);
            let mut outside = calls
                .iter()
                .filter(|(it, is_libc)| !is_libc && !role::is_primitive(it));
            site.is_direct = role == Role::Program && outside.next().is_some_and(|it| it.0.is_user);
            site
        });
        if known.role == Role::Runtime {
            self.runtimes.extend(object);
            if !self.conditions.splits_runtime && self.thread(id).unseen <= MOST_UNSEEN {
                return false;
            }
        }
        let (conditions, thread) = (self.conditions, self.thread(id));
        thread.arrive(site, kind, object, state, &conditions);
        let (rounds, is_new) = (
            thread.rounds_at(site),
            thread.next.is_some_and(|it| it.point.visit == 1),
        );
        let mark = || code.mark(self.execution.registers(id), &self.execution.memory(id));
        (self.search_state.marks).note(site, rounds, mark);
        if is_new {
            // A site shares its count of passes to skip with others at the same depth of the stack.
            self.execution.skip_none(id);
        }
        true
    }
}
