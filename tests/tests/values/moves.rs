//! Random programs that move, drop and assign, and keep a table of what they own. At each line, the
//! debugger must agree with that table. `REPRISE_TEST_SEED` picks another program.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use reprise_tests::{Fixture, Profile};

use crate::Recorded;

const FUNCTIONS: usize = 12;
/// In the table, this stands for a variable that has had no value yet.
const UNASSIGNED: u32 = 1;

const PRELUDE: &str = r#"#![allow(warnings)]
use std::{future::Future, hint::black_box, pin::pin, rc::Rc, sync::Arc, task::*};
struct Guard(u32);
impl Drop for Guard { fn drop(&mut self) { black_box(self.0); } }
struct Big { text: String, list: Vec<u8>, words: [u64; 6] }
struct Pair { a: String, b: Box<u32>, n: u32 }
struct Idle;
impl Wake for Idle { fn wake(self: Arc<Self>) {} }
fn eat<T>(_: T) {}
fn look<T>(_: &T) {}
fn coin(n: u32) -> bool { n.wrapping_mul(2654435761) >> 15 & 1 == 1 }
fn text() -> String { String::from("text") }
fn pause() -> impl Future<Output = ()> {
    let mut is_due = false;
    std::future::poll_fn(move |_| if std::mem::replace(&mut is_due, true) { Poll::Ready(()) } else { Poll::Pending })
}
fn block_on(future: impl Future) {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Idle)));
    while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {}
}
"#;

/// A type, an expression for a value, and the fields that can be moved out.
type Type = (&'static str, &'static str, &'static [&'static str]);

const TYPES: &[Type] = &[
    ("String", "text()", &[""]),
    ("Vec<u8>", "vec![1_u8, 2]", &[""]),
    ("Box<u32>", "Box::new(7)", &[""]),
    ("Rc<str>", "Rc::<str>::from(\"rc\")", &[""]),
    ("Guard", "Guard(3)", &[""]),
    (
        "Big",
        "Big { text: text(), list: vec![], words: [1; 6] }",
        &[".text", ".list"],
    ),
    (
        "Pair",
        "Pair { a: text(), b: Box::new(1), n: 2 }",
        &[".a", ".b"],
    ),
    ("(String, Guard)", "(text(), Guard(4))", &[".0", ".1"]),
    ("Option<String>", "coin($).then(text)", &[""]),
    ("Option<Box<u32>>", "coin($).then(|| Box::new(5))", &[""]),
    ("Option<Guard>", "coin($).then(|| Guard(6))", &[""]),
];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
    /// For each field: its place in the table, and whether the compiler lets it be used.
    parts: Vec<(usize, bool)>,
    /// Whether the code in a loop is being written, and the variable is from outside it.
    is_outer: bool,
}

struct Generator {
    rng: Rng,
    source: String,
    /// Each line, with the format that shows the table beside the variables.
    points: Vec<(usize, String)>,
    scope: Vec<Variable>,
    entries: usize,
    is_async: bool,
}

impl Generator {
    fn line(&mut self, code: &str) {
        let mut format = String::new();
        for variable in &self.scope {
            for ((entry, _), field) in variable.parts.iter().zip(variable.ty.2) {
                write!(format, "{{GONE{entry}}}={{{}{field}:?}}|", variable.name).unwrap();
            }
        }
        self.bare(code);
        self.points.push((self.source.lines().count(), format));
    }

    /// A line that is not looked at.
    fn bare(&mut self, code: &str) {
        writeln!(self.source, "{code}").unwrap();
    }

    fn variable(&mut self, ty: Type) -> Variable {
        let first = self.entries;
        self.entries += ty.2.len();
        Variable {
            name: format!("v{first}"),
            ty,
            parts: (first..self.entries).map(|it| (it, true)).collect(),
            is_outer: false,
        }
    }

    fn value(&mut self, ty: Type) -> String {
        ty.1.replace('$', &format!("seed + {}", self.rng.u32(..99)))
    }

    fn any_type(&mut self) -> Type {
        TYPES[self.rng.usize(..TYPES.len())]
    }

    /// Writes a line that moves all of a variable.
    fn take(&mut self, index: usize, code: &str) {
        self.line(&format!(
            "{code} {}",
            note(&self.scope[index].parts, "line!()")
        ));
        self.scope[index]
            .parts
            .iter_mut()
            .for_each(|it| it.1 = false);
    }

