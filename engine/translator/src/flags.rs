//! Proofs that the program does not need its arithmetic flags at some point.

use iced_x86::{Code, Instruction, Mnemonic, Register, RflagsBits};
use reprise_abi::Address;

use crate::body::{self, Body, Flow, Step, Target};
use crate::{Source, Stability};

const ARITHMETIC: u32 = RflagsBits::OF
    | RflagsBits::SF
    | RflagsBits::ZF
    | RflagsBits::AF
    | RflagsBits::CF
    | RflagsBits::PF;

/// Compiled code sets the flags every few instructions, so a longer scan would prove little more.
const SCAN_LIMIT: usize = 64;

/// Whether every arithmetic flag is overwritten, from `pc` on, before it can be read.
///
/// A conditional branch reads the flags, so there is only ever one path to follow.
pub fn dead_at(source: &mut dyn Source, body: Option<&Body>, mut pc: Address) -> bool {
    let body = body.filter(|body| body.stability == Stability::Fixed);
    let mut unwritten = ARITHMETIC;
    for _ in 0..SCAN_LIMIT {
        let known = body.and_then(|body| Some(body.steps[body.index_of(pc)?]));
        let Some(step) = known.or_else(|| fixed_step(source, pc)) else {
            return false;
        };
        let next = match step.flow {
            Flow::Plain if step.instruction.rflags_read() & unwritten == 0 => {
                unwritten &= !always_written(&step.instruction);
                Some(step.next_pc())
            }
            Flow::Jump(Target::Direct(to)) | Flow::Call(Target::Direct(to)) => Some(to),
            Flow::Jump(_) | Flow::Call(_) => body::constant_operand(source, &step.instruction),
            _ => None,
        };
        match next {
            _ if unwritten == 0 => return true,
            Some(next) => pc = next,
            None => return false,
        }
    }
    false
}

fn fixed_step(source: &mut dyn Source, pc: Address) -> Option<Step> {
    let mut bytes = [0; 15];
    let (len, Stability::Fixed) = source.fetch(pc, &mut bytes)? else {
        return None;
    };
    body::decode(&bytes[..len], pc).next()
}

/// "Undefined" often means "left as it was", so it does not count as written.
fn always_written(instruction: &Instruction) -> u32 {
    use Mnemonic::*;
    match instruction.mnemonic() {
        // They leave AF undefined on paper, and every processor clears it.
        And | Or | Xor | Test => ARITHMETIC,
        // With a count of zero they write nothing.
        Shl | Shr | Sar | Sal | Rol | Ror | Rcl | Rcr | Shld | Shrd => 0,
        _ if instruction.is_string_instruction() => 0,
        _ => instruction.rflags_written() | instruction.rflags_cleared() | instruction.rflags_set(),
    }
}

/// How to make the flags at a return anew: they are those of `(rsp - below) + added`.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue {
    pub below: i32,
    pub added: i32,
}

/// Recognises `add rsp, N`, any pops, and the return at `index`.
///
/// Gives the index of the `add` too: the result holds only for control that came through it, and not
/// for a jump to the return itself.
pub fn epilogue(body: &Body, index: usize) -> Option<(usize, Epilogue)> {
    let mut popped: i32 = 0;
    for before in (0..index).rev() {
        let instruction = &body.steps[before].instruction;
        let is_rsp = instruction.op0_register() == Register::RSP;
        match instruction.code() {
            _ if before + 1 < index && body.steps[before + 1].is_label => return None,
            Code::Pop_r64 if !is_rsp => popped += 8,
            Code::VEX_Vzeroupper => {}
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if is_rsp => {
                let added = instruction.immediate(1) as i32;
                let below = added.checked_add(popped)?;
                return (added > 0).then_some((before, Epilogue { below, added }));
            }
            _ => return None,
        }
    }
    None
}
