//! Random text and damaged debug info give errors, never a panic or a hang.

use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use fastrand::Rng;
use object::{Object, ObjectSection};
use reprise_abi::{Address, AddressRange, Memory, Registers, Unreadable};
use reprise_debuginfo::{Expression, Format, Module, Program, Style};

const SOURCE: &str = "
use std::{cell::RefCell, collections::*, rc::Rc};
enum E { A, B(u8, String), C { x: i128 } }
struct S { v: Vec<E>, m: BTreeMap<u8, u16>, r: Rc<RefCell<dyn Send>>, t: (f32, char, [bool; 2]) }
fn f(s: &S, n: i64, h: &HashMap<u8, Option<&str>>, q: &VecDeque<u32>) -> i64 {
    let k = n + 1;
    k
}
fn main() {
    std::hint::black_box(f as fn(_, _, _, _) -> _);
}
";

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "s", "n", "h", "q", "s.v", "s.m", "s.r", "s.t", ".0", ".1", ".2", ".x", "[0]", "[n]", "[1..]", "[..=n]", "0", "1", "255u8", "1e9",
    "i128::MIN", "u128::MAX", "'é'", "\"é\"", "None", "E::A", "Some(n)", " + ", " - ", " * ", " / ", " % ", " << ", " >> ", " & ",
    " == ", " < ", " && ", "!", "-", "*", "&", " as u8", " as f32", " as char", " as *const u8", ".len()", ".iter()", ".sum()",
    ".last()", ".get(n)", ".unwrap()", ".pow(n)", ".abs()", ".chars()", ".trim()", ".keys()", ".skip(n)", ".ends_with(q)",
    ".any(|x| x == n)", "(", ")", ",", "..", "matches!(", "{", "}", ":", "?", "#", "$", "'", "\"", "r#",
];
const SPECS: &[&str] = &[
    "", ":?", ":#?", ":é^9.3", ":+#012x", ":e", ":p", ":n$", ":.n$?",
];

/// Memory in which each word is made up from its address: small numbers, so that they serve as
/// lengths, tags and pointers alike, and now and then a wild one.
struct Noise;

impl Memory for Noise {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        (address.0 < 1 << 20)
            .then_some(())
            .ok_or(Unreadable(address))?;
        for (at, byte) in (address.0..).zip(buffer) {
            let mut rng = Rng::with_seed(at / 8);
            let word = rng.u64(..) >> [0, 48, 60, 62, 63][rng.usize(..5)];
            *byte = word.to_le_bytes()[at as usize % 8];
        }
        Ok(())
    }
}

fn compile() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sample.rs"), SOURCE).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    // Linked dynamically, it has only its own debug info.
    rustc
        .args(["-g", "-Awarnings", "-Cprefer-dynamic", "sample.rs"])
        .current_dir(&folder);
    assert!(rustc.status().unwrap().success());
    std::fs::read(folder.path().join("sample")).unwrap()
}

fn program(bytes: Vec<u8>) -> Program {
    Program::new(vec![(
        Rc::new(Module::parse(Path::new("sample"), bytes.into()).unwrap()),
        0,
    )])
}

fn registers(rng: &mut Rng, pc: Address) -> Registers {
    Registers {
        gprs: std::array::from_fn(|_| 8 * rng.u64(100..100_000)),
        pc,
        ..Registers::default()
    }
}

#[test]
fn random_expressions() {
    let program = program(compile());
    let point = program
        .resolve(&"sample.rs:6".parse().unwrap())
        .unwrap()
        .points[0]
        .clone();
    let mut rng = Rng::with_seed(1);
    let mut values = 0;
    for _ in 0..40_000 {
        let first = WORDS[rng.usize(..8)];
        let text: String = (0..rng.usize(..5)).fold(first.to_owned(), |text, _| {
            text + WORDS[rng.usize(..WORDS.len())]
        });
        let registers = registers(&mut rng, point.address);
        if let Ok(expression) = text.parse::<Expression>() {
            let frame = &program.innermost_frames(&registers, None, &Noise)[0];
            values += usize::from(
                program
                    .print(frame, &Noise, &expression, Style::BRIEF)
                    .is_ok(),
            );
            let _ = program.locate(frame, &Noise, &expression);
            let _ = program.assignment(frame, &Noise, &"s.t".parse().unwrap(), &expression);
        }
        let format = format!("{{{text}{}}}", SPECS[rng.usize(..SPECS.len())]);
        let _ = format
            .parse::<Format>()
            .and_then(|format| program.prepare_format(&point, &format));
    }
    assert!(values > 5000, "only {values} expressions had a value");
}

#[test]
fn damaged_debug_info() {
    let intact = compile();
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*intact).unwrap();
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
        let program = program(bytes);
        let _ = program.resolve(&"f".parse().unwrap());
        for point in program.user_line_points(AddressRange::new(Address(0), Address(1 << 32))) {
            for frame in program
                .frames(&registers(&mut rng, point.address), None, &Noise)
                .take(4)
            {
                values += program
                    .locals(&frame, &Noise, Style::BRIEF)
                    .map_or(0, |locals| locals.len());
            }
        }
    }
    assert!(values > 600, "only {values} variables were found");
}
