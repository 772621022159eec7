//! Programs of random nested types and values. `REPRISE_TEST_SEED` picks another program.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use reprise_tests::{Fixture, Profile};

use crate::oracle::assert_logs_what_it_prints;

const TYPES: usize = 40;
const DEPTH: u32 = 3;

const PRELUDE: &str = "\
#![allow(warnings)]
use std::{borrow::Cow, cell::*, collections::*, fmt::Debug, hint::black_box, num::*, rc::Rc, sync::*, time::Duration};

#[inline(never)]
fn tick(index: usize) {
    black_box(index);
}
";

/// Types without parts, and some of their values. The first `KEYS` can be keys.
const LEAVES: &[(&str, &[&str])] = &[
    ("u8", &["0", "1", "255"]),
    ("i8", &["-128", "-1", "5"]),
    ("u16", &["2", "65535"]),
    ("i32", &["i32::MIN", "0", "77"]),
    ("u64", &["0", "1 << 63", "u64::MAX"]),
    ("i128", &["i128::MIN", "-1", "1 << 64"]),
    ("bool", &["false", "true"]),
    ("char", &["'a'", "'\\0'", "'\\u{10ffff}'", "'é'"]),
    ("()", &["()"]),
    ("&'static str", &["\"\"", "\"a\\n\"", "\"ünï\""]),
    ("String", &["String::new()", "String::from(\"text\")"]),
    ("NonZeroU8", &["NonZeroU8::MIN", "NonZeroU8::MAX"]),
    ("NonZeroI64", &["NonZeroI64::MIN", "NonZeroI64::MAX"]),
    (
        "std::cmp::Ordering",
        &["0.cmp(&1)", "0.cmp(&0)", "1.cmp(&0)"],
    ),
    (
        "Duration",
        &["Duration::ZERO", "Duration::new(1, 999_999_999)"],
    ),
    (
        "Cow<'static, str>",
        &["Cow::Borrowed(\"b\")", "Cow::Owned(\"o\".into())"],
    ),
    ("f32", &["0.1", "-0.0", "f32::NAN"]),
    ("f64", &["1e300", "-2.5", "f64::MIN_POSITIVE"]),
];
const KEYS: usize = 16;

/// Types around one value: how each is written, and how it is made.
const WRAPPERS: &[(&str, &str)] = &[
    ("Box<$>", "Box::new($)"),
    ("Rc<$>", "Rc::new($)"),
    ("Arc<$>", "Arc::new($)"),
    ("&'static $", "&*Box::leak(Box::new($))"),
    ("RefCell<$>", "RefCell::new($)"),
    ("Mutex<$>", "Mutex::new($)"),
    ("OnceLock<$>", "OnceLock::from($)"),
];

/// Types that are collected from any number of values.
const SEQUENCES: &[&str] = &[
    "Vec<$>",
    "VecDeque<$>",
    "LinkedList<$>",
    "Box<[$]>",
    "Rc<[$]>",
];

enum Type {
    Leaf(usize),
    Wrapper(usize, Box<Type>),
    Sequence(usize, Box<Type>),
    Map(&'static str, Box<Type>, Box<Type>),
    Array(Box<Type>, usize),
    Tuple(Vec<Type>),
    Object(Box<Type>),
    /// A struct or an enum: its name, and for each variant its path and fields.
    Declared(String, Vec<(String, Fields)>),
}

struct Fields {
    are_named: bool,
    types: Vec<Type>,
}

impl Fields {
    fn write(&self, each: impl FnMut(&Type) -> String) -> String {
        let label = |(index, text)| {
            if self.are_named {
                format!("f{index}: {text}")
            } else {
                text
            }
        };
        let list = self
            .types
            .iter()
            .map(each)
            .enumerate()
            .map(label)
            .collect::<Vec<_>>()
            .join(", ");
        match (self.are_named, self.types.is_empty()) {
            (true, _) => format!(" {{ {list} }}"),
            (false, false) => format!("({list})"),
            (false, true) => String::new(),
        }
    }
}

impl Type {
    fn name(&self) -> String {
        match self {
            Self::Leaf(index) => LEAVES[*index].0.to_owned(),
            Self::Wrapper(index, inner) => WRAPPERS[*index].0.replace('$', &inner.name()),
            Self::Sequence(index, inner) => SEQUENCES[*index].replace('$', &inner.name()),
            Self::Map(map, key, value) => format!("{map}<{}, {}>", key.name(), value.name()),
            Self::Array(inner, len) => format!("[{}; {len}]", inner.name()),
            Self::Tuple(parts) => format!(
                "({})",
                parts
                    .iter()
                    .map(|part| part.name() + ",")
                    .collect::<String>()
            ),
            Self::Object(_) => "Box<dyn Debug>".to_owned(),
            Self::Declared(name, _) => name.clone(),
        }
    }

    fn value(&self, rng: &mut Rng) -> String {
        let mut list = |len: Option<usize>, item: &dyn Fn(&mut Rng) -> String| {
            let len = len.unwrap_or_else(|| rng.usize(0..4));
            (0..len).map(|_| item(rng) + ",").collect::<String>()
        };
        match self {
            Self::Sequence(_, inner) => format!(
                "<{}>::from([{}])",
                self.name(),
                list(None, &|rng| inner.value(rng))
            ),
            Self::Map(_, key, value) => {
                format!(
                    "<{}>::from([{}])",
                    self.name(),
                    list(None, &|rng| format!(
                        "({}, {})",
                        key.value(rng),
                        value.value(rng)
                    ))
                )
            }
            Self::Array(inner, len) => format!("[{}]", list(Some(*len), &|rng| inner.value(rng))),
            Self::Leaf(index) => LEAVES[*index].1[rng.usize(..LEAVES[*index].1.len())].to_owned(),
            Self::Wrapper(index, inner) => WRAPPERS[*index].1.replace('$', &inner.typed_value(rng)),
            Self::Tuple(parts) => format!(
                "({})",
                parts
                    .iter()
                    .map(|part| part.value(rng) + ",")
                    .collect::<String>()
            ),
            Self::Object(inner) => {
                format!("(Box::new({}) as Box<dyn Debug>)", inner.typed_value(rng))
            }
            Self::Declared(_, variants) => {
                let (path, fields) = &variants[rng.usize(..variants.len())];
                path.clone() + &fields.write(|field| field.value(rng))
            }
        }
    }

