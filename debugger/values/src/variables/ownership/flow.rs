//! The dataflow that tells, at each instruction, whether a function owns one part of a variable.
//!
//! What a function owns, it drops or moves on every way out. So a part is gone if no way on uses it.
//! A call's landing pad gives the surest answer: it drops exactly what is owned during the call, and
//! asks a drop flag where that depends on a branch.

use reprise_symbols::accesses::{AccessKind, Accesses, Cell, Step, Unwind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Every way on ends in an abort or never ends, and so tells nothing.
    Unknown,
    Gone,
    /// It is owned only if this drop flag is set.
    Flagged(Cell),
    Owned,
}

/// What an instruction does to the part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// It is read or borrowed, perhaps to be moved.
    Use,
    Drop,
    Assign,
    /// Its declaration runs, as it does in each round of a loop.
    Declare,
}

impl State {
    /// What is known of both. In doubt, a part is owned.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, it) | (it, Self::Unknown) | (Self::Gone, it) | (it, Self::Gone) => it,
            _ if self == other => self,
            _ => Self::Owned,
        }
    }

    /// The one that says more, of two that both hold.
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Gone, _) | (_, Self::Gone) => Self::Gone,
            (flagged @ Self::Flagged(_), _) | (_, flagged @ Self::Flagged(_)) => flagged,
            _ => Self::Owned,
        }
    }
}

/// The state of a part throughout a function.
pub(super) struct Flow {
    pub events: Vec<Option<Event>>,
    /// Just before each instruction.
    pub before: Vec<State>,
    /// While each call is under way. `Unknown` for other instructions.
    pub during: Vec<State>,
}

impl Flow {
    /// With `is_shadow`, the code works on a copy in registers, and the variable's memory is for the
    /// debugger alone. That nothing reads it then means nothing.
    pub fn new(
        code: &Accesses,
        events: Vec<Option<Event>>,
        is_coroutine: bool,
        is_shadow: bool,
        is_in_enum: bool,
        is_in_scope: impl Fn(usize) -> bool,
    ) -> Self {
        // A block's value is leaked if dropping its locals panics, just before its variable begins.
        let leaks = |at: usize| {
            code.steps[at].calls_drop_glue() && events[at].is_none() && !is_in_scope(at)
        };
        let unwind = |(at, step): (usize, &Step)| {
            if leaks(at) {
                Unwind::Never
            } else {
                step.unwind
            }
        };
        let unwinds = Vec::from_iter(code.steps.iter().enumerate().map(unwind));
        let mut needed = backward(code, &events, &unwinds, is_coroutine, is_in_enum);
        let during = Vec::from_iter(unwinds.iter().map(|&it| unwinding(it, &needed)));
        if is_shadow {
            needed.fill(State::Owned);
        }
        let before = forward(code, &events, &needed, &during);
        Self {
            events,
            before,
            during,
        }
    }
}

fn unwinding(unwind: Unwind, needed: &[State]) -> State {
    match unwind {
        Unwind::Never => State::Unknown,
        Unwind::Pad(pad) => needed[pad],
        Unwind::Out => State::Gone,
    }
}

/// What the instruction stores in the flag that `state` depends on, if it stores anything.
pub(super) fn flag_store(step: &Step, state: State) -> Option<Option<u8>> {
    step.accesses.iter().find_map(|access| match access.kind {
        AccessKind::Store(value) if state == State::Flagged(access.cell) => Some(value),
        _ => None,
    })
}

/// Liveness: the state before each instruction, as the code after it tells.
fn backward(
    code: &Accesses,
    events: &[Option<Event>],
    unwinds: &[Unwind],
    is_coroutine: bool,
    is_in_enum: bool,
) -> Vec<State> {
    let mut needed = vec![State::Unknown; code.steps.len()];
    let mut pending: Vec<_> = (0..code.steps.len()).collect();
    while let Some(at) = pending.pop() {
        let step = &code.steps[at];
        let ways = || step.successors.iter().map(|&next| needed[next]);
        let after = match (unwinding(unwinds[at], &needed), step.condition) {
            // A future that returns keeps its variables for the next poll.
            _ if step.is_return && !is_coroutine => State::Gone,
            (State::Unknown, Some((flag, when_set)))
                if needed[when_set] == State::Owned && ways().any(|it| it == State::Gone) =>
            {
                State::Flagged(flag)
            }
            // The way of another variant drops another value in the same bytes.
            (State::Unknown, _) => (ways()
                .find(|it| is_in_enum && matches!(it, State::Flagged(_))))
            .unwrap_or_else(|| ways().fold(State::Unknown, State::join)),
            (known, _) => known,
        };
        let state = match (events[at], flag_store(step, after)) {
            (Some(Event::Declare), _) | (None, Some(Some(0))) => State::Gone,
            (Some(_), _) | (_, Some(_)) => State::Owned,
            (None, None) => after,
        };
        if std::mem::replace(&mut needed[at], state) != state {
            pending.extend(&code.predecessors[at]);
        }
    }
    needed
}

/// Carries what a call has shown on to the code after it, until the part is touched again.
fn forward(
    code: &Accesses,
    events: &[Option<Event>],
    needed: &[State],
    during: &[State],
) -> Vec<State> {
    let mut reaching = vec![State::Unknown; code.steps.len()];
    let mut pending = vec![(0, State::Owned)];
    while let Some((at, state)) = pending.pop() {
        let Some(step) = code.steps.get(at) else {
            break;
        };
        let joined = reaching[at].join(state);
        if std::mem::replace(&mut reaching[at], joined) == joined {
            continue;
        }
        let before = joined.meet(needed[at]);
        let after = match (events[at], during[at]) {
            // The call may return its result there.
            (Some(Event::Assign | Event::Declare), _) => State::Owned,
            (Some(_), State::Unknown) => State::Owned,
            (None, State::Unknown) if flag_store(step, before).is_some() => State::Owned,
            (None, State::Unknown) => before,
            (_, known) => known,
        };
        pending.extend(step.successors.iter().map(|&next| (next, after)));
        if let Unwind::Pad(pad) = step.unwind {
            pending.push((pad, State::Owned));
        }
    }
    reaching
        .into_iter()
        .zip(needed)
        .map(|(reaching, &needed)| reaching.meet(needed))
        .collect()
}
