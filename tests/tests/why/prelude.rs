//! The text that every generated program starts with, and what its functions do to a value.

use crate::interpreter::Value;

pub const PRELUDE: &str = "\
#![allow(warnings)]
use std::{collections::HashMap, hint::black_box, sync::mpsc, thread};
struct Pair { low: u16, high: i64 }
fn add_to(amount: u32, target: &mut u32) {
    *target = target.wrapping_add(amount); // @add_to
}
fn half(n: u32) -> Option<u32> {
    if n % 2 == 1 { // @is_odd
        return None; // @none
    }
    Some(n / 2) // @some
}
fn checked(n: u32) -> Result<u32, u32> {
    if n % 3 == 0 { // @is_refused
        return Err(n / 3); // @refusal
    }
    Ok(n ^ 85) // @accepted
}
fn relayed(n: u32) -> Result<u32, u64> {
    let accepted = checked(n)?; // @question_mark
    Ok(accepted ^ 7) // @relayed
}
fn main() {
";

/// The value once it has passed the lines of the prelude that have these markers.
pub fn through_prelude(value: Value, markers: &[&str]) -> Value {
    markers.iter().fold(value, |value, marker| {
        let comment = format!("// @{marker}");
        let found = (1..)
            .zip(PRELUDE.lines())
            .find(|(_, line)| line.ends_with(&comment));
        value.through(found.expect("the prelude has the marker").0)
    })
}

/// What `half` returns: whether it is `Some`, and what it holds.
pub fn half(n: Value) -> (bool, Value) {
    match n.bits % 2 {
        1 => (false, through_prelude(n, &["is_odd", "none"])),
        _ => (true, through_prelude(n.map(|n| n / 2), &["is_odd", "some"])),
    }
}

/// What `relayed` returns: whether it is `Ok`, and what it holds.
pub fn relayed(n: Value) -> (bool, Value) {
    let n = through_prelude(n, &["is_refused", "question_mark"]);
    match n.bits % 3 {
        0 => (false, through_prelude(n.map(|n| n / 3), &["refusal"])),
        _ => (
            true,
            through_prelude(n.map(|n| n ^ 85 ^ 7), &["accepted", "relayed"]),
        ),
    }
}