    fn block(&mut self, depth: u32) {
        let outer = self.scope.len();
        for _ in 0..self.rng.u32(2..4 + 2 * depth) {
            self.statement(depth);
        }
        self.scope.truncate(outer);
    }

    /// Two blocks, of which one runs. What either has moved cannot be used afterwards.
    fn branches(&mut self, depth: u32, first: impl FnOnce(&mut Self)) {
        let before = self.scope.clone();
        first(self);
        self.block(depth);
        let after_first = std::mem::replace(&mut self.scope, before);
        self.bare("} else {");
        self.block(depth);
        self.bare("}");
        for (variable, other) in self.scope.iter_mut().zip(after_first) {
            (variable.parts.iter_mut().zip(other.parts)).for_each(|(it, other)| it.1 &= other.1);
        }
    }

    fn statement(&mut self, depth: u32) {
        let index = self.rng.usize(..self.scope.len());
        let old = self.scope[index].clone();
        let (name, is_whole) = (&old.name, old.parts.iter().all(|it| it.1));
        let can_move = is_whole && !old.is_outer;
        let field = self.rng.usize(..old.parts.len());
        match self.rng.u32(..15) {
            0 if can_move => self.take(index, &format!("eat({name});")),
            1 if can_move => self.take(index, &format!("drop({name});")),
            2 if can_move => {
                let new = self.variable(old.ty);
                self.line(&format!("let mut {} = {name};", new.name));
                self.bare(&(note(&old.parts, "line!() - 1") + &note(&new.parts, "0")));
                self.scope[index]
                    .parts
                    .iter_mut()
                    .for_each(|it| it.1 = false);
                self.scope.push(new);
            }
            3 if can_move && depth > 0 => {
                let entry = note(&old.parts, "line!()");
                let (inner, is_async) = (self.variable(old.ty), std::mem::take(&mut self.is_async));
                self.bare(&format!("{entry} let closure = move || {{"));
                self.bare(&format!("look(&{name}); {}", note(&inner.parts, "0")));
                self.scope[index]
                    .parts
                    .iter_mut()
                    .for_each(|it| it.1 = false);
                let outer = std::mem::replace(
                    &mut self.scope,
                    vec![Variable {
                        name: name.clone(),
                        ..inner
                    }],
                );
                self.block(depth - 1);
                (self.scope, self.is_async) = (outer, is_async);
                self.bare("};");
                self.bare("{ let mut closure = closure; closure(); }");
            }
            4 | 5 if old.parts[field].1 && !old.is_outer => {
                self.line(&format!(
                    "eat({name}{}); {}",
                    old.ty.2[field],
                    note(&old.parts[field..=field], "line!()")
                ));
                self.scope[index].parts[field].1 = false;
            }
            6 if old.parts[field].1 => self.line(&format!("look(&{name}{});", old.ty.2[field])),
            7 if !old.is_outer => {
                let value = self.value(old.ty);
                self.line(&format!("{name} = {value}; {}", note(&old.parts, "0")));
                self.scope[index]
                    .parts
                    .iter_mut()
                    .for_each(|it| it.1 = true);
            }
            8 | 9 if depth > 0 => self.branches(depth - 1, |this| {
                let offset = this.rng.u32(..99);
                this.line(&format!("if coin(seed + {offset}) {{"));
            }),
            0..10 if depth > 0 && can_move && old.ty.0.starts_with("Option") => {
                self.branches(depth - 1, |this| {
                    this.take(index, &format!("if let Some(inner) = {name} {{"));
                    this.bare("eat(inner);");
                })
            }
            10 if depth > 0 => {
                let before = self.scope.clone();
                self.bare("for seed in seed..seed + 2 {");
                self.scope.iter_mut().for_each(|it| it.is_outer = true);
                self.block(depth - 1);
                self.scope = before;
                self.bare("}");
            }
            11 => {
                let ty = self.any_type();
                let mut new = self.variable(ty);
                self.bare(&format!(
                    "let mut {}: {}; {}",
                    new.name,
                    ty.0,
                    note(&new.parts, &UNASSIGNED.to_string())
                ));
                let (value, offset) = (self.value(ty), self.rng.u32(..99));
                let code = format!(
                    "if coin(seed + {offset}) {{ {} = {value}; {} }}",
                    new.name,
                    note(&new.parts, "0")
                );
                new.parts.iter_mut().for_each(|it| it.1 = false);
                self.scope.push(new);
                self.line(&code);
            }
            12 if self.is_async => self.bare("pause().await;"),
            13 => self.line("total = total ^ seed;"),
            _ => {
                let ty = self.any_type();
                let (new, value) = (self.variable(ty), self.value(ty));
                self.line(&format!(
                    "let mut {} = {value}; {}",
                    new.name,
                    note(&new.parts, "0")
                ));
                self.scope.push(new);
            }
        }
    }

