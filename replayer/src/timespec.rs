//! The kernel's `struct timespec`.

use std::time::Duration;

pub const LEN: u64 = 16;

/// `None` for bytes that the kernel would neither write nor accept.
pub fn decode(bytes: &[u8]) -> Option<Duration> {
    let ([seconds, nanoseconds], []) = bytes.as_chunks() else {
        return None;
    };
    let seconds = i64::from_le_bytes(*seconds).try_into().ok()?;
    let nanoseconds = u64::from_le_bytes(*nanoseconds);
    (nanoseconds < 1_000_000_000).then(|| Duration::new(seconds, nanoseconds as u32))
}

pub fn encode(time: Duration) -> Vec<u8> {
    let words = [time.as_secs(), time.subsec_nanos().into()];
    words.map(u64::to_le_bytes).concat()
}
