//! The pieces of a generated program, each with a closure that interprets it.

use crate::interpreter::{Interpreter, Value, Write};

/// An integer type.
#[derive(Clone, Copy)]
pub struct Integer {
    is_signed: bool,
    width: u32,
}

pub const U8: Integer = Integer::unsigned(8);
pub const U16: Integer = Integer::unsigned(16);
pub const U32: Integer = Integer::unsigned(32);
pub const U64: Integer = Integer::unsigned(64);

impl Integer {
    pub const fn unsigned(width: u32) -> Self {
        Self {
            is_signed: false,
            width,
        }
    }

    pub const fn signed(width: u32) -> Self {
        Self {
            is_signed: true,
            width,
        }
    }

    pub fn name(self) -> String {
        format!("{}{}", if self.is_signed { 'i' } else { 'u' }, self.width)
    }

    /// What `as` does.
    pub fn wrap(self, bits: u128) -> u128 {
        let spare = 128 - self.width;
        match self.is_signed {
            true => ((bits << spare).cast_signed() >> spare).cast_unsigned(),
            false => bits << spare >> spare,
        }
    }
}

pub type Operation = fn(u128, u128) -> u128;

/// Source text, and how to find its value.
pub struct Expression {
    pub text: String,
    pub evaluate: Box<dyn Fn(&Interpreter) -> Value>,
}

impl Expression {
    pub fn new(text: String, evaluate: impl Fn(&Interpreter) -> Value + 'static) -> Self {
        let evaluate = Box::new(evaluate);
        Self { text, evaluate }
    }

    pub fn place(name: &str) -> Self {
        let name = name.to_owned();
        Self::new(name.clone(), move |state| state.read(&name))
    }

    /// Puts this expression at the `$` of `template`, which does `operation`.
    pub fn map(self, template: &str, operation: impl Fn(u128) -> u128 + 'static) -> Self {
        let text = template.replace('$', &self.text);
        Self::new(text, move |state| (self.evaluate)(state).map(&operation))
    }

    pub fn cast(self, to: Integer) -> Self {
        self.map(&format!("($ as {})", to.name()), move |bits| to.wrap(bits))
    }

    pub fn combine(self, template: &str, other: Self, operation: Operation) -> Self {
        let text = format!("({}{})", self.text, template.replace('$', &other.text));
        Self::new(text, move |state| {
            (self.evaluate)(state).combine(&(other.evaluate)(state), operation)
        })
    }
}

/// What some lines do. Their text is already in the program.
pub struct Statement {
    /// What it may write, of the places that outlive it.
    pub writes: Vec<Write>,
    pub run: Box<dyn Fn(&mut Interpreter)>,
}

impl Statement {
    pub fn new(writes: Vec<Write>, run: impl Fn(&mut Interpreter) + 'static) -> Self {
        let run = Box::new(run);
        Self { writes, run }
    }

    /// Stores the value in `place`, at `line`.
    pub fn store(line: u32, place: &str, value: Expression, writes: Vec<Write>) -> Self {
        let place = place.to_owned();
        Self::new(writes, move |state| {
            state.write(line, &place, (value.evaluate)(state))
        })
    }
}

pub fn sequence(statements: Vec<Statement>) -> Statement {
    let writes = statements.iter().flat_map(|it| it.writes.clone()).collect();
    Statement::new(writes, move |state| {
        statements.iter().for_each(|it| (it.run)(state))
    })
}

/// Runs the first arm if `test` is not zero, and else the second.
pub fn branch(line: u32, test: Expression, arms: [Statement; 2]) -> Statement {
    let writes = arms.iter().flat_map(|arm| arm.writes.clone()).collect();
    Statement::new(writes, move |state| {
        let decision = state.execute(line, (test.evaluate)(state));
        let taken = usize::from(decision.bits == 0);
        state.skip(&decision, &arms[1 - taken].writes);
        state.under(&decision, &arms[taken].run);
    })
}

/// Runs `body` while `test` is not zero. Each test is controlled by the one before it.
pub fn repeat(line: u32, test: Expression, body: Statement) -> Statement {
    Statement::new(body.writes.clone(), move |state| {
        let mut decision = state.execute(line, (test.evaluate)(state));
        while decision.bits != 0 {
            state.under(&decision, &body.run);
            decision = (test.evaluate)(state).requiring(&decision);
        }
        state.skip(&decision, &body.writes);
    })
}

pub fn writes(place: &str, is_direct: bool) -> Vec<Write> {
    let place = place.to_owned();
    vec![Write { place, is_direct }]
}
