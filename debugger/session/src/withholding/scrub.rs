//! Taking withheld values out of the events that have come to hold them.
//!
//! A copy leaves pieces of a value in the registers, which a signal or a new thread then puts in the
//! trace. And a program can read whole values from `/proc/PID/environ`.

use std::collections::HashMap;

use reprise_abi::stand_in;
use reprise_replayer::Replay;
use reprise_trace::{Effect, Event, Kind, VariableId, Withholding};

/// A word with less of a value in it tells nothing, and may equal an innocent one.
const LEAST_BYTES: usize = 3;

type Word = [u8; 8];

pub struct Scrubber {
    /// The words that the registers have held with the true values, and what they held with stand-ins.
    words: HashMap<Word, Word>,
    /// Each withheld `NAME=value`, and the same with its stand-in.
    strings: Vec<(Vec<u8>, Vec<u8>)>,
    /// The part of a string that the last read ended in.
    unfinished: Vec<u8>,
}

impl Scrubber {
    pub fn new(withholding: &Withholding, kept: &[VariableId]) -> Self {
        let withheld = withholding.unused().filter(|(id, _)| !kept.contains(id));
        let strings = withheld.map(|(_, it)| {
            let (name, value) = (it.name.as_encoded_bytes(), it.value.as_encoded_bytes());
            let with = |value: &[u8]| [name, b"=", value].concat();
            (with(value), with(&stand_in::of(value)))
        });
        Self {
            words: HashMap::new(),
            strings: strings.collect(),
            unfinished: Vec::new(),
        }
    }

    /// Changes an event that is due in both `replays`: that with the true values, and the other.
    pub fn scrub(&mut self, event: &mut Event, replays: [&Replay; 2], reads_environ: bool) {
        use Effect::{Fork, Registers, Spawn};
        let has_registers = |it: &Effect| matches!(it, Registers(_) | Spawn(..) | Fork(_));
        if event.effects.iter().any(has_registers) {
            self.learn_words(replays);
        }
        for effect in &mut event.effects {
            match effect {
                Effect::Registers(registers) | Effect::Spawn(_, _, registers) => {
                    for register in &mut registers.gprs {
                        *register = u64::from_le_bytes(self.scrubbed(register.to_le_bytes()));
                    }
                }
                Effect::Vectors(vectors) => self.scrub_words(&mut vectors.0),
                Effect::Write(_, frame) if matches!(event.kind, Kind::Signal { .. }) => {
                    self.scrub_words(frame);
                }
                Effect::Write(_, bytes) if reads_environ => self.scrub_strings(bytes),
                _ => {}
            }
        }
    }

    fn learn_words(&mut self, replays: [&Replay; 2]) {
        let [values, stand_ins] = replays.map(|replay| {
            let mut words = replay.registers().gprs.map(u64::to_le_bytes).to_vec();
            if let Some(vectors) = replay.vectors(replay.thread()) {
                words.extend(vectors.0.as_chunks().0);
            }
            words
        });
        let holds_piece = |(value, other): &(Word, Word)| {
            let pairs = value.iter().zip(other);
            let replaced =
                pairs.filter(|&(value, &other)| *value != other && stand_in::has_byte(other));
            replaced.count() >= LEAST_BYTES
        };
        (self.words).extend(values.into_iter().zip(stand_ins).filter(holds_piece));
    }

    fn scrubbed(&self, word: Word) -> Word {
        self.words.get(&word).copied().unwrap_or(word)
    }

    fn scrub_words(&self, bytes: &mut [u8]) {
        for word in bytes.as_chunks_mut().0 {
            *word = self.scrubbed(*word);
        }
    }

    /// `bytes` may be the next part of a list of strings, each with a NUL after it.
    fn scrub_strings(&mut self, bytes: &mut [u8]) {
        for piece in bytes.split_inclusive_mut(|&byte| byte == 0) {
            let is_whole = piece.ends_with(&[0]);
            let len = piece.len() - usize::from(is_whole);
            if len == 0 && self.unfinished.is_empty() {
                continue;
            }
            let continued = [&self.unfinished, &piece[..len]].concat();
            let fits = |text: &[u8]| {
                let mut strings = self.strings.iter();
                strings
                    .find(|(it, _)| it.starts_with(text) && (!is_whole || it.len() == text.len()))
            };
            let found = [continued, piece[..len].to_vec()].into_iter();
            let found = found.filter_map(|text| Some((fits(&text)?, text))).next();
            self.unfinished = match found {
                Some(((_, stand_in), text)) => {
                    piece[..len].copy_from_slice(&stand_in[text.len() - len..text.len()]);
                    if is_whole { Vec::new() } else { text }
                }
                None => Vec::new(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_scrubbed_however_the_reads_cut_it() {
        let file = b"KEPT=yes\0TOKEN=abcdef\0TOKENS=abc\0";
        for size in 1..file.len() {
            let mut scrubber = Scrubber::new(&Withholding::default(), &[]);
            scrubber.strings = vec![(b"TOKEN=abcdef".into(), b"TOKEN=......".into())];
            let mut bytes = file.to_vec();
            bytes
                .chunks_mut(size)
                .for_each(|it| scrubber.scrub_strings(it));
            assert_eq!(bytes, b"KEPT=yes\0TOKEN=......\0TOKENS=abc\0", "{size}");
        }
    }
}
