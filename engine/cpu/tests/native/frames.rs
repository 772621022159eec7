//! Signal frames and alternate stacks.

use std::sync::OnceLock;

use reprise_abi::{Address, Gpr, Memory, Registers, SignalInfo, SignalSet};
use reprise_cpu::frame::{Action, AltStack, Delivery, Frame, Trap, initial_vectors};

use crate::Bytes;

const SA_RESTORER: i32 = 0x0400_0000;
const AUTODISARM: u32 = 1 << 31;

fn stack(base: u64, flags: u32, size: u64) -> AltStack {
    let base = Address(base);
    AltStack { base, flags, size }
}

fn sigaltstack(new: Option<AltStack>) -> Result<AltStack, i32> {
    let new = new.map(AltStack::to_bytes);
    let new = new.as_ref().map_or(std::ptr::null(), |new| new.as_ptr());
    let mut old = Bytes::filled(0, AltStack::SIZE, 0);
    // SAFETY: both buffers have the size of a `stack_t`. A thread that names a stack which is not
    // there takes no signal.
    match unsafe { libc::syscall(libc::SYS_sigaltstack, new, old.bytes.as_mut_ptr()) } {
        0 => Ok(AltStack::read(&old, Address::NULL).unwrap()),
        _ => Err(std::io::Error::last_os_error().raw_os_error().unwrap()),
    }
}

fn delivery(sp: u64, flags: i32) -> Delivery {
    let mut registers = Registers {
        gprs: std::array::from_fn(|index| index as u64 + 100),
        pc: Address(0x40_1000),
        flags: 0x603,
        ..Registers::default()
    };
    registers[Gpr::Rsp] = sp;
    Delivery {
        info: SignalInfo::for_fault(libc::SIGSEGV, 1, Address(8)),
        action: Action {
            handler: Address(0x40_2000),
            flags: (flags | SA_RESTORER) as u64,
            ..Action::default()
        },
        registers,
        vectors: initial_vectors(),
        saved_mask: SignalSet::of(libc::SIGINT),
        trap: Trap::default(),
    }
}

fn at_sigreturn(frame: Address) -> Registers {
    let mut registers = Registers::default();
    registers[Gpr::Rsp] = frame.0 + 8;
    registers.flags = 0x202;
    registers
}

#[test]
fn sigaltstack_answers_as_the_kernel_does() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut model = AltStack::default();
    let own = sigaltstack(Some(model)).unwrap();
    let sp = Address(&raw const own as u64);
    for _ in 0..500 {
        let flags = random.u32(..4) | if random.bool() { AUTODISARM } else { 0 };
        let size = [0, 2047, 1 << 16][random.usize(..3)];
        let new = random.bool().then(|| stack(0x1_0000, flags, size));
        assert_eq!(model.change(new, sp), sigaltstack(new), "{new:?}");
    }
    sigaltstack(Some(own)).unwrap();
}

#[test]
fn a_frame_matches_the_kernels() {
    const SIZE: usize = 1 << 16;
    /// The address of the kernel's frame, and the stack as the handler found it.
    static SEEN: OnceLock<(Address, Bytes)> = OnceLock::new();
    extern "C" fn handler(_: i32, _: &libc::siginfo_t, context: &libc::ucontext_t) {
        let frame = Address(std::ptr::from_ref(context) as u64 - 8);
        let top = Address(context.uc_stack.ss_sp as u64) + SIZE as u64;
        // SAFETY: the frame lies on the alternate stack, and nothing above it changes meanwhile.
        let bytes = unsafe { std::slice::from_raw_parts(frame.0 as _, (top - frame) as usize) };
        let (start, bytes) = (frame, bytes.to_vec());
        SEEN.get_or_init(|| (frame, Bytes { start, bytes }));
    }

    let mut room = vec![0xaa_u8; SIZE];
    let mut alternate = stack(room.as_mut_ptr() as u64, 0, SIZE as u64);
    let own = sigaltstack(Some(alternate)).unwrap();
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: the handler runs inside `raise`, where it is free to allocate.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = flags;
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        libc::raise(libc::SIGUSR1);
    }
    sigaltstack(Some(own)).unwrap();

    // Take the kernel's frame apart, and put it together again.
    let (address, real) = SEEN.get().unwrap();
    let word = |offset| real.read_u64(*address + offset).unwrap();
    let restored = Frame::restore(&at_sigreturn(*address), &mut alternate, real).unwrap();
    let mut delivery = delivery(0, flags);
    delivery.info = SignalInfo(real.bytes[312..440].try_into().unwrap());
    delivery.action.restorer = Address(word(0));
    (delivery.registers, delivery.vectors) = (restored.registers, restored.vectors);
    delivery.saved_mask = restored.mask;
    let blank = Bytes::filled(alternate.base.0, SIZE, 0xaa);
    let mut ours = Frame::build(&delivery, &mut alternate, &blank).unwrap();

    assert_eq!(delivery.info.signal(), libc::SIGUSR1);
    assert_eq!(delivery.info.sender().0 as u32, std::process::id());
    // The kernel's vector area may be larger, and then its whole frame lies lower.
    let area = (word(232) - address.0) as usize;
    assert_eq!(
        ours.bytes[232..240],
        (ours.address.0 + area as u64).to_le_bytes()
    );
    ours.bytes[232..240].copy_from_slice(&real.bytes[232..240]);
    assert_eq!(ours.bytes[..area], real.bytes[..area]);
    let xmm_and_magic = area + 160..area + 468;
    assert_eq!(ours.bytes[xmm_and_magic.clone()], real.bytes[xmm_and_magic]);
}

