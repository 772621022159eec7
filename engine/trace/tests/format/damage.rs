//! Traces that are cut, damaged or badly made, and files that are no traces.

use std::os::unix::fs::FileExt;

use reprise_trace::{Error, Trace};

use crate::layout::{self, PREAMBLE};
use crate::sample::{Contents, file_of, sample};

#[test]
fn every_cut_leaves_a_prefix() {
    let whole = sample();
    let bytes = whole.write();
    let header_end = layout::join(&layout::split(&bytes)[..1]).len();
    let file = file_of(&bytes);
    let mut longer = whole.clone();
    for len in (0..bytes.len()).rev() {
        file.as_file().set_len(len as u64).unwrap();
        match Contents::read(file.path()) {
            Ok(cut) => {
                assert!(cut.summary.is_none() && cut.is_prefix_of(&longer), "{len}");
                assert!(len < bytes.len() - 1 || cut.streams == whole.streams);
                longer = cut;
            }
            Err(Error::NotATrace(_)) if len < PREAMBLE.len() => {}
            Err(Error::Damaged(..)) if len < header_end => {}
            Err(error) => panic!("cut at {len}: {error}"),
        }
    }
}

#[test]
fn every_flipped_bit_is_noticed() {
    let bytes = sample().write();
    let file = file_of(&bytes);
    for (offset, byte) in (0..).zip(bytes) {
        for bit in 0..8 {
            let flipped = [byte ^ (1 << bit)];
            file.as_file().write_all_at(&flipped, offset).unwrap();
            let checked = Trace::open(file.path()).and_then(|trace| trace.check());
            for outcome in [checked, Contents::read(file.path()).map(drop)] {
                match (offset, outcome) {
                    (0..8, Err(Error::NotATrace(_)))
                    | (8..12, Err(Error::Version(..)))
                    | (12.., Err(Error::Damaged(..))) => {}
                    (_, outcome) => panic!("bit {bit} of byte {offset}: {outcome:?}"),
                }
            }
        }
        file.as_file().write_all_at(&[byte], offset).unwrap();
    }
}

/// Checksums are no help against a writer that is itself at fault.
#[test]
fn nonsense_with_good_checksums_is_read_consistently_or_refused() {
    let sound = layout::split(&sample().write());
    let mut refused = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut chunks = sound.clone();
        let index = random.usize(..chunks.len());
        let chunk = &mut chunks[index];
        let offset = random.usize(..chunk.body.len());
        match random.u8(..8) {
            0 => chunk.claimed_len = random.u32(..) >> random.u32(..32),
            1 => (chunk.topic, chunk.key) = (random.u32(..4), random.u32(..4)),
            2 => {
                chunk.body.truncate(offset * random.usize(..2));
                chunk.claimed_len = chunk.body.len() as u32;
            }
            3 => drop(chunks.remove(index)),
            4 => chunks.push(sound[index].clone()),
            5 => chunk.body[offset..]
                .iter_mut()
                .take(9)
                .for_each(|b| *b = 0xff),
            _ => chunk.body[offset] = random.u8(..),
        }
        match Contents::read(file_of(&layout::join(&chunks)).path()) {
            Ok(_) => {}
            Err(Error::Damaged(..)) => refused += 1,
            Err(Error::Read(_, error)) if error.kind() == std::io::ErrorKind::OutOfMemory => {}
            Err(error) => panic!("seed {seed}: {error}"),
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}

#[test]
fn a_few_bytes_cannot_claim_a_great_many() {
    let sound = layout::split(&sample().write());
    let events = sound.iter().find(|chunk| chunk.topic == 2).unwrap().key;
    let refusal = |topic, key, claimed_len: Option<u32>, body: Vec<u8>| {
        let claimed_len = claimed_len.unwrap_or(body.len() as u32);
        let bomb = layout::Chunk {
            topic,
            key,
            claimed_len,
            body,
        };
        let file = file_of(&layout::join(&[&sound[..], &[bomb]].concat()));
        Contents::read(file.path()).err().unwrap().to_string()
    };
    assert!(refusal(0, 0, Some(1 << 30), vec![0]).contains("over 256 MiB"));
    assert!(refusal(1, 0, Some(1 << 30), vec![0]).contains("over 4 MiB"));
    // A system call at moment 0, up to its number of effects.
    let event = [0, 0, 0, 0, 0, 1, 0, 0];
    let many = [&event[..], &[0]].concat().repeat(100_000);
    assert!(refusal(2, events, None, many).contains("256 KiB"));
    let (count, empty_write) = ([0x81, 0x80, 0x80, 0x08], [0; 3]);
    let busy = [&event[..], &count, &empty_write.repeat((16 << 20) + 1)].concat();
    assert!(refusal(2, events, None, busy).contains("does not decode"));
    let calls = [&[0, 0x80, 0x80, 0x01][..], &[1; 1 << 14], &[0]].concat();
    assert!(refusal(3, events, None, calls).contains("does not decode"));
}

#[test]
fn other_files_are_turned_down() {
    let folder = tempfile::tempdir().unwrap();
    let text = file_of(b"reprise is what this text is about");
    for path in [folder.path(), text.path(), "/dev/zero".as_ref()] {
        assert!(matches!(Trace::open(path), Err(Error::NotATrace(_))));
    }
    let missing = Trace::open(&folder.path().join("missing"));
    assert!(matches!(missing, Err(Error::Read(..))));
    let later = Trace::open(file_of(b"reprise\0\x03\0\0\0").path());
    assert!(matches!(later, Err(Error::Version(_, 3))));
}
