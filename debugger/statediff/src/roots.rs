//! The variables that two states have in common.

use std::sync::Arc;

use reprise_abi::Address;
use reprise_runtimes::{is_machinery, stdlib};
use reprise_symbols::Frame;
use reprise_values::layout::Kind;
use reprise_values::value::{At, Context, Object};
use reprise_values::variables::{Home, Piece, Scope, Variable};
use rustc_hash::FxHashMap;

use super::State;
use super::node::digest;
use super::pages::Scattered;

/// A variable in pieces is no larger than this, unless the file is damaged.
const LARGEST_SCATTERED: u64 = 1 << 12;
/// Of a deeper stack, this many frames at either end are looked at.
const MOST_FRAMES: usize = 100;

pub(super) struct Root {
    pub name: String,
    pub function: Option<Arc<str>>,
    /// Which frame it belongs to, counted over all threads. The statics come last.
    pub frame: usize,
    /// The same in both states, and no other root's.
    pub id: u64,
    pub is_incidental: bool,
    variables: [(Variable, Address); 2],
}

impl Root {
    pub fn object(&self, side: usize) -> Object<'_> {
        let (variable, address) = &self.variables[side];
        Object::new(variable.ty(), At::Memory(*address))
    }
}

/// A variable of one state.
struct Found {
    name: String,
    /// What tells it from others of its name.
    key: u64,
    is_incidental: bool,
    variable: Variable,
    address: Address,
}

/// The roots, from the innermost frame outward and from the latest declaration back. Says too
/// whether the middle of a deep stack is left out.
pub(super) fn paired(states: [State<'_>; 2]) -> (Vec<Root>, [Scattered; 2], bool) {
    let mut scattered = <[Scattered; 2]>::default();
    let (mut roots, mut count, mut skips_frames) = (Vec::new(), 0, false);
    let mut add = |function: Option<Arc<str>>, is_aside: bool, [first, second]: [Vec<Found>; 2]| {
        let mut others: FxHashMap<_, _> = second.into_iter().map(|it| (it.key, it)).collect();
        for found in first {
            let other = others.remove(&found.key);
            if let Some(other) =
                other.filter(|it| it.variable.ty().name == found.variable.ty().name)
            {
                roots.push(Root {
                    id: digest((count, found.key)),
                    name: found.name,
                    function: function.clone(),
                    frame: count,
                    is_incidental: is_aside || found.is_incidental,
                    variables: [
                        (found.variable, found.address),
                        (other.variable, other.address),
                    ],
                });
            }
        }
        count += 1;
    };
    for (thread, (first, second)) in states[0].stacks.iter().zip(states[1].stacks).enumerate() {
        let mut homes = [first, second].map(|stack| Homes::new(stack, thread == 0));
        let mut shared = shared_frames([first, second], thread == 0);
        if shared.len() > 2 * MOST_FRAMES {
            shared.drain(MOST_FRAMES..shared.len() - MOST_FRAMES);
            skips_frames = true;
        }
        for indexes in shared {
            let place = &first[indexes[0]].place;
            let is_std = place
                .file
                .as_ref()
                .is_none_or(|file| stdlib::is_source(file));
            let found = [0, 1].map(|side| {
                homes[side].move_out_to(states[side], indexes[side]);
                homes[side].locals(states[side], &mut scattered[side])
            });
            add(place.function.clone(), thread > 0 || is_std, found);
        }
    }
    add(None, false, states.map(statics));
    (roots, scattered, skips_frames)
}

/// The indexes of the frames that are calls of the same functions, innermost first. The running
/// threads are at one line, but may have come there from different tests; the others have begun
/// alike, but may have got further in one run.
fn shared_frames(stacks: [&[Frame]; 2], is_running: bool) -> Vec<[usize; 2]> {
    let [first, second] = stacks.map(|stack| {
        let end = stack.iter().rposition(|frame| frame.place.is_user);
        let is_wanted = |&index: &usize| {
            let place = &stack[index].place;
            place.is_user
                || is_running
                    && place
                        .function
                        .as_deref()
                        .is_some_and(|it| !is_machinery(it))
        };
        let mut indexes: Vec<_> = (0..end.map_or(0, |end| end + 1))
            .filter(is_wanted)
            .collect();
        if !is_running {
            indexes.reverse();
        }
        indexes
    });
    let is_alike =
        |&[a, b]: &[usize; 2]| stacks[0][a].place.function == stacks[1][b].place.function;
    let mut shared: Vec<_> = first
        .into_iter()
        .zip(second)
        .map(Into::into)
        .take_while(is_alike)
        .collect();
    shared.sort_unstable();
    shared
}

/// Where one frame's registers are now: callees have put some on the stack.
struct Homes<'a> {
    stack: &'a [Frame],
    index: usize,
    is_running: bool,
    saved: FxHashMap<gimli::Register, Address>,
}

