//! Random programs that end in a failed assertion, and the lines that it depends on.
//!
//! Two rules keep the required lines true of the machine code. No line merely copies a variable or
//! names a constant, since rustc may emit nothing for that. And the lowest byte of each result depends
//! on all of its operands, so that a slicer which follows single bytes must find them all.

use fastrand::Rng;

use crate::interpreter::{Interpreter, Lines, Value};
use crate::prelude::{PRELUDE, half, relayed, through_prelude};
use crate::syntax::{
    Expression, Integer, Operation, Statement, U8, U16, U32, U64, branch, repeat, sequence, writes,
};

/// How many statements `main` has at its top level, after the declarations.
const STATEMENTS: usize = 48;
const MAX_DEPTH: usize = 2;
/// How many elements an array has, and how many keys a map may have.
const SLOTS: u128 = 4;

/// A program, and what is known of its failure.
pub struct Program {
    pub source: String,
    /// The left side of the assertion.
    pub left: u64,
    /// The dynamic backward slice from the assertion.
    pub required: Lines,
    /// Lines that ran, and surely have no bearing on it.
    pub irrelevant: Lines,
}

pub fn program(seed: u64) -> Program {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        lines: PRELUDE.lines().map(String::from).collect(),
        group: OBSERVED,
        depth: 0,
    };
    let mut state = Interpreter::default();
    for group in [OBSERVED, DECOY] {
        generator.group = group;
        (sequence(generator.declarations()).run)(&mut state);
    }
    // None of those is surely irrelevant: a box's address counts even once its first value is gone.
    state.executed.clear();
    for _ in 0..STATEMENTS {
        (generator.statement_of_any_group().run)(&mut state);
    }
    generator.group = OBSERVED;
    (generator.total().run)(&mut state);

    let total = state.read("total");
    let left = total.bits as u64;
    let line = generator.emit(format!("assert_eq!(total, {});", left ^ 1));
    let slice = total.through(line).slice;
    Program {
        source: generator.lines.join("\n") + "\n}\n",
        left,
        irrelevant: &state.executed - &slice.allowed,
        required: slice.required,
    }
}

/// Each variable exists twice, with these suffixes. Nothing flows from a decoy to the assertion.
const OBSERVED: char = 'a';
const DECOY: char = 'b';

/// The places that hold an integer, with `#` for the group. The first `VARIABLES` are plain ones.
const SCALARS: [(&str, Integer); 9] = [
    ("count_#", U32),
    ("byte_#", U8),
    ("short_#", Integer::signed(16)),
    ("word_#", Integer::signed(32)),
    ("long_#", U64),
    ("wide_#", Integer::unsigned(128)),
    ("pair_#.low", U16),
    ("pair_#.high", Integer::signed(64)),
    ("(*boxed_#)", U32),
];
const VARIABLES: usize = 6;

/// Each has `$` for its right operand.
const OPERATIONS: [(&str, Operation); 4] = [
    (".wrapping_add($)", u128::wrapping_add),
    (".wrapping_sub($)", u128::wrapping_sub),
    (".wrapping_mul($ | 1)", |a, b| a.wrapping_mul(b | 1)),
    (" ^ $", |a, b| a ^ b),
];

fn float(bits: u128) -> f64 {
    f64::from_bits(bits as u64)
}

struct Generator {
    rng: Rng,
    lines: Vec<String>,
    /// Whose variables the present statement uses.
    group: char,
    depth: usize,
}

impl Generator {
    /// Adds a line, and returns its number.
    fn emit(&mut self, text: impl AsRef<str>) -> u32 {
        let indent = "    ".repeat(self.depth + 1);
        self.lines.push(indent + &self.name(text.as_ref()));
        self.lines.len() as u32
    }

    fn name(&self, template: &str) -> String {
        template.replace('#', &self.group.to_string())
    }

