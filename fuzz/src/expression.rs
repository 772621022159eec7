//! Text as a location, an expression and a format, in a frame whose memory is noise.

use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use reprise_abi::{Address, Memory, Registers, Unreadable};
use reprise_expr::{Expression, Format, Inspector, PreparedCondition, PreparedFormat};
use reprise_symbols::{LinePoint, Location, Module, Program};
use reprise_values::Style;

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

/// What the bytes from 128 up stand for, so that a short input is often a sound expression.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "s", "n", "h", "q", "s.v", "s.m", "s.r", "s.t", ".0", ".1", ".2", ".x", "[0]", "[n]", "[1..]", "[..=n]", "255u8", "1e9",
    "i128::MIN", "u128::MAX", "'é'", "\"é\"", "None", "E::A", "Some(n)", " + ", " - ", " * ", " / ", " % ", " << ", " >> ",
    " == ", " < ", " && ", " as u8", " as f32", " as char", " as *const u8", ".len()", ".iter()", ".sum()", ".last()", ".get(n)",
    ".unwrap()", ".pow(n)", ".abs()", ".chars()", ".trim()", ".keys()", ".skip(n)", ".ends_with(q)", ".any(|x| x == n)",
    "matches!(", "if let ", " else ", "&raw const ", "r#", ":?", ":#?", ":é^9.3", ":+#012x", ":n$", ":.n$?",
];

thread_local! {
    static SAMPLE: (Program, LinePoint) = {
        let program = program(sample());
        let line = program.resolve(&"sample.rs:6".parse().unwrap()).unwrap();
        let point = line.points[0].clone();
        (program, point)
    };
}

/// Parses the input in every way, and evaluates what parses. Says whether it had a value.
pub fn evaluate(input: &[u8]) -> bool {
    let Some((&seed, input)) = input.split_first() else {
        return false;
    };
    let word = |&byte: &u8| match byte.checked_sub(128) {
        Some(index) => WORDS[usize::from(index) % WORDS.len()].to_owned(),
        None => char::from(byte).into(),
    };
    let text: String = input.iter().map(word).collect();
    SAMPLE.with(|(program, point)| {
        let registers = registers(seed.into(), point.address);
        let frame = &program.innermost_frames(&registers, None, &Noise)[0];
        let inspector = Inspector::new(program, frame, &Noise);
        shown(text.parse::<Location>().and_then(|it| program.resolve(&it)));
        for format in [&text, &format!("{{{text}}}")] {
            if let Some(format) = shown(format.parse::<Format>()) {
                shown(PreparedFormat::at(program, point, &format));
                shown(inspector.format(&format));
            }
        }
        let Some(expression) = shown(text.parse::<Expression>()) else {
            return false;
        };
        shown(PreparedCondition::at(program, point, &expression));
        shown(inspector.locate(&expression));
        shown(inspector.assignment(&"s.t".parse().unwrap(), &expression));
        shown(inspector.print(&expression, Style::BRIEF)).is_some()
    })
}

/// An error must be fit to show, too.
fn shown<T>(outcome: reprise_symbols::Result<T>) -> Option<T> {
    let has_words = |error: &reprise_symbols::Error| assert!(!error.to_string().is_empty());
    outcome.inspect_err(has_words).ok()
}

/// A small binary, whose function `f` has variables of many types.
pub fn sample() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sample.rs"), SOURCE).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    // Linked dynamically, it has only its own debug info.
    rustc.args(["-g", "-Awarnings", "-Cprefer-dynamic", "sample.rs"]);
    assert!(rustc.current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("sample")).unwrap()
}

/// The program that is just this binary.
pub fn program(binary: Vec<u8>) -> Program {
    let module = Module::parse(Path::new("sample"), binary.into()).unwrap();
    Program::new(vec![(Rc::new(module), 0)])
}

/// Registers that point into [`Noise`].
pub fn registers(seed: u64, pc: Address) -> Registers {
    Registers {
        gprs: std::array::from_fn(|index| 800 + 8 * (mix(seed << 4 | index as u64) % 100_000)),
        pc,
        ..Registers::default()
    }
}

/// Memory in which each word is made up from its address: small numbers, so that they serve as
/// lengths, tags and pointers alike, and now and then a wild one.
pub struct Noise;

impl Memory for Noise {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        if address.0 >= 1 << 20 {
            return Err(Unreadable(address));
        }
        for (at, byte) in (address.0..).zip(buffer) {
            let word = mix(at / 8) >> [0, 48, 60, 62, 63][(mix(!(at / 8)) % 5) as usize];
            *byte = word.to_le_bytes()[at as usize % 8];
        }
        Ok(())
    }
}

fn mix(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}
