//! What differs between any two runs, and so is no difference: addresses, process and thread ids,
//! timestamps and the names of temporary files.

use std::ops::RangeInclusive;
use std::time::{Duration, UNIX_EPOCH};

use reprise_abi::syscall::Sysno;
use reprise_abi::{Address, AddressRange, timespec};
use reprise_trace::{Effect, Event, Kind, Trace};
use rustc_hash::FxHashSet;

use crate::{Both, Result, Side};

/// Where Linux puts position-independent programs, their heaps, mappings and stacks.
const ADDRESSES: RangeInclusive<u128> = 0x5500_0000_0000..=0x7fff_ffff_ffff;
/// How many to a second there are of the units that a timestamp may be in.
const TIME_UNITS: [u128; 4] = [1, 1_000, 1_000_000, 1_000_000_000];
/// Time zones differ by multiples of this many seconds.
const QUARTER_HOUR: u128 = 900;
/// A clock that reads more seconds than this tells the time of day.
const YEAR_2001: u64 = 1_000_000_000;
/// A number after one of these is a time.
const BEFORE_TIMES: [&str; 3] = ["tv_sec: ", "tv_nsec: ", "finished in "];

/// What is peculiar to one run.
#[derive(Default)]
pub(crate) struct Noise {
    /// Of its processes and threads, in the order of their birth.
    ids: Vec<u128>,
    /// When it ran, in seconds since 1970.
    seconds: Option<RangeInclusive<u128>>,
    /// The seconds that its clock has read, which a hunt may have moved on.
    readings: FxHashSet<u128>,
    /// The seconds past a quarter of an hour at which it has run or read its clock.
    times_of_day: FxHashSet<u128>,
    /// All that it has ever mapped.
    mapped: Vec<AddressRange>,
    temporary_folder: Option<String>,
}

/// The seconds since 1970, if an event tells them.
fn time_of_day(event: &Event) -> Option<u128> {
    let clocks = [Sysno::clock_gettime, Sysno::gettimeofday].map(|it| it.id() as u64);
    let (Kind::Syscall { number, .. }, [Effect::Write(_, bytes), ..]) =
        (&event.kind, &event.effects[..])
    else {
        return None;
    };
    let seconds = clocks
        .contains(number)
        .then(|| timespec::decode(bytes))??
        .as_secs();
    (seconds > YEAR_2001).then_some(seconds.into())
}

impl Noise {
    pub fn of(trace: &Trace) -> Result<Self> {
        let (mut ids, mut mapped, mut readings) = (Vec::new(), Vec::new(), FxHashSet::default());
        for stream in trace.streams() {
            ids.push(stream.pid.0 as u128);
            let mut events = trace.events(stream.id)?;
            while let Some(event) = events.peek() {
                for effect in &event.effects {
                    match *effect {
                        Effect::Spawn(_, tid, _) => ids.push(tid.0 as u128),
                        Effect::Map(range, ..) | Effect::Remap(_, range) => mapped.push(range),
                        _ => {}
                    }
                }
                readings.extend(time_of_day(event));
                events.advance(trace)?;
            }
        }
        let header = trace.header();
        let length = trace.summary().map_or(Duration::ZERO, |it| it.duration);
        // The header of a hunted run has the start of the hunt.
        let slack = Duration::from_secs(60);
        let started = header.started.duration_since(UNIX_EPOCH).ok();
        let folder = header.environment.iter().find(|(name, _)| name == "TMPDIR");
        let ran = started.map(|it| it.as_secs()..=(it + length).as_secs() + 1);
        let ran = ran
            .into_iter()
            .flatten()
            .map(u128::from)
            .take(QUARTER_HOUR as usize);
        Ok(Self {
            times_of_day: (ran.chain(readings.iter().copied()))
                .map(|it| it % QUARTER_HOUR)
                .collect(),
            readings,
            mapped,
            ids,
            seconds: started.map(|it| it.as_secs().into()..=(it + length + slack).as_secs().into()),
            temporary_folder: (folder.and_then(|(_, path)| path.to_str()))
                .map(|path| path.trim_end_matches('/').to_owned())
                .filter(|path| !path.is_empty()),
        })
    }