    /// Writes a function, and returns a call of it.
    fn function(&mut self, number: usize) -> String {
        self.is_async = number % 4 == 3;
        let types = [self.any_type(), self.any_type()];
        self.scope = types.map(|ty| self.variable(ty)).into();
        let parameters: String = self
            .scope
            .iter()
            .map(|it| format!(", mut {}: {}", it.name, it.ty.0))
            .collect();
        let parts: Vec<_> = self.scope.iter().flat_map(|it| it.parts.clone()).collect();
        let keyword = if self.is_async { "async " } else { "" };
        self.bare(&format!("{keyword}fn f{number}(seed: u32{parameters}) {{"));
        self.bare(&format!("let mut total = 0; {}", note(&parts, "0")));
        self.block(2);
        self.bare("}");
        let call = format!(
            "f{number}(seed, {}, {})",
            self.value(types[0]),
            self.value(types[1])
        );
        match self.is_async {
            true => format!("block_on({call});"),
            false => format!("{call};"),
        }
    }
}

/// Code that updates the table. It calls nothing, since calls would give the debugger more to go by.
fn note(parts: &[(usize, bool)], value: &str) -> String {
    let stores: String = parts
        .iter()
        .map(|(entry, _)| format!("GONE{entry} = {value}; "))
        .collect();
    format!("unsafe {{ {stores}}}")
}

#[test]
fn what_is_gone_says_so_and_what_is_owned_never_does() {
    let seed = std::env::var("REPRISE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        source: PRELUDE.into(),
        points: Vec::new(),
        scope: Vec::new(),
        entries: 0,
        is_async: false,
    };
    let calls: String = (0..FUNCTIONS)
        .map(|number| generator.function(number))
        .collect();
    generator.bare(&format!(
        "fn main() {{ for seed in [0, 100] {{ {calls} }} }}"
    ));
    for entry in 0..generator.entries {
        generator.bare(&format!("#[used] static mut GONE{entry}: u32 = 0;"));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("moves_{seed}.rs"));
    std::fs::write(&path, &generator.source).unwrap();

    let recorded = Recorded::new(Fixture::new(&path), Profile::Debug);
    let mut log = recorded.sandbox.reprise("log");
    log.arg(&recorded.trace).arg("--json");
    for (line, format) in &generator.points {
        log.args(["--at", &format!("{}:{line}", path.display()), format]);
    }
    let (mut gone, mut missed, mut wrong) = (0, Vec::new(), Vec::new());
    for hit in log.run().assert_success().json() {
        for (index, reading) in hit["text"]
            .as_str()
            .unwrap()
            .split_terminator('|')
            .enumerate()
        {
            let (line, text) = reading.split_once('=').unwrap();
            let line: u32 = line.parse().unwrap();
            let says_gone = ["<moved", "<dropped", "<uninitialized"]
                .iter()
                .any(|it| text.contains(it));
            let names_line = || {
                let lines = text.split_once(" at line ").map(|(_, lines)| lines);
                lines.is_none_or(|it| {
                    it.split(|c: char| !c.is_ascii_digit())
                        .any(|it| it.parse() == Ok(line))
                })
            };
            let report = format!(
                "{}:{}, reading {index}: {reading}",
                path.display(),
                hit["line"]
            );
            gone += usize::from(line != 0);
            match (line, says_gone) {
                (0, _) if text.contains('<') => wrong.push(report),
                (0, _) => {}
                // Older compilers do not keep the address of an argument that has been moved.
                (_, false) if text == "<optimized out>" && reprise_tests::rust_version() < 95 => {}
                (_, false) => missed.push(report),
                (UNASSIGNED, _) if text.contains("uninitialized") => {}
                _ if names_line() && text != "<uninitialized>" && line != UNASSIGNED => {}
                _ => wrong.push(report),
            }
        }
    }
    println!(
        "{} of {gone} values that are gone do not say so:\n{}",
        missed.len(),
        missed.join("\n")
    );
    assert!(
        wrong.is_empty(),
        "{} are wrong:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    assert!(gone > 200 && missed.len() * 20 <= gone);
}
