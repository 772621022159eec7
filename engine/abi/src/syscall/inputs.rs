//! What a call takes from the program's memory: data that it sends, and path names.

use std::mem::offset_of;

use syscalls::Sysno;

use super::rule::Rule;
use super::vectors::{MESSAGE_LEN, MMSGHDR, Vector};
use super::{Call, table};
use crate::{Address, AddressRange, Memory};

/// For a call that sent data from memory: the descriptor, and the bytes that went out, in order.
///
/// `vmsplice` counts as sending, though on the reading end of a pipe it receives.
pub fn sent(call: &Call, result: i64, memory: &dyn Memory) -> Option<(i32, Vec<AddressRange>)> {
    let count = u64::try_from(result).ok()?;
    let address = call.pointer(1);
    let message = |header, len| {
        let vector = Vector::of_message(header, memory)?;
        Some(first_bytes(vector.parts(memory), len))
    };
    let ranges = match call.sysno()? {
        Sysno::write | Sysno::pwrite64 | Sysno::sendto => first_bytes([(address, count)], count),
        Sysno::writev | Sysno::pwritev | Sysno::pwritev2 | Sysno::vmsplice => {
            first_bytes(Vector::of_call(call).parts(memory), count)
        }
        Sysno::sendmsg => message(address, count)?,
        Sysno::sendmmsg => {
            let mut ranges = Vec::new();
            for header in (0..count).map(|index| address + index * MMSGHDR) {
                let len = memory.read_u32(header + MESSAGE_LEN).ok()?;
                ranges.extend(message(header, len.into())?);
            }
            ranges
        }
        _ => return None,
    };
    Some((call.int(0), ranges))
}

/// The data that a call is about to send from memory, unless that is in several messages.
pub fn offered(call: &Call, memory: &dyn Memory) -> Option<Vec<AddressRange>> {
    // The kernel takes less than 2 GB at once.
    let most = match call.sysno()? {
        Sysno::sendmmsg => return None,
        Sysno::write | Sysno::pwrite64 | Sysno::sendto => call.args[2].min(1 << 31),
        _ => 1 << 31,
    };
    Some(sent(call, most as i64, memory)?.1)
}

/// The descriptors that a call with this result has passed over a Unix socket.
pub fn sent_descriptors(call: &Call, result: i64, memory: &dyn Memory) -> Vec<i32> {
    const HEAD: usize = size_of::<libc::cmsghdr>();
    let messages = match call.sysno() {
        Some(Sysno::sendmsg) => 1,
        Some(Sysno::sendmmsg) => result.max(0) as u64,
        _ => 0,
    };
    let mut descriptors = Vec::new();
    for header in (0..messages).map(|index| call.pointer(1) + index * MMSGHDR) {
        let field = |offset: usize| memory.read_u64(header + offset as u64).unwrap_or(0);
        let start = Address(field(offset_of!(libc::msghdr, msg_control)));
        let control = memory.read_vec(start, field(offset_of!(libc::msghdr, msg_controllen)));
        let mut rest = control.as_deref().unwrap_or_default();
        while let Some(len) = rest.first_chunk().copied().map(usize::from_le_bytes)
            && (HEAD..=rest.len()).contains(&len)
        {
            // After its length come its level, its type and its data.
            let words = rest[8..len].as_chunks().0.iter().copied();
            let words = Vec::from_iter(words.map(i32::from_le_bytes));
            if let [libc::SOL_SOCKET, libc::SCM_RIGHTS, sent @ ..] = &words[..] {
                descriptors.extend(sent);
            }
            rest = rest.get(len.next_multiple_of(8)..).unwrap_or_default();
        }
    }
    descriptors
}

/// For a call that receives data into memory: where the first `count` bytes go, in order.
pub fn received(call: &Call, count: u64, memory: &dyn Memory) -> Option<Vec<AddressRange>> {
    let address = call.pointer(1);
    Some(match call.sysno()? {
        Sysno::read | Sysno::pread64 | Sysno::recvfrom => first_bytes([(address, count)], count),
        Sysno::readv | Sysno::preadv | Sysno::preadv2 => {
            first_bytes(Vector::of_call(call).parts(memory), count)
        }
        Sysno::recvmsg => first_bytes(Vector::of_message(address, memory)?.parts(memory), count),
        _ => return None,
    })
}

fn first_bytes(
    parts: impl IntoIterator<Item = (Address, u64)>,
    mut left: u64,
) -> Vec<AddressRange> {
    let cut = |(start, len): (Address, u64)| {
        let len = len.min(left);
        left -= len;
        (len > 0).then(|| AddressRange::sized(start, len))
    };
    parts.into_iter().filter_map(cut).collect()
}

/// The arguments that are path names, in order. Null ones are left out.
pub fn paths(call: &Call) -> impl Iterator<Item = Address> + use<> {
    let call = *call;
    // The table leaves out the calls that replace the address space.
    let rules = match call.sysno() {
        Some(Sysno::execve) => &[Rule::Path(0)],
        Some(Sysno::execveat) => &[Rule::Path(1)],
        _ => table::rules(&call).unwrap_or_default(),
    };
    rules.iter().filter_map(move |rule| match *rule {
        Rule::Path(arg) => Some(call.pointer(arg)).filter(|path| !path.is_null()),
        _ => None,
    })
}
