//! Results and arguments, in programs of random small types that print what their calls returned.
//! `REPRISE_TEST_SEED` picks another program.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile};
use serde_json::Value;

use crate::Recorded;

const FUNCTIONS: usize = 60;
/// How many values each type has, and so how often each function is called.
const VALUES: usize = 3;

const PRELUDE: &str = "\
#![allow(warnings)]
use std::{future::*, hint::black_box, num::*, pin::*, sync::atomic::*, task::*};

fn finish<T>(future: Pin<&mut dyn Future<Output = T>>) -> T {
    let mut future = black_box(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

fn pause() -> impl Future<Output = ()> {
    let mut is_done = false;
    poll_fn(move |_| if std::mem::replace(&mut is_done, true) { Poll::Ready(()) } else { Poll::Pending })
}
";

const LEAVES: &[(&str, [&str; VALUES])] = &[
    ("()", ["()", "()", "()"]),
    ("bool", ["false", "true", "true"]),
    ("u8", ["0", "2", "255"]),
    ("i16", ["-2", "3", "i16::MAX"]),
    ("u32", ["7", "1 << 31", "0"]),
    ("i32", ["-1", "9", "i32::MIN"]),
    ("u64", ["1", "1 << 40", "u64::MAX"]),
    ("i128", ["-5", "3 << 70", "i128::MIN"]),
    ("f32", ["0.5", "-1e9", "3.25"]),
    ("f64", ["0.1", "-2.5", "1e300"]),
    ("char", ["'a'", "'é'", "'\\u{10ffff}'"]),
    ("&'static u16", ["&1", "&2", "&3"]),
    ("&'static str", ["\"\"", "\"a\"", "\"text\""]),
    ("Box<u8>", ["Box::new(1)", "Box::new(2)", "Box::new(3)"]),
    ("String", ["String::new()", "\"b\".into()", "\"cd\".into()"]),
    (
        "NonZeroU8",
        ["NonZeroU8::MIN", "NonZeroU8::MAX", "NonZeroU8::MIN"],
    ),
    ("AtomicU32", ["1.into()", "2.into()", "3.into()"]),
    (
        "std::cmp::Ordering",
        ["0.cmp(&1)", "0.cmp(&0)", "1.cmp(&0)"],
    ),
];

#[derive(Clone)]
struct Type {
    name: String,
    values: [String; VALUES],
    /// Whether it has a `repr(C)` struct, which the debugger may be unable to tell from another.
    has_c_struct: bool,
}

struct Generator {
    rng: Rng,
    source: String,
    declared: usize,
}

impl Generator {
    fn any(&mut self, depth: u32) -> Type {
        let kind = if depth == 0 { 0 } else { self.rng.u8(..12) };
        let count = [1, 1, 2, 2, 2, 3][self.rng.usize(..6)];
        let parts: Vec<_> = (0..if kind == 0 { 0 } else { count })
            .map(|_| {
                let depth = self.rng.u32(..depth);
                self.any(depth)
            })
            .collect();
        let mut has_c_struct = parts.iter().any(|it| it.has_c_struct);
        let list = |each: &dyn Fn(&Type) -> String| -> String {
            parts.iter().map(|part| each(part) + ",").collect()
        };
        let names = list(&|it| it.name.clone());
        let values = |n: usize| list(&|it| it.values[n].clone());
        self.declared += 1;
        let own = format!("T{}", self.declared);
        let (name, values): (_, [_; VALUES]) = match (kind, &parts[..]) {
            (_, []) => {
                let (name, values) = LEAVES[self.rng.usize(..LEAVES.len())];
                // The optimiser sees through some.
                let wrap =
                    ["black_box", "black_box", "std::convert::identity"][self.rng.usize(..3)];
                (
                    name.into(),
                    values.map(|it| format!("{wrap}::<{name}>({it})")),
                )
            }
            (1 | 2, _) => (format!("({names})"), each(|n| format!("({})", values(n)))),
            (3, [part, ..]) => (
                format!("[{}; {count}]", part.name),
                each(|n| format!("[{}]", vec![&*part.values[n]; count].join(","))),
            ),
            (4 | 5, [part, ..]) => (
                format!("Option<{}>", part.name),
                each(|n| {
                    if n == 1 {
                        "None".into()
                    } else {
                        format!("Some({})", part.values[n])
                    }
                }),
            ),
            (6, [ok, .., error]) => (
                format!("Result<{}, {}>", ok.name, error.name),
                each(|n| match n {
                    1 => format!("Err({})", error.values[n]),
                    _ => format!("Ok({})", ok.values[n]),
                }),
            ),
            (6..=9, _) => {
                let repr = ["Rust", "Rust", "Rust", "C", "C", "align(8)"][self.rng.usize(..6)];
                has_c_struct |= repr == "C";
                writeln!(
                    self.source,
                    "#[derive(Debug)] #[repr({repr})] struct {own}({names});"
                )
                .unwrap();
                (own.clone(), each(|n| format!("{own}({})", values(n))))
            }
            (_, [first, rest @ ..]) => {
                let repr = ["Rust", "Rust", "Rust", "C", "u8"][self.rng.usize(..5)];
                let second = rest.first().unwrap_or(first);
                let (a, b) = (&first.name, &second.name);
                let body = format!("enum {own} {{ A({a}), B({b}), C }}");
                writeln!(self.source, "#[derive(Debug)] #[repr({repr})] {body}").unwrap();
                let (a, b) = (&first.values[0], &second.values[1]);
                let values = [format!("A({a})"), format!("B({b})"), "C".into()];
                (own.clone(), values.map(|it| format!("{own}::{it}")))
            }
        };
        Type {
            name,
            values,
            has_c_struct,
        }
    }

    /// A module with a function `f`, and `run`, which calls it and prints what it has returned.
    fn module(&mut self, index: usize) -> Type {
        let ty = self.any(2);
        let (name, [a, b, c]) = (&ty.name, &ty.values);
        let (qualifier, body, call) = match self.rng.u8(..12) {
            0 => (
                "async",
                "pause().await; make(n)",
                "finish(pin!(f(n, make(n))))",
            ),
            1 => ("async", "given", "finish(pin!(f(n, make(n))))"),
            2 => ("extern \"C\"", "make(n)", "f(n, make(n))"),
            3 | 4 => ("", "far(n)", "f(n, make(n))"),
            5 => ("", "make(n)", "{ f(n, make(n)); make(n) }"),
            6 | 7 => ("", "given", "black_box(f as fn(_, _) -> _)(n, make(n))"),
            8 => ("", "make(n)", "black_box(f as fn(_, _) -> _)(n, make(n))"),
            _ => ("", "make(n)", "f(n, make(n))"),
        };
        // The index keeps the compiler from merging the functions.
        let module = format!(
            "mod m{index} {{
    use super::*;
    #[inline(always)]
    fn make(n: usize) -> {name} {{ match n {{ 0 => {a}, 1 => {b}, _ => {c} }} }}
    #[inline(never)]
    fn far(n: usize) -> {name} {{ unsafe {{ std::arch::asm!(\"/* {index} */\") }}; make(n) }}
    #[inline(never)]
    {qualifier} fn f(n: usize, given: {name}) -> {name} {{
        #[cfg(debug_assertions)] black_box(&given);
        unsafe {{ std::arch::asm!(\"/* {index} {{}} */\", in(reg) n) }};
        {body}
    }}
    #[inline(never)]
    pub fn run(n: usize) {{
        let value = {call};
        println!(\"{{}} {{value:?}}\", std::mem::size_of_val(&value));
    }}
}}
"
        );
        self.source += &module;
        ty
    }
}

fn each(value: impl Fn(usize) -> String) -> [String; VALUES] {
    std::array::from_fn(value)
}

fn program(seed: u64) -> (String, Vec<Type>) {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        source: PRELUDE.to_owned(),
        declared: 0,
    };
    let types = (0..FUNCTIONS)
        .map(|index| generator.module(index))
        .collect();
    let runs: String = (0..FUNCTIONS).map(|it| format!("m{it}::run, ")).collect();
    let main = format!(
        "fn main() {{ for run in black_box([{runs}]) {{ for n in 0..{VALUES} {{ run(n) }} }} }}"
    );
    (generator.source + &main, types)
}

fn check(profile: Profile) {
    let seed = std::env::var("REPRISE_TEST_SEED")
        .map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let name = format!("returns_{seed}_{}.rs", profile.name());
    let (path, (source, types)) = (
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name),
        program(seed),
    );
    std::fs::write(&path, source).expect("writes the program");
    let recorded = Recorded::new(Fixture::new(&path), profile);
    let printed: Vec<_> = recorded.stdout.lines().collect();
    let ask = |commands: &[String]| recorded.sandbox.replay(&recorded.trace, commands);

    let answer = ask(&["calls f".into()]).remove(0);
    let calls = items(&answer["hits"]);
    assert_eq!(calls.len(), printed.len());
    let is_unknown = |value: &Value| value.as_str().is_some_and(|it| it.starts_with('<'));
    let mut wrong = Vec::new();
    for (index, (call, line)) in calls.iter().zip(&printed).enumerate() {
        let (size, printed) = line.split_once(' ').expect("a size and a value");
        let ty = &types[index / VALUES];
        let may_lack =
            profile == Profile::Release || ty.has_c_struct || size == "0" && ty.name != "()";
        let is_right = call["value"] == printed || may_lack && is_unknown(&call["value"]);
        let arguments = items(&call["arguments"]).iter().map(|it| &it["value"]);
        let has_arguments = arguments.eq([&*(index % VALUES).to_string(), printed]);
        if !is_right || profile == Profile::Debug && !has_arguments {
            wrong.push(format!("{} printed {printed}: {call}", ty.name));
        }
    }
    assert!(
        wrong.is_empty(),
        "{}:\n{}",
        path.display(),
        wrong.join("\n")
    );
    let unknown = calls.iter().filter(|it| is_unknown(&it["value"])).count();
    println!("{profile:?}: {unknown} of {} are unknown", calls.len());
    assert!(3 * unknown < calls.len(), "{unknown} results are unknown");
    assert_eq!(
        answer["caveats"].is_array(),
        unknown > 0,
        "{}",
        answer["caveats"]
    );

    let sample: Vec<_> = calls.iter().step_by(VALUES + 1).collect();
    let moves = sample
        .iter()
        .zip(["finish", "reverse-finish"].iter().cycle());
    let commands = moves.flat_map(|(call, &motion)| {
        [
            format!("goto {}", call["moment"].as_str().unwrap()),
            motion.into(),
        ]
    });
    for (answers, call) in ask(&Vec::from_iter(commands)).chunks(2).zip(sample) {
        assert_eq!(answers[1]["value"], call["value"], "{}\n{call}", answers[1]);
    }
}

#[test]
fn random_results_in_a_debug_build() {
    check(Profile::Debug);
}

#[test]
fn random_results_in_a_release_build() {
    check(Profile::Release);
}
