//! Copying only the head of a function: the few instructions by which it may return at once.
//!
//! Optimised code tests for its easy case before it builds a frame, as a recursion does for its
//! leaves. With that in the caller, only the other case pays for a call and a return.

use iced_x86::InstructionInfoFactory;
use reprise_abi::{Address, Gpr};

use crate::body::{self, Body, Flow, Step};
use crate::inline::{Inlinable, steps_that_return, successors};
use crate::{Convention, Options, Source, convention};

/// The most bytes of a head.
const MAX_BYTES: usize = 48;
/// And of its function, all of which must be decoded.
const MAX_FUNCTION: u64 = 4096;

/// The head of the function at `entry`, if there is only one way on from it.
pub(crate) fn of(source: &mut dyn Source, entry: Address, options: Options) -> Option<Inlinable> {
    let range = source.function(entry)?;
    (range.start == entry && range.len() <= MAX_FUNCTION).then_some(())?;
    let mut factory = InstructionInfoFactory::new();
    let mut bytes = [0; MAX_BYTES];
    let (len, _) = source.fetch(entry, &mut bytes)?;
    let opening = body::decode(&bytes[..len], entry).take_while(|it| fits(&mut factory, it));
    opening.filter_map(|step| step.jump_target()).next()?;

    let body = Body::function(source, range, options)?;
    let unfit = Vec::from_iter(body.steps.iter().map(|it| !fits(&mut factory, it)));
    let mut returns = steps_that_return(&body, &unfit).filter(|returns| returns[0])?;
    let (mut rest, mut bytes) = (None, 0);
    for index in (0..returns.len()).filter(|&index| returns[index]) {
        bytes += body.steps[index].instruction.len();
        for next in successors(&body, index)?.filter(|&next| !returns[next]) {
            // A return address can have only one landing.
            (*rest.get_or_insert(next) == next).then_some(())?;
        }
    }
    let rest = rest.filter(|&rest| bytes <= MAX_BYTES && body.steps[rest].enterable)?;
    returns[rest] = true;
    Some(Inlinable {
        body,
        returns,
        rest: Some(rest),
        writes_anywhere: false,
        bytes: bytes as u64,
    })
}

/// Whether a step leaves the stack and the engine's registers alone, and cannot be part of a loop.
fn fits(factory: &mut InstructionInfoFactory, step: &Step) -> bool {
    let instruction = &step.instruction;
    match step.flow {
        Flow::Return => true,
        Flow::Plain => {
            convention::mentioned(instruction) & convention::bit(Gpr::Rsp) == 0
                && !instruction.is_stack_instruction()
                && Convention::for_instructions([instruction].into_iter()) == Convention::BETWEEN
                && body::stores(factory, instruction).next().is_none()
        }
        Flow::CountedBranch(_) => false,
        _ => step.jump_target().is_some_and(|to| to > step.pc()),
    }
}