    fn declarations(&mut self) -> Vec<Statement> {
        let mut statements = Vec::new();
        for (name, ty) in &SCALARS[..VARIABLES] {
            statements.push(self.declare(&format!("{name}: {} = $", ty.name()), &[name]));
        }
        let compounds: [(&str, &[&str]); 6] = [
            (
                "pair_# = Pair { low: $, high: $ }",
                &["pair_#.low", "pair_#.high"],
            ),
            ("boxed_#: Box<u32> = Box::new($)", &["(*boxed_#)"]),
            ("text_# = u32::to_string(&$)", &["text_#"]),
            (
                "grid_#: [u16; 4] = [$, $, $, $]",
                &["grid_#", "grid_#[0]", "grid_#[1]", "grid_#[2]", "grid_#[3]"],
            ),
            (
                "map_#: HashMap<u8, u32> = HashMap::from([(0, $)])",
                &["map_#", "map_#[0]"],
            ),
            ("list_#: Vec<u32> = vec![$]", &["list_#", "list_#[0]"]),
        ];
        statements.extend(compounds.map(|(text, places)| self.declare(text, places)));
        let (list_line, length) = (self.lines.len() as u32, self.name("list_#.len()"));
        let (ratio_line, ratio) = (
            self.emit("let mut ratio_# = black_box(2.5f64);"),
            self.name("ratio_#"),
        );
        statements.push(Statement::new(Vec::new(), move |state| {
            state.write(list_line, &length, Value::constant(1));
            state.write(ratio_line, &ratio, Value::constant(2.5f64.to_bits().into()));
        }));
        statements
    }

    /// Each `$` becomes one random number, which each of `places` starts with.
    fn declare(&mut self, text: &str, places: &[&str]) -> Statement {
        let number = self.rng.u128(1..100);
        let text = text.replace('$', &format!("black_box({number})"));
        let line = self.emit(format!("let mut {text};"));
        let places: Vec<_> = places.iter().map(|place| self.name(place)).collect();
        Statement::new(Vec::new(), move |state| {
            for place in &places {
                state.write(line, place, Value::constant(number));
            }
        })
    }

    /// The sum of a few scalars.
    fn total(&mut self) -> Statement {
        let mut sum = self.scalar(U64);
        for _ in 0..3 {
            sum = sum.combine(".wrapping_add($)", self.scalar(U64), u128::wrapping_add);
        }
        self.bind("total", sum.cast(U64))
    }

    fn pick_scalar(&mut self) -> (String, Integer) {
        let (name, ty) = SCALARS[self.rng.usize(..SCALARS.len())];
        (self.name(name), ty)
    }

    fn scalar(&mut self, ty: Integer) -> Expression {
        Expression::place(&self.pick_scalar().0).cast(ty)
    }

    /// A scalar's remainder.
    fn below(&mut self, limit: u128) -> Expression {
        self.scalar(U8)
            .map(&format!("($ % {limit})"), move |bits| bits % limit)
    }

    /// An integer from anywhere.
    fn operand(&mut self) -> Expression {
        let (list, length) = (self.name("list_#"), self.name("list_#.len()"));
        match self.rng.u8(..8) {
            0 => {
                let index = self.below(SLOTS);
                self.element("grid_#", "[$ as usize]", index)
            }
            1 => {
                let length = Expression::place(&length);
                let index = self
                    .scalar(U8)
                    .combine(" as usize % $", length, |a, b| a % b);
                self.element("list_#", "[$]", index)
            }
            2 => {
                let key = self.below(SLOTS);
                self.element("map_#", ".get(&$).copied().unwrap_or(0)", key)
            }
            3 => Expression::place(&self.name("text_#")).map("$.parse::<u32>().unwrap()", |n| n),
            4 => Expression::place(&self.name("ratio_#"))
                .map("($ as u32)", |bits| (float(bits) as u32).into()),
            5 => {
                let text = format!("{list}.iter().map(|&n| u64::from(n ^ 3)).sum::<u64>()");
                Expression::new(text, move |state| {
                    (0..state.read(&length).bits)
                        .filter_map(|index| state.element(&list, &Value::constant(index)))
                        .fold(Value::default(), |sum, n| {
                            sum.combine(&n, |a, b| a + (b ^ 3))
                        })
                })
            }
            _ => Expression::place(&self.pick_scalar().0),
        }
    }

    /// Looks `key` up, at the `$` of `access`. One that is missing gives 0.
    fn element(&self, collection: &str, access: &str, key: Expression) -> Expression {
        let collection = self.name(collection);
        let text = format!("{collection}{}", access.replace('$', &key.text));
        Expression::new(text, move |state| {
            let key = (key.evaluate)(state);
            let found = state.element(&collection, &key);
            found.unwrap_or_else(|| key.map(|_| 0).allowing(&state.read(&collection)))
        })
    }