impl<'a> Homes<'a> {
    fn new(stack: &'a [Frame], is_running: bool) -> Self {
        Self {
            stack,
            index: 0,
            is_running,
            saved: FxHashMap::default(),
        }
    }

    fn move_out_to(&mut self, state: State<'_>, index: usize) {
        for callee in self.stack[self.index..index]
            .iter()
            .filter(|it| !it.is_inlined)
        {
            self.saved.extend(state.program.saved_registers(callee));
        }
        self.index = index;
    }

    fn now(&self, home: Home) -> Home {
        let Home::Register(register, byte) = home else {
            return home;
        };
        match self.saved.get(&register) {
            Some(&slot) => Home::Memory(slot + u64::from(byte)),
            None if self.is_running => home,
            None => Home::Nowhere,
        }
    }

    fn locals(&self, state: State<'_>, scattered: &mut Scattered) -> Vec<Found> {
        let frame = &self.stack[self.index];
        let scope = Scope::in_frame(state.program, frame);
        let cx = Context::new(state.program, frame.registers(), state.memory);
        let mut locals: Vec<_> = scope.all().iter().enumerate().rev().collect();
        locals.sort_by_key(|(_, local)| local.is_hygienic);
        let found = locals.into_iter().filter_map(|(index, local)| {
            let variable = scope.variable(local)?;
            let Object { ty, at, .. } = variable.object(&cx);
            let address = match at {
                At::Memory(address) | At::Partial(address, _) => address,
                At::Pieces(pieces, _) if ty.size <= LARGEST_SCATTERED => {
                    // LLVM computes a `bool` in one bit, and leaves the rest as it falls.
                    let mask = if matches!(ty.kind(), Kind::Bool) {
                        1
                    } else {
                        u8::MAX
                    };
                    scattered.add((0..ty.size).map(|offset| {
                        let (byte, home) = Piece::byte(pieces, &cx.machine, offset)?;
                        Some((byte & mask, self.now(home)))
                    }))
                }
                _ => return None,
            };
            let namesakes = scope.all()[..index]
                .iter()
                .filter(|it| it.name == local.name && it.line() == local.line());
            Some(Found {
                name: local.name.clone(),
                key: digest((&local.name, local.line(), namesakes.count())),
                // The iterator of a `for` is the user's in all but name.
                is_incidental: local.is_hygienic && local.name != "iter",
                variable,
                address,
            })
        });
        found.collect()
    }
}

fn statics(state: State<'_>) -> Vec<Found> {
    let mut frames = state.stacks.iter().take(1).flatten();
    let Some(frame) = frames.find(|frame| frame.place.is_user) else {
        return Vec::new();
    };
    let scope = Scope::in_frame(state.program, frame);
    let cx = Context::new(state.program, frame.registers(), state.memory);
    let found = scope.user_statics().filter_map(|(path, variable)| {
        Some(Found {
            name: path.last()?.clone(),
            key: digest(&path),
            is_incidental: false,
            address: variable.object(&cx).at.address()?,
            variable,
        })
    });
    found.collect()
}