#[test]
fn sigreturn_undoes_a_delivery_and_rearms_the_stack() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..100 {
        let armed = stack(0x1_0000, AUTODISARM, random.u64(2048..0x2000));
        let mut alternate = armed;
        let flags = if random.bool() { libc::SA_ONSTACK } else { 0 };
        let mut delivery = delivery(random.u64(0x1_3000..0x1_4000), flags);
        for registers in [160..416, 576..832] {
            random.fill(&mut delivery.vectors.0[registers]);
        }
        delivery.vectors.0[512] = 6;
        let mut memory = Bytes::filled(0x1_0000, 0x4000, random.u8(..));
        let frame = Frame::build(&delivery, &mut alternate, &memory).unwrap();
        assert_eq!(frame.registers.sp().0 % 16, 8);
        assert_eq!(frame.registers.flags, 0x203, "the direction flag is clear");
        assert!(frame.address + frame.bytes.len() as u64 <= delivery.registers.sp() - 128);
        assert_eq!(alternate, AltStack::default());

        memory.write(frame.address, &frame.bytes);
        let back = Frame::restore(&at_sigreturn(frame.address), &mut alternate, &memory).unwrap();
        assert_eq!(back.registers, delivery.registers);
        assert_eq!(back.vectors, delivery.vectors);
        assert_eq!((back.mask, alternate), (delivery.saved_mask, armed));
    }
}

#[test]
fn a_handlers_edits_count_as_far_as_they_are_legal() {
    let mut memory = Bytes::filled(0x1_0000, 0x4000, 0);
    let mut alternate = AltStack::default();
    let frame = Frame::build(&delivery(0x1_4000, 0), &mut alternate, &memory).unwrap();
    memory.write(frame.address, &frame.bytes);
    let area = Address(memory.read_u64(frame.address + 232).unwrap());
    let (pc, flags, mask) = (176, 184, 304);
    for field in [pc, flags, mask] {
        memory.write(frame.address + field, &[0xff; 8]);
    }
    let (mxcsr, xmm0, header) = (24, 160, 512);
    for (field, len) in [(mxcsr, 4), (xmm0, 16), (header, 64)] {
        memory.write(area + field, &vec![0xff; len]);
    }
    let back = Frame::restore(&at_sigreturn(frame.address), &mut alternate, &memory).unwrap();
    assert_eq!(back.registers.pc, Address(u64::MAX));
    assert_eq!(back.registers.flags, 0x4_0ed7);
    assert!(back.mask.contains(libc::SIGTERM) && !back.mask.contains(libc::SIGKILL));
    assert_eq!(back.vectors.xmm(0), Some([0xff; 16]));
    assert_eq!(back.vectors.0[24..28], [0xff, 0xff, 0, 0]);
    assert_eq!(back.vectors.0[513..576], [0; 63]);
}

#[test]
fn a_full_alternate_stack_takes_no_frame() {
    let mut alternate = stack(0x1_0000, 0, 2048);
    let memory = Bytes::filled(0x1_0000, 2048, 0);
    let first = Frame::build(
        &delivery(0x9_0000, libc::SA_ONSTACK),
        &mut alternate,
        &memory,
    );
    let sp = first.unwrap().registers.sp();
    assert_eq!(
        Frame::build(&delivery(sp.0, 0), &mut alternate, &memory),
        None
    );
    assert_eq!(alternate.change(Some(alternate), sp), Err(libc::EPERM));
}
