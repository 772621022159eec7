//! Instructions that are carried out, and instructions that fault.

use std::arch::asm;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use iced_x86::Decoder;
use reprise_abi::{Address, Gpr, Registers, VectorState};
use reprise_cpu::frame::initial_vectors;
use reprise_cpu::{Cpu, Outcome};

use crate::Bytes;

const AREA: u64 = 0x1000;

fn run(code: &[u8], registers: &mut Registers, vectors: &VectorState) -> Outcome {
    let instruction = Decoder::with_ip(64, code, registers.pc.0, 0).decode();
    let memory = Bytes::filled(AREA, 1024, 0xaa);
    Cpu::host().execute(&instruction, registers, &mut || vectors.clone(), &memory)
}

fn with(values: &[(Gpr, u64)]) -> Registers {
    let mut registers = Registers::default();
    for &(register, value) in values {
        registers[register] = value;
    }
    registers
}

fn after(code: &[u8], values: &[(Gpr, u64)]) -> Registers {
    let mut registers = with(values);
    let outcome = run(code, &mut registers, &initial_vectors());
    assert_eq!(outcome, Outcome::Done { writes: vec![] });
    assert_eq!(registers.pc, Address(code.len() as u64));
    registers
}

#[test]
fn cpuid_offers_nothing_past_avx2() {
    let cpuid = |leaf, subleaf| after(&[0x0f, 0xa2], &[(Gpr::Rax, leaf), (Gpr::Rcx, subleaf)]);
    let features = cpuid(7, 0)[Gpr::Rbx];
    assert_eq!(features >> 5 & 1 == 1, is_x86_feature_detected!("avx2"));
    assert_eq!(features >> 16 & 1, 0, "AVX-512");
    assert_eq!(cpuid(1, 0)[Gpr::Rbx] >> 24, 0, "the core's number");
    assert_eq!(cpuid(0xd, 0)[Gpr::Rbx], 832);
    assert_eq!(cpuid(0xd, 1).gprs, [0; 16], "xsavec and its kin");
    assert_eq!(after(&[0x0f, 0x01, 0xd0], &[])[Gpr::Rax] & !7, 0);
}

#[test]
fn the_model_is_the_one_that_the_kernel_names() {
    let listing = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let field = |name| {
        let mut fields = listing.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).unwrap().1.trim()
    };
    let [vendor, family, model] = ["vendor_id", "cpu family", "model"].map(field);
    let expected = format!("{vendor} family {family} model {model} (");
    assert!(Cpu::host().model().starts_with(&expected));
}

#[test]
fn the_time_stamp_is_the_real_one() {
    // SAFETY: every x86-64 processor has `rdtsc`.
    let now = || unsafe { std::arch::x86_64::_rdtsc() };
    let (before, registers) = (now(), after(&[0x0f, 0x31], &[]));
    assert!((before..=now()).contains(&(registers[Gpr::Rdx] << 32 | registers[Gpr::Rax])));
}

#[test]
fn rdrand_fills_its_operand_and_sets_carry() {
    let ones = [(Gpr::Rbx, u64::MAX)];
    let short = after(&[0x66, 0x0f, 0xc7, 0xf3], &ones);
    assert_eq!((short[Gpr::Rbx] | 0xffff, short.flags), (u64::MAX, 1));
    assert_eq!(after(&[0x0f, 0xc7, 0xf3], &ones)[Gpr::Rbx] >> 32, 0);
    let long = || after(&[0x48, 0x0f, 0xc7, 0xf3], &[])[Gpr::Rbx];
    assert_ne!(long(), long());
}

#[repr(align(64))]
struct Aligned([u8; 1024]);

/// Runs the instruction on the real processor with `$state` loaded, over bytes of 0xaa.
macro_rules! natively {
    ($instruction:literal, $state:expr, $mask:expr) => {{
        let (mut own, mut out) = (Aligned([0; 1024]), Aligned([0xaa; 1024]));
        // SAFETY: the areas are aligned and large enough for three components, `$state` is valid,
        // and the block ends by putting the thread's own registers back.
        unsafe {
            asm!(
                "xsave64 [{own}]", "xrstor64 [{state}]", "mov eax, {mask:e}",
                concat!($instruction, " [{out}]"),
                "mov eax, 7", "xrstor64 [{own}]",
                own = in(reg) &raw mut own, state = in(reg) &raw const $state,
                out = in(reg) &raw mut out, mask = in(reg) $mask,
                inout("eax") 7 => _, in("edx") 0,
            );
        }
        out.0
    }};
}

