//! The seccomp filters that turn a system call into a stop.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use reprise_translator::runtime::Routine;

const fn instruction(code: u32, k: u32, skip_if_not: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_not,
        k,
    }
}

/// Reports the runtime's trap. Any other call is one that the tracer has set up.
pub fn report_traps() -> [sock_filter; 6] {
    let ip = std::mem::offset_of!(libc::seccomp_data, instruction_pointer) as u32;
    let trapped = Routine::Trapped.address().0 as u32;
    [
        instruction(BPF_LD | BPF_W | BPF_ABS, ip, 0),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, trapped, 3),
        instruction(BPF_LD | BPF_W | BPF_ABS, ip + 4, 0),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 0, 1),
        instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE, 0),
        instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}

/// Reports every call: a `sock_fprog` that expects to lie at `address`, and its one instruction.
pub fn report_all(address: u64) -> Vec<u8> {
    let report = u64::from(libc::SECCOMP_RET_TRACE) << 32 | u64::from(BPF_RET | BPF_K);
    [1, address + 16, report].map(u64::to_le_bytes).concat()
}
