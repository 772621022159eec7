//! Traces of every format that has been released. Each later build must replay them.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reprise_tests::{Fixture, Profile, Sandbox, tests_dir};
use reprise_trace::{Effect, Event, Header, Kind, SimpleCall, Trace, VERSION, VERSIONS, Writer};

/// Each argument of `program.c`, with what that prints and the first format that has a trace of it.
const RUNS: [(&str, &str, u32); 5] = [
    ("clock", "timed\n", 1),
    ("threads", "joined\n", 1),
    ("signal", "rang\n", 1),
    ("fork", "child\nparent\n", 1),
    ("large", "shared private read\n", 4),
];

fn kept(format: u32, run: &str) -> PathBuf {
    tests_dir().join(format!("tests/formats/{format}/{run}.trace"))
}

#[test]
fn every_kept_trace_replays() {
    let sandbox = Sandbox::new();
    for format in VERSIONS {
        for (run, output, _) in RUNS.into_iter().filter(|it| it.2 <= format) {
            let trace = kept(format, run);
            assert_eq!(fs::read(&trace).unwrap()[8..12], format.to_le_bytes());
            assert_eq!(
                sandbox.verify(&trace).assert_success().stdout_text(),
                output
            );
            let moments = sandbox.replay(&trace, &["end", "reverse-stepi 3", "stepi 3"]);
            assert_ne!(moments[1]["moment"], moments[0]["moment"]);
            assert_eq!(moments[2]["moment"], moments[0]["moment"]);
        }
    }
}

#[test]
#[ignore = "writes the traces of a new format"]
fn keep_traces_of_this_format() {
    let flags = [
        "-g0",
        "-static",
        "-nostdlib",
        "-ffreestanding",
        "-fno-stack-protector",
        "-Wl,--build-id=none",
        "-fno-ident",
    ];
    let built = Fixture::new("tests/formats/program.c")
        .flags(flags)
        .build(Profile::Release);
    let sandbox = Sandbox::new();
    fs::rename(sandbox.copy(&built), sandbox.work_dir().join("program")).unwrap();
    for (run, ..) in RUNS {
        let (recorded, path) = (sandbox.root().join(run), kept(VERSION, run));
        // A kept trace never changes.
        if path.exists() {
            continue;
        }
        let mut command = sandbox.command("env");
        command.arg("-i").arg(reprise_tests::reprise_bin());
        command
            .args(["record", "-o"])
            .arg(&recorded)
            .args(["--", "./program", run]);
        command.run().assert_success();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        copy_without_the_machine(&Trace::open(&recorded).unwrap(), &path);
    }
}

/// Leaves out the paths, the processor's name, the date and the kernel's vDSO.
fn copy_without_the_machine(trace: &Trace, path: &Path) {
    let header = Header {
        folder: OsString::from("/"),
        started: SystemTime::UNIX_EPOCH,
        cpu: String::new(),
        ..trace.header().clone()
    };
    let mut copy = Writer::create(path, header).unwrap();
    for file in trace.files() {
        if let Some(parts) = trace.parts(file.id) {
            let id = copy.partial_file("/file".as_ref()).unwrap();
            for (offset, index) in parts.pieces() {
                let bytes = trace.piece(file.id, index).unwrap().unwrap();
                copy.part(id, offset, bytes).unwrap();
            }
            continue;
        }
        copy.file(
            file.kind,
            "/program".as_ref(),
            trace.contents(file.id).unwrap(),
        )
        .unwrap();
    }
    for stream in trace.streams() {
        copy.stream(stream.clone()).unwrap();
        for &module in trace.modules(stream.id) {
            copy.module(stream.id, module).unwrap();
        }
        let mut events = trace.events(stream.id).unwrap();
        while let Some(mut event) = events.peek().cloned() {
            blank_vdso(&mut event);
            // The reader has put this back together.
            if let [Effect::Write(address, bytes)] = &event.effects[..]
                && bytes.len() > 4 << 20
            {
                let pieces = bytes.chunks(1 << 20).map(Vec::from);
                event.effects = vec![copy.bulk(*address, pieces).unwrap()];
            }
            match SimpleCall::of(&event) {
                Some(call) => copy.calls(stream.id, [call]).unwrap(),
                None => copy.event(stream.id, &event).unwrap(),
            }
            events.advance(trace).unwrap();
        }
    }
    let mut summary = trace.summary().unwrap().clone();
    summary.warnings.clear();
    copy.finish(summary).unwrap();
}

/// It is the only code that a stream's first event writes.
fn blank_vdso(event: &mut Event) {
    let mut is_code = false;
    let is_first = matches!(event.kind, Kind::Start { .. });
    event.effects.retain(|effect| {
        if let Effect::Map(_, protection, _) = effect {
            is_code = protection.executable();
        }
        !(is_first && is_code && matches!(effect, Effect::Write(..)))
    });
}