#[test]
fn saves_match_the_processors() {
    if !is_x86_feature_detected!("avx") {
        return;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut state = Aligned([0; 1024]);
    state.0[..832].copy_from_slice(&initial_vectors().0);
    for registers in [32..416, 576..832] {
        random.fill(&mut state.0[registers]);
    }
    state.0[512] = 7;
    let vectors = VectorState(state.0.to_vec());

    for mask in 0..8_u64 {
        let mut cases = vec![
            (0xae, 0x07, natively!("fxsave64", state, mask)),
            (0xae, 0x27, natively!("xsave64", state, mask)),
        ];
        if is_x86_feature_detected!("xsavec") {
            cases.push((0xc7, 0x27, natively!("xsavec64", state, mask)));
        }
        for (opcode, operand, mut real) in cases {
            let mut registers = with(&[(Gpr::Rax, mask), (Gpr::Rdi, AREA)]);
            let outcome = run(&[0x48, 0x0f, opcode, operand], &mut registers, &vectors);
            let Outcome::Done { writes } = outcome else {
                panic!("{outcome:?}")
            };
            let mut ours = Bytes::filled(AREA, 1024, 0xaa);
            for (address, bytes) in writes {
                ours.write(address, &bytes);
            }
            // The vendor's own: the x87 pointers, and the mask of valid `mxcsr` bits.
            for unrepeatable in [6..24, 28..32] {
                real[unrepeatable.clone()].copy_from_slice(&ours.bytes[unrepeatable]);
            }
            assert_eq!(ours.bytes, real, "{opcode:x} {operand:x}, mask {mask}");
        }
    }
}

static REPORT: AtomicI32 = AtomicI32::new(-1);

extern "C" fn report(signal: i32, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let saved = |index: i32| context.uc_mcontext.gregs[index as usize] as u64;
    // SAFETY: a fault has an address, and the pointer and length describe `words`.
    unsafe {
        let (code, address) = (info.si_code as u64, info.si_addr() as u64);
        let (trapno, pc) = (saved(libc::REG_TRAPNO), saved(libc::REG_RIP));
        let words = [signal as u64, code, address, trapno, pc];
        libc::write(REPORT.load(Ordering::Relaxed), words.as_ptr().cast(), 40);
        libc::_exit(0);
    }
}

/// Runs `code` in a child. Returns where it lay, and the signal, code, address, exception and pc.
fn native_fault(code: &[u8]) -> (Address, [u64; 5]) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the page is fresh and larger than `code`. The child makes only calls that are safe
    // after a fork, and ends in the handler.
    let page = unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = libc::mmap(std::ptr::null_mut(), 4096, 7, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        std::ptr::copy(code.as_ptr(), page.cast(), code.len());
        let child = libc::fork();
        if child == 0 {
            REPORT.store(writer.as_raw_fd(), Ordering::Relaxed);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = report as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            for signal in [libc::SIGSEGV, libc::SIGILL, libc::SIGTRAP] {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
            asm!("jmp {}", in(reg) page, in("rdi") 8, in("rcx") 9, options(noreturn));
        }
        libc::waitpid(child, std::ptr::null_mut(), 0);
        page
    };
    drop(writer);
    let words = [(); 5].map(|()| {
        let mut word = [0; 8];
        reader.read_exact(&mut word).unwrap();
        u64::from_le_bytes(word)
    });
    (Address(page as u64), words)
}

#[test]
fn faults_match_the_kernels() {
    let cases: [(&str, &[u8]); 10] = [
        ("int3", &[0xcc]),
        ("int 3", &[0xcd, 3]),
        ("int 4", &[0xcd, 4]),
        ("int 0x21", &[0xcd, 0x21]),
        ("int1", &[0xf1]),
        ("hlt", &[0xf4]),
        ("ud2", &[0x0f, 0x0b]),
        ("no instruction", &[0x06]),
        ("misaligned fxsave", &[0x0f, 0xae, 0x07]),
        ("xgetbv of no register", &[0x0f, 0x01, 0xd0]),
    ];
    for (name, code) in cases {
        let (pc, real) = native_fault(code);
        let mut registers = with(&[(Gpr::Rdi, 8), (Gpr::Rcx, 9)]);
        registers.pc = pc;
        let Outcome::Fault(fault) = run(code, &mut registers, &initial_vectors()) else {
            panic!("{name} ran")
        };
        let (signal, code) = (fault.signal as u64, fault.code as u64);
        let ours = [signal, code, fault.address.0, fault.trapno, registers.pc.0];
        assert_eq!(ours, real, "{name}");
        assert_eq!(fault.after, registers.pc != pc, "{name}");
    }
}
