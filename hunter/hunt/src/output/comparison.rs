//! Comparing the whole output of two runs, without keeping it.

use twox_hash::XxHash3_128;

use super::harness::{Harness, Order};

/// About this many bytes of the first lines are kept, to show a difference.
const KEPT: usize = 4 << 20;

/// The same for two outputs that differ only in what a test harness varies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    /// Each line's hash is the seed of the next one's.
    ordered: u64,
    /// The sum of the hashes of the lines that may come in any order.
    unordered: u64,
}

#[derive(Default)]
pub struct Comparison {
    harness: Harness,
    digest: Digest,
    /// The hash of the last group of lines that may come in any order, so far.
    group: u64,
    /// The first lines of each kind, and the room that they take.
    ordered: Vec<String>,
    unordered: Vec<String>,
    size: usize,
}

impl Comparison {
    pub fn push(&mut self, line: &[u8]) {
        let text = String::from_utf8_lossy(line);
        let Some((order, steady)) = self.harness.steady_part(&text) else {
            return;
        };
        // Bytes that are not UTF-8 all look alike as text.
        let bytes = match steady == text {
            true => line,
            false => steady.as_bytes(),
        };
        let hash = |seed| XxHash3_128::oneshot_with_seed(seed, bytes) as u64;
        let kept = if order == Order::Fixed {
            self.digest.ordered = hash(self.digest.ordered);
            &mut self.ordered
        } else {
            let is_continued = order == Order::AfterLast;
            self.group = hash(if is_continued { self.group } else { 0 });
            self.digest.unordered = self.digest.unordered.wrapping_add(self.group);
            &mut self.unordered
        };
        if self.size < KEPT {
            self.size += steady.len() + size_of::<String>();
            kept.push(steady.trim_end_matches('\n').into());
        }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The first of the kept lines that differs, as each has it.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<[&'a str; 2]> {
        let is_ordered = self.digest.ordered != other.digest.ordered;
        let lines = [self, other].map(|it| {
            let mut lines = Vec::from_iter(it.ordered.iter().map(String::as_str));
            if !is_ordered {
                lines = it.unordered.iter().map(String::as_str).collect();
                lines.sort_unstable();
            }
            (lines, it.size < KEPT)
        });
        // Past its end, an output that is kept whole has empty lines, and any other unknown ones.
        let line = |side: usize, index: usize| {
            let (lines, is_whole) = &lines[side];
            lines.get(index).copied().or(is_whole.then_some(""))
        };
        (0..lines[0].0.len().max(lines[1].0.len()))
            .map_while(|index| Some([line(0, index)?, line(1, index)?]))
            .find(|[this, other]| this != other)
    }
}