    /// `text`, with a fixed word for all that is peculiar to this run.
    pub fn masked(&self, text: &str) -> String {
        let text = match &self.temporary_folder {
            Some(folder) => text.replace(folder, "/tmp"),
            None => text.to_owned(),
        };
        let (mut masked, mut rest) = (String::new(), text.as_str());
        while let Some(start) = rest.find(|c: char| c.is_ascii_digit() || c == '.') {
            masked += &rest[..start];
            rest = &rest[start..];
            let (len, mask) = self.token(rest, &masked);
            masked += mask.as_deref().unwrap_or(&rest[..len]);
            rest = &rest[len..];
        }
        masked + rest
    }

    /// The length of the token that `text` starts with, and its mask if it has one.
    fn token(&self, text: &str, before: &str) -> (usize, Option<String>) {
        let span = |from: usize, is_part: fn(&u8) -> bool| {
            from + text.bytes().skip(from).take_while(is_part).count()
        };
        // That is how the tempfile crate names things.
        if text.starts_with(".tmp") && span(4, u8::is_ascii_alphanumeric) == 10 {
            return (10, Some(".tmp".into()));
        }
        let clock = span(0, |byte| byte.is_ascii_digit() || b":.".contains(byte));
        let is_time_of_day = matches!(text.as_bytes()[..clock], [_, _, b':', _, _, b':', _, _, ..])
            && (text[3..5]
                .parse::<u128>()
                .ok()
                .zip(text[6..8].parse::<u128>().ok()))
            .is_some_and(|(minutes, seconds)| {
                self.times_of_day
                    .contains(&((60 * minutes + seconds) % QUARTER_HOUR))
            });
        if is_time_of_day || BEFORE_TIMES.iter().any(|it| before.ends_with(it)) {
            return (clock, Some("<time>".into()));
        }
        let (len, radix) = match text.strip_prefix("0x") {
            Some(_) => (span(2, u8::is_ascii_hexdigit), 16),
            None => (span(0, u8::is_ascii_digit).max(1), 10),
        };
        let number = u128::from_str_radix(text[..len].trim_start_matches("0x"), radix);
        (len, number.ok().and_then(|it| self.mask(it, radix, before)))
    }

    fn mask(&self, number: u128, radix: u32, before: &str) -> Option<String> {
        let is_time = |unit| {
            let seconds = &(number / unit);
            self.readings.contains(seconds) || self.seconds.iter().any(|it| it.contains(seconds))
        };
        // A decimal number of that size is as likely to be a sum or a hash.
        let is_mapped = || (self.mapped.iter()).any(|it| it.contains(Address(number as u64)));
        let is_address = ADDRESSES.contains(&number) && (radix == 16 || is_mapped());
        match self.ids.iter().position(|&id| id == number) {
            Some(index) => Some(format!("<id {index}>")),
            None if is_address => Some("<address>".into()),
            None if TIME_UNITS.into_iter().any(is_time) => Some("<time>".into()),
            None => before.ends_with("<time>.").then(String::new),
        }
    }
}

impl Both<Noise> {
    /// Whether two texts differ in more than noise.
    pub(crate) fn differs(&self, texts: Both<&str>) -> bool {
        let masked = |side: Side| self[side].masked(texts[side]);
        texts.pass != texts.fail && masked(Side::Pass) != masked(Side::Fail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_peculiar_to_a_run_is_masked() {
        let noise = Both::new(|side| Noise {
            ids: vec![700 + side as u128],
            seconds: Some(1_800_000_000..=1_800_000_100),
            times_of_day: (0..=100).collect(),
            mapped: vec![AddressRange::sized(Address(100_000_000_000_000), 4096)],
            temporary_folder: Some(format!("/tmp/{side}")),
            ..Noise::default()
        });
        for (texts, is_different) in [
            (["pid 700", "pid 701"], false),
            (["pid 700", "pid 702"], true),
            (["at 0x55d0c3a41f20", "at 0x7ffd0c3a41f0"], false),
            (["mask 0xff", "mask 0xfe"], true),
            (["1800000001.25 é", "1800000050.5 é"], false),
            (["1800000001123 ms", "1800000002456 ms"], false),
            (["[10:01:02.345] up", "[10:01:07.001] up"], false),
            (["[10:01:02.345] up", "[10:01:07.001] down"], true),
            (
                ["/tmp/pass/.tmpAb3xYz/db", "/tmp/fail/.tmpQq19zz/db"],
                false,
            ),
            (["1.5", "1.6"], true),
            (["took 00:05:10", "took 00:05:11"], true),
            (["at 100000000000008", "at 100000000000016"], false),
            (["sum 110000000000008", "sum 110000000000016"], true),
        ] {
            assert_eq!(noise.differs(texts.into()), is_different, "{texts:?}");
        }
    }
}
