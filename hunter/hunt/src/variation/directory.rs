//! The order in which a folder is listed. ext4 goes by a hash with a seed for each disk.

use std::fs;
use std::ops::Range;

use reprise_abi::syscall::Sysno;
use reprise_recorder::directed::CallChange;

use super::{NextCall, Variation};
use crate::CauseKind;
use crate::step::mix;

/// Where a `linux_dirent64` has the position of the next one, its own length, and its name.
const NEXT: Range<usize> = 8..16;
const LENGTH: usize = 16;
const NAME: usize = 19;

/// The orders by name come first, since at least one of them differs from the disk's.
const ORDERS: [&str; 4] = [
    "by name",
    "by name, backward",
    "in another order",
    "in another order",
];

fn name(entry: &[u8]) -> &[u8] {
    entry[NAME..]
        .split(|&byte| byte == 0)
        .next()
        .unwrap_or_default()
}

/// Sorts what one `getdents64` has given. The positions stay, so that the next call goes on rightly.
fn reorder(bytes: &mut [u8], value: u8) {
    let (mut rest, mut entries) = (&*bytes, Vec::new());
    while let Some(&[low, high]) = rest.get(LENGTH..LENGTH + 2) {
        let len = usize::from(u16::from_le_bytes([low, high]));
        let Some((entry, after)) = rest.split_at_checked(len).filter(|_| len > NAME) else {
            return;
        };
        entries.push(entry.to_vec());
        rest = after;
    }
    let positions = Vec::from_iter(entries.iter().map(|entry| entry[NEXT].to_vec()));
    match value {
        0 => entries.sort_by(|a, b| name(a).cmp(name(b))),
        1 => entries.sort_by(|a, b| name(b).cmp(name(a))),
        _ => entries.sort_by_key(|entry| mix((value, name(entry)))),
    }
    // Most file systems give these first, and some programs count on it.
    entries.sort_by_key(|entry| !matches!(name(entry), b"." | b".."));
    for (entry, position) in entries.iter_mut().zip(positions) {
        entry[NEXT].copy_from_slice(&position);
    }
    let sorted = entries.concat();
    bytes[..sorted.len()].copy_from_slice(&sorted);
}

pub struct Directory;

impl Variation for Directory {
    fn kind(&self) -> CauseKind {
        CauseKind::DirectoryOrder
    }

    fn values(&self) -> u8 {
        ORDERS.len() as u8
    }

    fn is_global(&self) -> bool {
        true
    }

    fn remedies(&self) -> Range<u8> {
        0..self.values()
    }

    fn fault(&self, _: u8, at: &str) -> String {
        format!("the folder that is read{at} lists its files as this disk does")
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        let (tid, descriptor) = (next.execution.tid(next.thread), next.call.int(0));
        // The kernel's own folders have the same order on every machine.
        next.call.sysno() == Some(Sysno::getdents64)
            && fs::read_link(format!("/proc/{tid}/fd/{descriptor}"))
                .is_ok_and(|path| !path.starts_with("/proc") && !path.starts_with("/sys"))
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        next.change(CallChange::Rewrite(Box::new(move |bytes| {
            reorder(bytes, value)
        })));
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let order = ORDERS[usize::from(value) % ORDERS.len()];
        format!("the folder that is read{at} lists its files {order}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(names: &[&str]) -> Vec<u8> {
        let entry = |(position, name): (u64, &&str)| {
            let len = (NAME + name.len() + 1).next_multiple_of(8);
            let mut entry = [mix(name).to_le_bytes(), position.to_le_bytes()].concat();
            entry.extend(
                (len as u16)
                    .to_le_bytes()
                    .iter()
                    .chain(&[8])
                    .chain(name.as_bytes()),
            );
            entry.resize(len, 0);
            entry
        };
        (1..).zip(names).flat_map(entry).collect()
    }

    #[test]
    fn entries_move_whole_and_positions_stay() {
        let mut bytes = listing(&["b", ".", "a longer name", "c"]);
        reorder(&mut bytes, 0);
        assert_eq!(bytes, listing(&[".", "a longer name", "b", "c"]));
        reorder(&mut bytes, 1);
        assert_eq!(bytes, listing(&[".", "c", "b", "a longer name"]));
    }
}
