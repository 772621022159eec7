//! The most that a trace may ask of its reader. Compression lets a few bytes claim gigabytes, so
//! each claim is checked before memory is spent on it. `docs/trace-format.md` lists these too.

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The bytes in one piece of a stored file.
pub const FILE_PIECE: usize = 4 << 20;
/// The bytes in a file that is needed whole: a binary, or a source.
pub const WHOLE_FILE: u64 = 16 << 30;
/// The bytes that the events of one chunk have stored apart.
pub const BULK: u64 = 4 << 30;
/// The bytes in the whole catalog.
pub const CATALOG: u64 = 256 << 20;
/// A chunk of events is closed once it has this many bytes, since replay decodes one at a time.
pub const EVENT_CHUNK: usize = 256 << 10;
/// The packed calls in a chunk.
pub const CALLS: usize = 8 << 10;
/// The effects of one event. A recorder runs out of room for their bytes first.
const EFFECTS: usize = 16 << 20;

/// Reads a list of effects, unless it is too long.
pub fn effects<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    struct Bounded<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "at most {EFFECTS} effects")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Vec<T>, A::Error> {
            let len = items.size_hint().unwrap_or(0);
            if len > EFFECTS || self.0.try_reserve_exact(len).is_err() {
                return Err(A::Error::invalid_length(len, &self));
            }
            while let Some(item) = items.next_element()? {
                self.0.push(item);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_seq(Bounded(Vec::new()))
}
