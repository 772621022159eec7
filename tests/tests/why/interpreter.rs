//! The state of a generated program as it is interpreted. Each value carries its own backward slice,
//! as in the forward computation of relevant slices (Gyimóthy, Beszédes and Forgács, ESEC/FSE 1999).

use std::collections::{BTreeSet, HashMap};

/// Line numbers.
pub type Lines = BTreeSet<u32>;

/// A lower and an upper bound on the lines that a value depends on.
#[derive(Clone, Default)]
pub struct Slice {
    /// Every right answer has these.
    pub required: Lines,
    /// These, and those that a right answer may have: what shaped a collection, say, or a branch
    /// that skipped a write through a pointer.
    pub allowed: Lines,
}

impl Slice {
    fn require(&mut self, other: &Self) {
        self.required.extend(&other.required);
        self.allow(other);
    }

    fn allow(&mut self, other: &Self) {
        self.allowed.extend(&other.allowed);
    }
}

/// An integer, extended to 128 bits by its sign, or the bits of a float.
#[derive(Clone, Default)]
pub struct Value {
    pub bits: u128,
    pub slice: Slice,
}

impl Value {
    pub fn constant(bits: u128) -> Self {
        let slice = Slice::default();
        Self { bits, slice }
    }

    pub fn map(mut self, operation: impl FnOnce(u128) -> u128) -> Self {
        self.bits = operation(self.bits);
        self
    }

    pub fn combine(self, other: &Self, operation: impl FnOnce(u128, u128) -> u128) -> Self {
        self.map(|bits| operation(bits, other.bits))
            .requiring(other)
    }

    /// The same value, which `other` helped to choose.
    pub fn requiring(mut self, other: &Self) -> Self {
        self.slice.require(&other.slice);
        self
    }

    /// The same value, on which `other` may have had a bearing.
    pub fn allowing(mut self, other: &Self) -> Self {
        self.slice.allow(&other.slice);
        self
    }

    /// The same value, once `line` has handled it.
    pub fn through(mut self, line: u32) -> Self {
        self.slice.required.insert(line);
        self.slice.allowed.insert(line);
        self
    }
}

/// A write that a statement would make if it ran.
#[derive(Clone)]
pub struct Write {
    pub place: String,
    /// Whether it names a variable or a field, and so can be seen without running it.
    pub is_direct: bool,
}

/// Places are named as the program names them. A collection's own name holds all that was ever
/// done to it.
#[derive(Default)]
pub struct Interpreter {
    places: HashMap<String, Value>,
    /// The decisions that led to the present statement.
    control: Value,
    /// The lines that have written or decided something.
    pub executed: Lines,
}

impl Interpreter {
    pub fn read(&self, place: &str) -> Value {
        self.places[place].clone()
    }

    pub fn write(&mut self, line: u32, place: &str, value: Value) {
        let value = self.execute(line, value);
        self.places.insert(place.into(), value);
    }

    /// What `collection` has at `key`, if anything.
    pub fn element(&self, collection: &str, key: &Value) -> Option<Value> {
        let element = self.places.get(&format!("{collection}[{}]", key.bits))?;
        Some(
            element
                .clone()
                .requiring(key)
                .allowing(&self.read(collection)),
        )
    }

    pub fn write_element(&mut self, line: u32, collection: &str, key: &Value, value: Value) {
        let value = self.execute(line, value.requiring(key));
        let history = self.places.entry(collection.into()).or_default();
        history.slice.allow(&value.slice);
        self.places
            .insert(format!("{collection}[{}]", key.bits), value);
    }

    /// Gives `value` the slice that it has when `line` computes it now.
    pub fn execute(&mut self, line: u32, value: Value) -> Value {
        self.executed.insert(line);
        value.requiring(&self.control).through(line)
    }

    /// Runs `body` under the control of `decision`.
    pub fn under(&mut self, decision: &Value, body: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.control, decision.clone());
        body(self);
        self.control = outer;
    }

    /// Notes that these places kept their values because of `decision`.
    pub fn skip(&mut self, decision: &Value, writes: &[Write]) {
        for Write { place, is_direct } in writes {
            let slice = &mut self.places.get_mut(place).expect("is declared").slice;
            if *is_direct {
                slice.require(&decision.slice);
            } else {
                slice.allow(&decision.slice);
            }
        }
    }
}
