//! Calls whose outputs the table's rules cannot describe.

use std::ops::Range;

use super::buffer::{Buffer, Count, Extent, Slot, When};
use super::call::int_count;
use super::rule::Rule::{AtMost, Fixed, Measured, Sets, Waits, WaitsTime};
use super::rule::{Array, array, out_if};
use super::{Plan, Refusal, Setting};
use crate::{Address, Memory, PAGE_SIZE, timespec};

type Planned = Result<(), Refusal>;

/// The bytes in a set of `bits` bits, which the kernel keeps in whole words.
fn bitmap_len(bits: u64) -> u64 {
    bits.div_ceil(64) * 8
}

/// Only `revents` goes back, since another thread may edit the other fields for the next call.
pub(super) fn poll(plan: &mut Plan, _: &dyn Memory) -> Planned {
    const REVENTS: Range<u64> = 6..8;
    let stride = size_of::<libc::pollfd>() as u64;
    let entries = plan.argument(0, plan.call().count(1) * stride);
    let extent = Extent::Fields(stride, &[REVENTS]);
    plan.add(entries.when(When::SuccessOrInterrupted).extent(extent));
    Ok(())
}

pub(super) fn select(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let len = bitmap_len(plan.call().count(0));
    // The kernel stops at the end of its descriptor table, so a program gets away with passing
    // its limit on open files along with ordinary sets. What follows those is not ours to copy.
    let rule = match len <= size_of::<libc::fd_set>() as u64 {
        true => Fixed,
        false => AtMost,
    };
    plan.apply(&[1, 2, 3].map(|arg| rule(arg, len, When::SUCCESS)), memory)
}

/// The last argument of `pselect6` points at the mask's address and size.
pub(super) fn pselect_mask(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let pair = plan.call().pointer(5);
    if !pair.is_null()
        && let (Ok(mask), Ok(size)) = (memory.read_u64(pair), memory.read_u64(pair + 8))
    {
        plan.mask(Address(mask), size, memory);
    }
    Ok(())
}

pub(super) fn epoll_timeout(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let time = plan.call().pointer(3);
    if !time.is_null()
        && let Ok(Some(timeout)) = timespec::read(memory, time)
    {
        plan.timeout = Some((3, timeout));
    }
    Ok(())
}

pub(super) fn clock_nanosleep(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    if plan.call().int(1) & libc::TIMER_ABSTIME != 0 {
        return Ok(());
    }
    plan.apply(&[out_if::<libc::timespec>(3, When::Interrupted)], memory)
}

pub(super) fn recvfrom(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let data = plan.array(Array {
        streams: true,
        ..array::<u8>(1, 2)
    });
    // With `MSG_TRUNC`, TCP counts bytes that it throws away unwritten.
    let overwritten = plan.call().int(3) & libc::MSG_TRUNC == 0;
    plan.add(Buffer {
        overwritten,
        ..data
    });
    plan.apply(&[Measured(4, 5)], memory)
}

pub(super) fn getsockopt(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    const TCP_ZEROCOPY_RECEIVE: i32 = 35;
    let call = plan.call();
    match (call.int(1), call.int(2)) {
        // The first measures its buffer in instructions, and the second maps pages.
        (libc::SOL_SOCKET, libc::SO_GET_FILTER) | (libc::SOL_TCP, TCP_ZEROCOPY_RECEIVE) => {
            Err(Refusal::of_request(call, 2))
        }
        _ => plan.apply(&[Measured(3, 4)], memory),
    }
}

/// With no time to linger for, a socket is reset at once.
pub(super) fn setsockopt(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let call = plan.call();
    let is_set = |offset| memory.read_u32(call.pointer(3) + offset).unwrap_or(0) != 0;
    match (call.int(1), call.int(2)) {
        (libc::SOL_SOCKET, libc::SO_LINGER) if is_set(0) && is_set(4) => {
            plan.apply(&[Sets(Setting::Linger)], memory)
        }
        _ => Ok(()),
    }
}

/// The kernel knows a futex by its address, so its word never moves.
pub(super) fn futex(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    use libc::*;
    let call = plan.call();
    let (rules, word): (&[_], _) = match call.int(1) & FUTEX_CMD_MASK {
        FUTEX_WAIT | FUTEX_WAIT_BITSET => (&[WaitsTime(3)], None),
        FUTEX_WAKE | FUTEX_WAKE_BITSET | FUTEX_REQUEUE | FUTEX_CMP_REQUEUE => (&[], None),
        FUTEX_WAKE_OP | FUTEX_CMP_REQUEUE_PI => (&[], Some(4)),
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => (&[Waits], Some(0)),
        FUTEX_TRYLOCK_PI | FUTEX_UNLOCK_PI => (&[], Some(0)),
        FUTEX_WAIT_REQUEUE_PI => (&[Waits], Some(4)),
        _ => return Err(Refusal::of_request(call, 1)),
    };
    if let Some(arg) = word {
        plan.add(Buffer::pinned(call.pointer(arg), 4).when(When::Always));
    }
    plan.apply(rules, memory)
}

/// One byte for each page. A hole in the range fails the call after it has written some.
pub(super) fn mincore(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let pages = plan.call().args[1].div_ceil(PAGE_SIZE);
    plan.apply(&[Fixed(2, pages, When::Always)], memory)
}

pub(super) fn get_mempolicy(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let len = bitmap_len(plan.call().args[2].saturating_sub(1));
    plan.apply(&[Fixed(1, len, When::SUCCESS)], memory)
}

pub(super) fn sched_getattr(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    plan.apply(&[Fixed(1, plan.call().count(2), When::SUCCESS)], memory)
}

/// The result counts the text, which follows the message's type.
pub(super) fn msgrcv(plan: &mut Plan, _: &dyn Memory) -> Planned {
    let message = plan.argument(1, plan.call().args[2].saturating_add(8));
    plan.add(message.extent(Extent::prefix(Count::Result, 1, 8)));
    Ok(())
}

/// `SIOCGIFCONF` takes a length, which it updates, and a pointer to the list that it fills.
pub(super) fn interface_list(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    let header = plan.call().pointer(2);
    if let (Ok(room), Ok(list)) = (memory.read_u32(header), memory.read_u64(header + 8)) {
        const LENGTH: Range<u64> = 0..4;
        let length = plan.add(plan.argument(2, 16).extent(Extent::Fields(16, &[LENGTH])));

        let list = Buffer::behind(Slot::Field(length.at(8)), Address(list), int_count(room));
        plan.add(list.extent(Extent::bytes(Count::Field(length))));
    }
    Ok(())
}

/// `FS_IOC_FIEMAP` takes a header that says how many extents there is room for after it.
pub(super) fn extent_map(plan: &mut Plan, memory: &dyn Memory) -> Planned {
    const HEADER: u64 = 32;
    const EXTENT: u64 = 56;
    const ROOM: u64 = 24;
    let room = memory.read_u32(plan.call().pointer(2) + ROOM).unwrap_or(0);
    let len = HEADER + EXTENT * u64::from(room);
    plan.apply(&[AtMost(2, len, When::Always)], memory)
}