    /// A decoy may stand under any branch, but a branch on decoys has only decoys under it.
    fn statement_of_any_group(&mut self) -> Statement {
        let outer = self.group;
        let is_free = self.depth == 0 || outer == OBSERVED;
        self.group = if is_free && self.rng.u8(..3) > 0 {
            OBSERVED
        } else {
            DECOY
        };
        let statement = self.statement();
        self.group = outer;
        statement
    }

    fn statement(&mut self) -> Statement {
        match self.rng.u8(..if self.depth < MAX_DEPTH { 23 } else { 19 }) {
            0 => self.store_element("grid_#", U16, "[KEY as usize] = VALUE"),
            1 => self.store_element("map_#", U32, ".insert(KEY, VALUE)"),
            2 => self.push(),
            3 => self.format(),
            4 => self.scale(),
            5 => self.call(),
            6 => self.closure(),
            7 | 8 => self.thread(),
            9 => self.match_on("half", ["Some(n)", "None"], half),
            10 => self.match_on("relayed", ["Ok(n)", "Err(n)"], relayed),
            11..19 => {
                let operand = self.operand();
                self.assign("$;", operand)
            }
            19 | 20 => self.if_else(),
            21 => self.while_loop(),
            _ => self.for_loop(),
        }
    }

    fn block(&mut self) -> Statement {
        self.depth += 1;
        let length = self.rng.usize(1..4);
        let statements = (0..length).map(|_| self.statement_of_any_group()).collect();
        self.depth -= 1;
        sequence(statements)
    }

    fn bind(&mut self, name: &str, value: Expression) -> Statement {
        let line = self.emit(format!("let mut {name} = {};", value.text));
        Statement::store(line, name, value, Vec::new())
    }

    /// Mixes `operand` into a scalar, at the `$` of `template`. At times the old value is lost.
    fn assign(&mut self, template: &str, operand: Expression) -> Statement {
        let (target, ty) = self.pick_scalar();
        let base = match self.rng.u8(..5) {
            0 => self.scalar(ty),
            _ => Expression::place(&target),
        };
        let (operator, operation) = OPERATIONS[self.rng.usize(..OPERATIONS.len())];
        let value = base
            .combine(operator, operand.cast(ty), operation)
            .map("$", move |bits| ty.wrap(bits));
        let line = self.emit(template.replace('$', &format!("{target} = {}", value.text)));
        Statement::store(line, &target, value, writes(&target, !target.contains('*')))
    }

    fn store_element(&mut self, collection: &str, ty: Integer, access: &str) -> Statement {
        let (collection, key, value) = (self.name(collection), self.below(SLOTS), self.scalar(ty));
        let access = access
            .replace("KEY", &key.text)
            .replace("VALUE", &value.text);
        let line = self.emit(format!("{collection}{access};"));
        Statement::new(writes(&collection, false), move |state| {
            let (key, value) = ((key.evaluate)(state), (value.evaluate)(state));
            state.write_element(line, &collection, &key, value);
        })
    }

    fn push(&mut self) -> Statement {
        let (list, length) = (self.name("list_#"), self.name("list_#.len()"));
        let value = self.scalar(U32);
        let line = self.emit(format!("{list}.push({});", value.text));
        Statement::new(writes(&list, false), move |state| {
            let index = state.read(&length);
            state.write_element(line, &list, &index, (value.evaluate)(state));
            state.write(line, &length, index.map(|length| length + 1));
        })
    }

    /// The string is interpreted as the number that it spells.
    fn format(&mut self) -> Statement {
        let (text, value) = (self.name("text_#"), self.scalar(U32));
        let line = self.emit(format!("{text} = format!(\"{{:03}}\", {});", value.text));
        Statement::store(line, &text, value, writes(&text, false))
    }

    fn scale(&mut self) -> Statement {
        let ratio = self.name("ratio_#");
        let value =
            Expression::place(&ratio).combine(" * 0.75 + f64::from($)", self.scalar(U8), |a, b| {
                (float(a) * 0.75 + b as f64).to_bits().into()
            });
        let line = self.emit(format!("{ratio} = {};", value.text));
        Statement::store(line, &ratio, value, writes(&ratio, true))
    }

    fn call(&mut self) -> Statement {
        let (target, amount) = (self.name("count_#"), self.operand().cast(U32));
        let line = self.emit(format!("add_to({}, &mut {target});", amount.text));
        Statement::new(writes(&target, false), move |state| {
            let sum = state
                .read(&target)
                .combine(&(amount.evaluate)(state), |a, b| U32.wrap(a + b));
            state.write(line, &target, through_prelude(sum, &["add_to"]));
        })
    }

