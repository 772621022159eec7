//! Decoding: the run of original instructions that makes up a unit, and what each one does.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register, UsedMemory,
};
use reprise_abi::{Address, AddressRange};

use crate::convention::gpr;
use crate::{Options, Source, Stability};

const MAX_INSTRUCTION: usize = 15;
/// Larger functions go a block at a time, since little of them is likely to run.
const MAX_FUNCTION: u64 = 256 << 10;
const MAX_BLOCK: usize = 512;
/// How far before `call rax` to look for the instruction that set `rax`.
const BINDING_REACH: usize = 6;

/// What an instruction does to the program counter, or why it cannot just be copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Plain,
    Jump(Target),
    Call(Target),
    /// `jcc`
    Branch(Address),
    /// `loop` and `jrcxz`, which have no inverse and no long form.
    CountedBranch(Address),
    Return,
    Syscall,
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Direct(Address),
    /// Indirect, but known.
    Bound(Address),
    Unknown,
}

impl Target {
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Direct(address) | Self::Bound(address) => Some(address),
            Self::Unknown => None,
        }
    }

    /// Whether going there from the instruction at `from` is a tick.
    pub fn ticks(self, from: Address) -> bool {
        !matches!(self, Self::Direct(to) if to > from)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub instruction: Instruction,
    pub flow: Flow,
    /// Whether a jump in the same body leads here.
    pub is_label: bool,
    /// False where the translation relies on the instructions before having run.
    pub enterable: bool,
}

impl Step {
    pub fn pc(&self) -> Address {
        Address(self.instruction.ip())
    }

    pub fn next_pc(&self) -> Address {
        Address(self.instruction.next_ip())
    }

    /// Where it may jump, not counting calls.
    pub fn jump_target(&self) -> Option<Address> {
        match self.flow {
            Flow::Jump(Target::Direct(to)) | Flow::Branch(to) | Flow::CountedBranch(to) => Some(to),
            _ => None,
        }
    }

    /// Whether the next instruction in memory can be the next to run.
    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump(_) | Flow::Return | Flow::Special)
            && self.instruction.flow_control() != FlowControl::Exception
    }
}

/// Instructions that follow one another in memory. There is at least one.
#[derive(Debug)]
pub struct Body {
    pub range: AddressRange,
    pub stability: Stability,
    pub steps: Vec<Step>,
    bytes: Vec<u8>,
    /// The constants that its targets are bound by.
    slots: Vec<Address>,
}

impl Body {
    /// The whole function around `pc` if that can be entered at `pc`, else the block from `pc` on.
    pub fn around(source: &mut dyn Source, pc: Address, options: Options) -> Option<Self> {
        let function = source.function(pc).filter(|_| options.functions);
        function
            .and_then(|range| Self::function(source, range, options))
            .filter(|body| body.index_of(pc).is_some_and(|i| body.steps[i].enterable))
            .or_else(|| Self::block(source, pc, options))
    }

    /// Data among the instructions decodes as nonsense that never runs, which does no harm.
    pub fn function(
        source: &mut dyn Source,
        range: AddressRange,
        options: Options,
    ) -> Option<Self> {
        if range.len() > MAX_FUNCTION {
            return None;
        }
        let mut bytes = vec![0; range.len() as usize];
        if source.fetch(range.start, &mut bytes)? != (bytes.len(), Stability::Fixed) {
            return None;
        }
        // An instruction has about four bytes.
        let mut steps = Vec::with_capacity(bytes.len() / 3 + 1);
        steps.extend(decode(&bytes, range.start));
        Self::new(source, steps, bytes, Stability::Fixed, options)
    }

    fn block(source: &mut dyn Source, pc: Address, options: Options) -> Option<Self> {
        let mut bytes = vec![0; MAX_BLOCK];
        let (mut len, mut stability) = source.fetch(pc, &mut bytes)?;
        if len < MAX_INSTRUCTION && decode(&bytes[..len], pc).next().is_none() {
            // The first instruction may reach into another kind of mapping.
            if let Some((more, _)) = source.fetch(pc + len as u64, &mut bytes[len..]) {
                (len, stability) = (len + more, Stability::Volatile);
            }
        }
        let mut steps = Vec::new();
        for step in decode(&bytes[..len], pc) {
            steps.push(step);
            if !step.falls_through() {
                break;
            }
        }
        Self::new(source, steps, bytes, stability, options)
    }

    fn new(
        source: &mut dyn Source,
        steps: Vec<Step>,
        bytes: Vec<u8>,
        stability: Stability,
        options: Options,
    ) -> Option<Self> {
        let mut body = Self {
            range: AddressRange::new(steps.first()?.pc(), steps.last()?.next_pc()),
            stability,
            steps,
            bytes,
            slots: Vec::new(),
        };
        for index in 0..body.steps.len() {
            let label = body.steps[index].jump_target();
            if let Some(label) = label.and_then(|to| body.index_of(to)) {
                body.steps[label].is_label = true;
            }
        }
        if options.bind && stability == Stability::Fixed {
            body.bind_targets(source);
        }
        Some(body)
    }

    /// Asks for its code and its constants once more, so that a later translation is known to rely
    /// on them too.
    pub fn ask_again(&self, source: &mut dyn Source) {
        source.fetch(self.range.start, &mut self.bytes.clone());
        for &slot in &self.slots {
            source.constant(slot);
        }
    }

    pub fn index_of(&self, pc: Address) -> Option<usize> {
        if !self.range.contains(pc) {
            return None;
        }
        self.steps.binary_search_by_key(&pc, Step::pc).ok()
    }

