//! The forms that debug info comes in.

use reprise_tests::{Profile, Sandbox, bootstrap, rust_flags, rust_version, rustc};

use crate::oracle::assert_logs_what_it_prints;
use crate::{Recorded, fixture};

#[test]
fn dwarf_5_with_v0_symbols_in_compressed_sections() {
    let flags = [
        match rust_version() {
            ..88 => "-Zdwarf-version=5",
            _ => "-Cdwarf-version=5",
        },
        "-Csymbol-mangling-version=v0",
        "-Clink-arg=-Wl,--compress-debug-sections=zlib",
    ];
    assert_logs_what_it_prints(fixture("scopes.rs").flags(flags), Profile::Release);
}

#[test]
fn split_debug_info() {
    for (kind, profile) in [("packed", Profile::Debug), ("unpacked", Profile::Release)] {
        let sandbox = Sandbox::new();
        let source = fixture("scopes.rs");
        // The fixture cache keeps only the executable.
        let mut rustc = sandbox.command(rustc());
        rustc
            .env("RUSTC_BOOTSTRAP", bootstrap())
            .args(rust_flags())
            .args(["-g", &format!("-Csplit-debuginfo={kind}")])
            .arg(source.source());
        rustc
            .args((profile == Profile::Release).then_some("-O"))
            .run()
            .assert_success();
        let recording = sandbox.record(sandbox.work_dir().join("scopes"), &[]);
        std::fs::remove_dir_all(sandbox.work_dir())
            .and_then(|()| std::fs::create_dir(sandbox.work_dir()))
            .expect("empties the folder");
        let outcome = sandbox.log(
            &recording.trace,
            &source.location("in_loop"),
            "{x} {iter} {COUNTER:?}",
            &["--bare"],
        );
        assert_eq!(
            outcome.assert_success().stdout_text(),
            "0 mine 0\n1 mine 0\n",
            "{kind}"
        );
    }
}

#[test]
fn line_tables_alone_have_no_variables() {
    let recorded = Recorded::new(
        fixture("scopes.rs").flags(["-Cdebuginfo=line-tables-only"]),
        Profile::Debug,
    );
    recorded.assert_prints("in_loop", &[("x", "error: there is no debug info for the variables of `scopes::shadowing`*`debug = true`*")]);
    let outcome = recorded
        .sandbox
        .log(&recorded.trace, "scopes::generic", "hit", &["--bare"]);
    assert_eq!(outcome.assert_success().stdout_text(), "hit\n".repeat(3));
}

#[test]
fn c_frames() {
    for flags in [["-gdwarf-4", "-O0"], ["-gdwarf-5", "-Og"]] {
        Recorded::new(fixture("records.c").flags(flags), Profile::Debug).assert_prints(
            "handle",
            &[
                (
                    "*packet",
                    "packet { port: 80, delta: -3, flags: 300, colour: GREEN, mixed: 5, \
                     number: { real: 1.0, bits: 1065353216 }, seen: [true, false], next: 0x0 }",
                ),
                ("packet.delta + calls + total", "-5"),
                ("scale", "0.5"),
            ],
        );
    }
}

#[test]
fn the_main_of_a_test_harness_is_not_the_users() {
    let recorded = Recorded::new(fixture("harness.rs").flags(["--test"]), Profile::Debug);
    let answers = recorded.ask("test", ["thread 1", "backtrace"].map(str::to_owned));
    let frames = answers[1]["frames"].as_array().expect("a list of frames");
    let main = frames
        .iter()
        .find(|frame| frame["function"] == "harness::main");
    assert_eq!(main.expect("the first thread is in `main`")["user"], false);
}

#[test]
fn a_small_unit_of_a_debug_build_is_not_taken_for_optimised() {
    Recorded::new(fixture("units.rs"), Profile::Debug).assert_prints(
        "between",
        &[("first", "<dropped at line 12>"), ("second", "\"two\"")],
    );
}

#[test]
fn the_value_of_a_block_is_owned_though_dropping_the_blocks_locals_could_leak_it() {
    Recorded::new(fixture("units.rs"), Profile::Debug).assert_prints("kept", &[("kept", "1")]);
}
