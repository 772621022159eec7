//! Each fuzz target on seeded noise, and on the inputs that once broke it.

use std::path::Path;

use fastrand::Rng;
use object::{Object, ObjectSection};
use reprise_abi::{Address, AddressRange};
use reprise_expr::Inspector;
use reprise_fuzz::expression::{self, Noise};
use reprise_fuzz::{trace, translator};
use reprise_values::Style;

/// Gives the sum of what `target` says for so many inputs, of up to `len` bytes each.
fn feed<T: Into<usize>>(name: &str, target: fn(&[u8]) -> T, count: usize, len: usize) -> usize {
    let findings = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("findings")
        .join(name);
    for finding in findings.read_dir().into_iter().flatten() {
        target(&std::fs::read(finding.unwrap().path()).unwrap());
    }
    let mut random = Rng::with_seed(1);
    let mut input = || {
        (0..random.usize(..=len))
            .map(|_| random.u8(..))
            .collect::<Vec<_>>()
    };
    (0..count).map(|_| target(&input()).into()).sum()
}

#[test]
fn edited_traces_are_read_or_refused() {
    let sound = feed("trace", trace::read, 1000, 16);
    assert!((100..900).contains(&sound), "{sound} were sound");
}

#[test]
fn edited_traces_are_replayed_or_refused() {
    let faithful = feed("replay", trace::replay, 150, 12);
    assert!((10..140).contains(&faithful), "{faithful} were faithful");
}

#[test]
fn any_text_gives_a_value_or_an_error() {
    let values = feed("expression", expression::evaluate, 40_000, 5);
    assert!(values > 1000, "only {values} had a value");
}

#[test]
fn translated_code_does_what_the_processor_does() {
    let instructions = feed("translator", translator::compare, 600, 200);
    assert!(instructions > 20_000, "only {instructions} ran");
}

#[test]
fn damaged_debug_info_gives_values_or_errors() {
    let intact = expression::sample();
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*intact).unwrap();
    // The first is there twice, so that it takes twice as many rounds.
    let sections = [
        ".debug_info",
        ".debug_info",
        ".debug_abbrev",
        ".debug_line",
        ".debug_str",
        ".eh_frame",
    ];
    let sections = sections.map(|name| file.section_by_name(name).unwrap().file_range().unwrap());
    let mut rng = Rng::with_seed(1);
    let mut values = 0;
    for round in 0..600 {
        let mut bytes = intact.clone();
        let (start, len) = sections[round % sections.len()];
        for _ in 0..=len / 500 {
            bytes[(start + rng.u64(..len)) as usize] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        let program = expression::program(bytes);
        let _ = program.resolve(&"f".parse().unwrap());
        for point in program.user_line_points(AddressRange::new(Address(0), Address(1 << 32))) {
            let registers = expression::registers(rng.u64(..), point.address);
            for frame in program.frames(&registers, None, &Noise).take(4) {
                let locals = Inspector::new(&program, &frame, &Noise).locals(Style::BRIEF);
                values += locals.map_or(0, |locals| locals.len());
            }
        }
    }
    assert!(values > 600, "only {values} variables were found");
}