    pub fn bytes(&self, range: AddressRange) -> &[u8] {
        &self.bytes[(range.start - self.range.start) as usize..][..range.len() as usize]
    }

    pub fn bytes_of(&self, step: &Step) -> &[u8] {
        self.bytes(AddressRange::new(step.pc(), step.next_pc()))
    }

    /// Rust calls other crates through the GOT, so most indirect calls have only one target.
    fn bind_targets(&mut self, source: &mut dyn Source) {
        for index in 0..self.steps.len() {
            let step = self.steps[index];
            let rebuild = match step.flow {
                Flow::Call(Target::Unknown) => Flow::Call,
                Flow::Jump(Target::Unknown) => Flow::Jump,
                _ => continue,
            };
            let target = match step.instruction.op0_kind() {
                OpKind::Register => self.bind_register(source, index),
                _ => self.bind_slot(source, &step.instruction),
            };
            if let Some(target) = target {
                self.steps[index].flow = rebuild(Target::Bound(target));
            }
        }
    }

    fn bind_slot(&mut self, source: &mut dyn Source, load: &Instruction) -> Option<Address> {
        let target = constant_operand(source, load)?;
        self.slots.extend(rip_relative(load));
        Some(target)
    }

    fn bind_register(&mut self, source: &mut dyn Source, user: usize) -> Option<Address> {
        let register = self.steps[user].instruction.op0_register();
        for index in (user.saturating_sub(BINDING_REACH)..user).rev() {
            let (instruction, flow) = (self.steps[index].instruction, self.steps[index].flow);
            // Only moves may lie between, since they write nothing but their first operand.
            let is_move = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Lea);
            if self.steps[index + 1].is_label || flow != Flow::Plain || !is_move {
                return None;
            }
            if gpr(instruction.op0_register()) != gpr(register) {
                continue;
            }
            let target = match instruction.code() {
                Code::Lea_r64_m => rip_relative(&instruction),
                Code::Mov_r64_rm64 => self.bind_slot(source, &instruction),
                _ => None,
            }?;
            for step in &mut self.steps[index + 1..=user] {
                step.enterable = false;
            }
            return Some(target);
        }
        None
    }
}

/// The instructions in `bytes`, up to the first that is cut off or invalid.
pub fn decode(bytes: &[u8], pc: Address) -> impl Iterator<Item = Step> + '_ {
    Decoder::with_ip(64, bytes, pc.0, DecoderOptions::NONE)
        .into_iter()
        .take_while(|instruction| !instruction.is_invalid())
        .map(|instruction| Step {
            flow: flow(&instruction),
            instruction,
            is_label: false,
            enterable: true,
        })
}

/// The instruction at `pc`. `Err` holds the address at which a processor would fail to fetch it.
pub fn decode_one(source: &mut dyn Source, pc: Address) -> Result<Instruction, Address> {
    let mut bytes = [0; MAX_INSTRUCTION];
    let mut len = 0;
    while len < MAX_INSTRUCTION {
        match source.fetch(pc + len as u64, &mut bytes[len..]) {
            Some((more, _)) => len += more,
            None => break,
        }
    }
    let mut decoder = Decoder::with_ip(64, &bytes[..len], pc.0, DecoderOptions::NONE);
    let instruction = decoder.decode();
    match decoder.last_error() {
        iced_x86::DecoderError::NoMoreBytes => Err(pc + len as u64),
        _ => Ok(instruction),
    }
}

fn flow(instruction: &Instruction) -> Flow {
    let target = Address(instruction.near_branch_target());
    match instruction.code() {
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Flow::Jump(Target::Direct(target)),
        Code::Call_rel32_64 => Flow::Call(Target::Direct(target)),
        Code::Jmp_rm64 => Flow::Jump(Target::Unknown),
        Code::Call_rm64 => Flow::Call(Target::Unknown),
        Code::Retnq | Code::Retnq_imm16 => Flow::Return,
        Code::Syscall => Flow::Syscall,
        code if code.is_jcc_short_or_near() => Flow::Branch(target),
        code if code.is_loop() || code.is_loopcc() || code.is_jcx_short() => {
            Flow::CountedBranch(target)
        }
        _ => match instruction.flow_control() {
            FlowControl::Next if is_input(instruction) => Flow::Special,
            FlowControl::Next | FlowControl::Exception => Flow::Plain,
            _ => Flow::Special,
        },
    }
}

/// Whether the result depends on the machine, or would show a translated address.
fn is_input(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdpid | Lsl | Rdrand | Rdseed | Rdpmc | Rdpru => true,
        // These store the address of the last x87 instruction.
        Fxsave | Fxsave64 | Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 => true,
        _ => false,
    }
}

/// The address that a `rip`-relative operand names.
pub fn rip_relative(instruction: &Instruction) -> Option<Address> {
    instruction
        .is_ip_rel_memory_operand()
        .then(|| Address(instruction.ip_rel_memory_address()))
}

/// The pointer that a `rip`-relative operand loads, if it cannot change.
pub fn constant_operand(source: &mut dyn Source, instruction: &Instruction) -> Option<Address> {
    let slot = rip_relative(instruction).filter(|_| instruction.segment_prefix() == Register::None);
    source.constant(slot?)
}

/// The memory that an instruction may write.
pub fn stores<'a>(
    factory: &'a mut InstructionInfoFactory,
    instruction: &Instruction,
) -> impl Iterator<Item = &'a UsedMemory> + use<'a> {
    let used = factory.info(instruction).used_memory().iter();
    used.filter(|memory| writes(memory.access()))
}

pub fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}
