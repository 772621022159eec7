//! `why` on generated programs whose dependences are known. `REPRISE_TEST_SEED` picks the first
//! program, and `REPRISE_TEST_PROGRAMS` says how many there are.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use reprise_tests::checks::{assert_says, items};
use reprise_tests::{Fixture, Outcome, Profile, Sandbox};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::generator::{Program, program};
use crate::interpreter::Lines;

/// From here on, few programs are enough to depend on every construct.
const FIRST_SEED: u64 = 3;
const DEBUG_PROGRAMS: u64 = 3;
const OPTIMISED_PROGRAMS: u64 = 1;
/// A slice may have one in so many of the irrelevant lines, since they share the heap with the rest.
const IRRELEVANT_ONE_IN: usize = 10;

fn seeds(usual_count: u64) -> Range<u64> {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().expect(name));
    let first = setting("REPRISE_TEST_SEED", FIRST_SEED);
    first..first + setting("REPRISE_TEST_PROGRAMS", usual_count)
}

/// A generated program in a file.
struct Case {
    seed: u64,
    program: Program,
    fixture: Fixture,
}

impl Case {
    fn new(seed: u64) -> Self {
        let program = program(seed);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let path = folder.join(format!("dependences_{seed}.rs"));
        // Another test may be compiling this file, so it is replaced in one step.
        let mut file = NamedTempFile::new_in(folder).unwrap();
        file.write_all(program.source.as_bytes()).unwrap();
        file.persist(&path).unwrap();
        Self {
            seed,
            program,
            fixture: Fixture::new(path),
        }
    }

    #[track_caller]
    fn assert_fails_as_predicted(&self, run: &Outcome) {
        assert_says(run, 101, &[&format!("left: {}\n", self.program.left)]);
    }

    /// The whole answer of `why`, and the lines of the program that it has.
    fn why(&self, profile: Profile) -> (Value, Lines) {
        let sandbox = Sandbox::new();
        let recording = sandbox.record(self.fixture.build(profile), &[]);
        self.assert_fails_as_predicted(&recording.outcome);
        let mut why = sandbox.reprise("why");
        why.arg(&recording.trace)
            .args(["--json", "--limit", "1000000"]);
        let answer = why.run().assert_success().json().remove(0);
        let lines = items(&answer["steps"])
            .iter()
            .filter(|step| step["file"].as_str().map(Path::new) == Some(self.fixture.source()))
            .filter_map(|step| step["line"].as_u64()?.try_into().ok())
            .collect();
        (answer, lines)
    }

    /// A failure's message: which program it is, what is wrong, and the text of `lines`.
    fn report(&self, fault: &str, lines: &Lines) -> String {
        let path = self.fixture.source().display();
        let numbered = (1..).zip(self.program.source.lines());
        let quoted: String = numbered
            .filter(|(number, _)| lines.contains(number))
            .map(|(number, text)| format!("\n{number:>4} {text}"))
            .collect();
        format!("seed {}, {path}: {fault}{quoted}", self.seed)
    }
}

#[test]
fn a_debug_build_gives_the_whole_slice_and_little_else() {
    for case in seeds(DEBUG_PROGRAMS).map(Case::new) {
        let (answer, lines) = case.why(Profile::Debug);
        let Program {
            required,
            irrelevant,
            ..
        } = &case.program;
        let missing = required - &lines;
        assert!(
            missing.is_empty(),
            "{}",
            case.report("the slice lacks", &missing)
        );
        let fault = format!("not complete, with the caveats {}", answer["caveats"]);
        assert!(
            answer["complete"] == true,
            "{}",
            case.report(&fault, &Lines::new())
        );
        let stray = irrelevant & &lines;
        assert!(
            stray.len() <= irrelevant.len() / IRRELEVANT_ONE_IN,
            "{}",
            case.report("the slice has lines of no bearing", &stray)
        );
    }
}

#[test]
fn an_optimised_build_gives_the_whole_slice_or_a_caveat() {
    for case in seeds(OPTIMISED_PROGRAMS).map(Case::new) {
        let (answer, lines) = case.why(Profile::Release);
        let missing = &case.program.required - &lines;
        let has_caveat = answer["caveats"]
            .as_array()
            .is_some_and(|it| !it.is_empty());
        assert!(
            missing.is_empty() || has_caveat,
            "{}",
            case.report("with no caveat, the slice lacks", &missing)
        );
    }
}

#[test]
fn the_programs_fail_natively_as_the_interpreter_predicts() {
    for (profile, count) in [
        (Profile::Debug, DEBUG_PROGRAMS),
        (Profile::Release, OPTIMISED_PROGRAMS),
    ] {
        for case in seeds(count).map(Case::new) {
            let run = Sandbox::new().command(case.fixture.build(profile)).run();
            case.assert_fails_as_predicted(&run);
        }
    }
}

/// Keeps a change of the generator from leaving the tests above with little to check.
#[test]
fn the_usual_programs_depend_on_every_construct() {
    const CONSTRUCTS: &str = "byte_,short_,wide_,f64::from,.high,boxed_,grid_a[,.push(,list_a[,.iter(),\
        format!,.parse,.insert(,.get(,@none,@some,@refusal,@relayed,@add_to,change(,.recv(),.join(),\
        if (,while ,for ";
    let mut required = String::new();
    for case in (FIRST_SEED..FIRST_SEED + DEBUG_PROGRAMS).map(Case::new) {
        assert!(case.program.irrelevant.len() >= 2 * IRRELEVANT_ONE_IN);
        required += &case.report("", &case.program.required);
    }
    let absent: Vec<_> = CONSTRUCTS
        .split(',')
        .filter(|it| !required.contains(it))
        .collect();
    assert!(absent.is_empty(), "no slice has {absent:?}");
}