    fn typed_value(&self, rng: &mut Rng) -> String {
        format!("black_box::<{}>({})", self.name(), self.value(rng))
    }
}

struct Generator {
    rng: Rng,
    source: String,
    declared: usize,
}

impl Generator {
    fn any(&mut self, depth: u32) -> Type {
        let Some(depth) = depth.checked_sub(1) else {
            return Type::Leaf(self.rng.usize(..LEAVES.len()));
        };
        let holding = |path: &str, types| {
            (
                path.to_owned(),
                Fields {
                    are_named: false,
                    types,
                },
            )
        };
        match self.rng.u8(..16) {
            0 | 1 => self.any(0),
            2 => Type::Wrapper(self.rng.usize(..WRAPPERS.len()), self.any(depth).into()),
            3 => Type::Sequence(self.rng.usize(..SEQUENCES.len()), self.any(depth).into()),
            4 => {
                let map = if self.rng.bool() {
                    "HashMap"
                } else {
                    "BTreeMap"
                };
                Type::Map(
                    map,
                    Type::Leaf(self.rng.usize(..KEYS)).into(),
                    self.any(depth).into(),
                )
            }
            5 => Type::Array(self.any(depth).into(), self.rng.usize(..3)),
            6 => Type::Tuple(self.fields(depth).types),
            7 => Type::Object(self.any(depth).into()),
            8..=10 => {
                let inner = self.any(depth);
                Type::Declared(
                    format!("Option<{}>", inner.name()),
                    vec![holding("None", vec![]), holding("Some", vec![inner])],
                )
            }
            11 => {
                let (good, bad) = (self.any(depth), self.any(depth));
                Type::Declared(
                    format!("Result<{}, {}>", good.name(), bad.name()),
                    vec![holding("Ok", vec![good]), holding("Err", vec![bad])],
                )
            }
            12 => self.structure(depth),
            _ => self.enumeration(depth),
        }
    }

    fn fields(&mut self, depth: u32) -> Fields {
        Fields {
            are_named: self.rng.bool(),
            types: (0..self.rng.usize(..4)).map(|_| self.any(depth)).collect(),
        }
    }

    fn fresh_name(&mut self) -> String {
        self.declared += 1;
        format!("T{}", self.declared)
    }

    fn structure(&mut self, depth: u32) -> Type {
        let (name, fields) = (self.fresh_name(), self.fields(depth));
        let end = if fields.are_named { "" } else { ";" };
        writeln!(
            self.source,
            "#[derive(Debug)] struct {name}{}{end}",
            fields.write(Type::name)
        )
        .unwrap();
        Type::Declared(name.clone(), vec![(name, fields)])
    }

    fn enumeration(&mut self, depth: u32) -> Type {
        let name = self.fresh_name();
        let (mut variants, mut body) = (Vec::new(), String::new());
        for index in 0..self.rng.usize(1..5) {
            // Variants without fields are what make niches useful.
            let fields = if self.rng.bool() {
                self.fields(depth)
            } else {
                Fields {
                    are_named: false,
                    types: Vec::new(),
                }
            };
            write!(body, "V{index}{}, ", fields.write(Type::name)).unwrap();
            variants.push((format!("{name}::V{index}"), fields));
        }
        let representation = ["Rust", "Rust", "Rust", "C", "u8", "i64"][self.rng.usize(..6)];
        writeln!(
            self.source,
            "#[derive(Debug)] #[repr({representation})] enum {name} {{ {body}}}"
        )
        .unwrap();
        Type::Declared(name, variants)
    }
}

/// Each value is logged once where it is passed along, which optimised code does in registers,
/// and twice where it is printed. The index keeps the compiler from merging the functions.
fn program(seed: u64) -> String {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        source: PRELUDE.to_owned(),
        declared: 0,
    };
    let mut calls = String::new();
    for index in 0..TYPES {
        let ty = generator.any(DEPTH);
        let name = ty.name();
        let functions = format!(
            "#[inline(never)]
fn pass{index}(value: {name}) -> {name} {{
    tick({index}); // println!(\"={{value:?}}\");
    black_box(value)
}}
#[inline(never)]
fn show{index}(value: {name}) {{
    let value = pass{index}(value);
    print!(\"={{value:?}}\\n\");
    println!(\"={{value:?}}\");
    println!(\"={{value:#?}}\");
}}
"
        );
        generator.source += &functions;
        for _ in 0..3 {
            writeln!(
                calls,
                "    show{index}({});",
                ty.typed_value(&mut generator.rng)
            )
            .unwrap();
        }
    }
    format!("{}\nfn main() {{\n{calls}}}\n", generator.source)
}

fn check(profile: Profile) {
    let seed = std::env::var("REPRISE_TEST_SEED")
        .map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let path =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random_{seed}_{}.rs", profile.name()));
    std::fs::write(&path, program(seed)).expect("writes the program");
    assert_logs_what_it_prints(Fixture::new(path), profile);
}

#[test]
fn random_types_in_a_debug_build() {
    check(Profile::Debug);
}

#[test]
fn random_types_in_a_release_build() {
    check(Profile::Release);
}
