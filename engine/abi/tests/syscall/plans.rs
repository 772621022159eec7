//! What a plan says without any call being made.

use libc::{EINVAL, ENOSYS, ENOTTY};
use reprise_abi::syscall::Sysno::{self, *};
use reprise_abi::syscall::{Blocking, Call, Plan, paths, sent};
use reprise_abi::{Address, AddressRange, Memory, Unreadable};

use crate::bench::{Bench, Own};

fn plan<const N: usize>(sysno: Sysno, args: [u64; N]) -> Plan {
    Plan::new(Call::new(sysno, args), &Own).unwrap()
}

#[test]
fn refusals_are_named() {
    let unknown = Call {
        number: 999,
        args: [0; 6],
    };
    for (call, name, errno, expected) in [
        (unknown, "system call 999", ENOSYS, false),
        (Call::new(rseq, []), "rseq", ENOSYS, true),
        (Call::new(clone3, []), "clone3", ENOSYS, true),
        (
            Call::new(io_uring_setup, []),
            "io_uring_setup",
            ENOSYS,
            false,
        ),
        (Call::new(shmat, []), "shmat", ENOSYS, false),
        (Call::new(ioctl, [0, 0x1234]), "ioctl 0x1234", ENOTTY, false),
        (Call::new(fcntl, [0, 777]), "fcntl 777", EINVAL, false),
        (Call::new(prctl, [22]), "prctl 22", EINVAL, false),
    ] {
        let refusal = Plan::new(call, &Own).unwrap_err();
        assert_eq!(refusal.to_string(), name);
        assert_eq!((refusal.errno, refusal.expected), (errno, expected));
    }
}

#[test]
fn arguments_rule_waiting_out() {
    let mut b = Bench::new();
    let (zero, second) = (b.words(&[0, 0]), b.words(&[1, 0]));
    let [no_hang, no_wait, no_block] =
        [libc::WNOHANG, libc::MSG_DONTWAIT, libc::O_NONBLOCK].map(|flag| flag as u64);
    for (sysno, arg, never, maybe) in [
        (poll, 2, 1 << 32, u64::MAX),
        (epoll_wait, 3, 0, 1),
        (ppoll, 2, zero, 0),
        (select, 4, zero, second),
        (wait4, 2, no_hang, 0),
        (recvmsg, 2, no_wait, 0),
        (openat, 2, no_block, 0),
        (futex, 1, libc::FUTEX_WAKE as u64, libc::FUTEX_WAIT as u64),
        (fcntl, 1, libc::F_SETLK as u64, libc::F_SETLKW as u64),
    ] {
        for (value, blocking) in [(never, Blocking::Never), (maybe, Blocking::Maybe)] {
            let mut args = [0; 6];
            args[arg] = value;
            assert_eq!(plan(sysno, args).blocking(), blocking, "{sysno}");
        }
    }
}

#[test]
fn temporary_masks() {
    let mut b = Bench::new();
    let mask = b.words(&[0x4200]);
    let pair = b.words(&[mask, 8]);
    for plan in [
        plan(rt_sigsuspend, [mask, 8]),
        plan(ppoll, [0, 0, 0, mask, 8]),
        plan(pselect6, [0, 0, 0, 0, 0, pair]),
        plan(epoll_pwait, [0, 0, 0, 0, mask, 8]),
        plan(epoll_pwait2, [0, 0, 0, 0, mask, 8]),
    ] {
        assert_eq!(plan.temporary_mask(), Some(0x4200), "{}", plan.call());
    }
    assert_eq!(plan(ppoll, [0, 0, 0, 0, 8]).temporary_mask(), None);
    assert_eq!(plan(rt_sigsuspend, [mask, 4]).temporary_mask(), None);
}

#[test]
fn sent_data_ends_with_the_result() {
    let mut b = Bench::new();
    let parts = b.words(&[100, 4, 200, 0, 300, 8, 400, 8]);
    let header = b.words(&[0, 0, parts, 4, 0, 0, 0]);
    let ranges = [(100, 4), (300, 2)].map(|(at, len)| AddressRange::sized(Address(at), len));
    for call in [
        Call::new(writev, [5, parts, 4]),
        Call::new(sendmsg, [5, header]),
    ] {
        assert_eq!(sent(&call, 6, &Own), Some((5, ranges.to_vec())));
        assert_eq!(sent(&call, -4, &Own), None);
    }
    let plain = |sysno| sent(&Call::new(sysno, [1, 100, 9]), 4, &Own);
    assert_eq!(plain(write), Some((1, ranges[..1].to_vec())));
    assert_eq!(plain(read), None);
}

#[test]
fn path_arguments() {
    let of = |sysno| Vec::from_iter(paths(&Call::new(sysno, [10, 11, 12, 13])).map(|path| path.0));
    assert_eq!(of(renameat2), [11, 13]);
    assert_eq!(of(symlinkat), [10, 12]);
    assert_eq!(of(execve), [10]);
    assert_eq!(of(read), []);
}

/// A little memory at a low address, full of numbers that make likely pointers and lengths.
struct Noise(Vec<u8>);

impl Memory for Noise {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let rest = self.0.get(address.0 as usize..);
        let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(Unreadable(address))?);
        Ok(())
    }
}

#[test]
fn wild_arguments_keep_the_setup_inside_scratch() {
    fn value(random: &mut fastrand::Rng) -> u64 {
        match random.u8(..8) {
            0 => random.u64(..),
            1 => u64::MAX - random.u64(..4),
            2..5 => random.u64(..20),
            _ => random.u64(..1100) * 8,
        }
    }
    let random = &mut fastrand::Rng::with_seed(1);
    let noise = Noise(
        (0..1024)
            .flat_map(|_| value(random).to_le_bytes())
            .collect(),
    );
    let mut moved = 0;
    for number in (0..480).cycle().take(480 * 500) {
        let args = [(); 6].map(|()| value(random));
        let Ok(mut plan) = Plan::new(Call { number, args }, &noise) else {
            continue;
        };
        let len = plan.scratch_len().min(random.u64(..4096));
        let scratch = AddressRange::sized(Address(4096), len);
        for (address, bytes) in plan.redirect(scratch, &noise) {
            assert!(scratch.covers(AddressRange::sized(address, bytes.len() as u64)));
            moved += 1;
        }
        for (_, bytes) in plan.written(value(random) as i64, &noise) {
            assert!(!bytes.is_empty());
        }
    }
    assert!(moved > 1000, "only {moved} buffers moved");
}
