//! The kernel's `struct timespec`.

use std::time::Duration;

use crate::{Address, Memory, Unreadable};

/// `None` for bytes that the kernel would neither write nor accept.
#[inline]
pub fn decode(bytes: &[u8]) -> Option<Duration> {
    let ([seconds, nanoseconds], []) = bytes.as_chunks() else {
        return None;
    };
    let seconds = i64::from_le_bytes(*seconds).try_into().ok()?;
    let nanoseconds = u64::from_le_bytes(*nanoseconds);
    (nanoseconds < 1_000_000_000).then(|| Duration::new(seconds, nanoseconds as u32))
}

/// Reads one from memory, likewise.
pub fn read(memory: &dyn Memory, address: Address) -> Result<Option<Duration>, Unreadable> {
    let mut bytes = [0; 16];
    memory.read(address, &mut bytes).map(|()| decode(&bytes))
}

/// The bytes of one.
pub fn encode(time: Duration) -> Vec<u8> {
    let words = [time.as_secs(), time.subsec_nanos().into()];
    words.map(u64::to_le_bytes).concat()
}