    /// Computes `input`, for a closure or a thread that could not borrow its operands.
    fn input(&mut self) -> Statement {
        let value = self.operand().cast(U32).map("$ ^ 9", |bits| bits ^ 9);
        self.bind("input", value)
    }

    /// A closure that changes what it has captured.
    fn closure(&mut self) -> Statement {
        let input = self.input();
        let mut body = self.assign("let mut change = |n: u32| $;", Expression::place("n"));
        body.writes[0].is_direct = false;
        let line = self.emit("change(input);");
        let call = Statement::store(line, "n", Expression::place("input"), Vec::new());
        sequence(vec![input, call, body])
    }

    /// A thread that hands a value back, through a channel or as its result.
    fn thread(&mut self) -> Statement {
        let input = self.input();
        let has_channel = self.rng.bool();
        let (template, receipt) = if has_channel {
            self.emit("let (sender, receiver) = mpsc::channel();");
            ("sender.send($).unwrap()", "receiver.recv().unwrap()")
        } else {
            ("$", "worker.join().unwrap()")
        };
        let result = Expression::place("input").map("$.wrapping_mul(5)", |n| U32.wrap(n * 5));
        let work = template.replace('$', &result.text);
        let line = self.emit(format!("let worker = thread::spawn(move || {work});"));
        let worker = Statement::store(line, receipt, result, Vec::new());
        sequence(vec![
            input,
            worker,
            self.assign("$;", Expression::place(receipt)),
        ])
    }

    /// Matches on what a function of the prelude returns.
    fn match_on(
        &mut self,
        function: &str,
        patterns: [&str; 2],
        call: fn(Value) -> (bool, Value),
    ) -> Statement {
        let argument = self.scalar(U32);
        let line = self.emit(format!("match {function}({}) {{", argument.text));
        let result = Statement::new(Vec::new(), move |state| {
            let (is_first, payload) = call((argument.evaluate)(state));
            state.write(line, "tag", payload.clone().map(|_| is_first.into()));
            state.write(line, "n", payload);
        });
        let arms = patterns.map(|pattern| {
            let operand = if pattern == "None" {
                self.scalar(U8)
            } else {
                Expression::place("n")
            };
            self.assign(&format!("    {pattern} => $,"), operand)
        });
        self.emit("}");
        sequence(vec![result, branch(line, Expression::place("tag"), arms)])
    }

    fn if_else(&mut self) -> Statement {
        let test = self
            .operand()
            .cast(U8)
            .map("$ % 5 < 2", |n| (n % 5 < 2).into());
        let line = self.emit(format!("if {} {{", test.text));
        let then = self.block();
        let otherwise = if self.rng.bool() {
            self.emit("} else {");
            self.block()
        } else {
            sequence(Vec::new())
        };
        self.emit("}");
        branch(line, test, [then, otherwise])
    }

    /// Its body may change its limit.
    fn while_loop(&mut self) -> Statement {
        let round = format!("round{}", self.depth);
        let start = self.bind(
            &round,
            Expression::new("black_box(0u8)".into(), |_| Value::default()),
        );
        let test = Expression::place(&round).combine(" < $", self.below(4), |a, b| (a < b).into());
        let line = self.emit(format!("while {} {{", test.text));
        let body = self.block();
        let next = Expression::place(&round).map("$ + 1", |n| n + 1);
        let count = self.emit(format!("    {round} = {};", next.text));
        self.emit("}");
        let body = sequence(vec![
            body,
            Statement::store(count, &round, next, Vec::new()),
        ]);
        sequence(vec![start, repeat(line, test, body)])
    }

    fn for_loop(&mut self) -> Statement {
        let (step, end) = (format!("step{}", self.depth), format!("end{}", self.depth));
        let limit = self.below(4);
        let line = self.emit(format!("for {step} in 0..{} {{", limit.text));
        let first = self.assign("    $;", Expression::place(&step));
        let rest = self.block();
        self.emit("}");
        let store = |place: &str, value| Statement::store(line, place, value, Vec::new());
        let test = Expression::place(&step)
            .combine(" < $", Expression::place(&end), |a, b| (a < b).into());
        let next = store(&step, Expression::place(&step).map("$ + 1", |n| n + 1));
        sequence(vec![
            store(&step, Expression::new("0".into(), |_| Value::default())),
            store(&end, limit),
            repeat(line, test, sequence(vec![first, rest, next])),
        ])
    }
}
