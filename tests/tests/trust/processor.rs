//! A trace from a processor that could do more is refused, with the name of what is lacking.

use reprise_abi::{Gpr, Registers};
use reprise_tests::Sandbox;
use reprise_tests::checks::assert_says;
use reprise_trace::{Effect, Event, Kind};

use crate::forgery::{CODE, Forgery, event};

#[track_caller]
fn assert_lacks(feature: &str, code: &[u8], events: Vec<Event>) {
    let mut registers = Registers {
        pc: CODE,
        flags: 0x202,
        ..Registers::default()
    };
    registers[Gpr::Rax] = 1;
    let forgery = Forgery {
        registers,
        code: code.into(),
        data: vec![0],
        effects: Vec::new(),
        events,
    };
    let sandbox = Sandbox::new();
    let trace = forgery.write(&sandbox, "/program".as_ref());
    assert_says(
        &sandbox.verify(&trace),
        2,
        &[&format!("this processor lacks {feature},")],
    );
}

#[test]
fn a_feature_that_cpuid_offered() {
    const RESERVED: u64 = 1 << 16;
    let mut told = Registers {
        pc: CODE + 2,
        ..Registers::default()
    };
    told[Gpr::Rcx] = RESERVED;
    let answer = Event {
        begun: true,
        effects: vec![Effect::Registers(told.into())],
        ..event(0, CODE, Kind::Instruction)
    };
    assert_lacks("feature 16 of cpuid leaf 0x1", &[0x0f, 0xa2], vec![answer]);
}

#[test]
fn an_instruction_that_was_used_without_asking() {
    // `femms`, which no processor has had since 2011.
    assert_lacks("D3NOW", &[0x0f, 0x0e], Vec::new());
}
