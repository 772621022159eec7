//! Output to a terminal or a socket, where a write may wait.

use std::ffi::OsStr;
use std::fs;

use reprise_tests::{Recording, Sandbox, reprise_bin};

use crate::built;

#[test]
fn a_stalled_reader_holds_up_only_the_thread_that_writes() {
    let (reader, program) = (built("reader.c"), built("stalled.c"));
    for kind in ["terminal", "socket"] {
        for signal in ["ignored", "handled"] {
            let sandbox = Sandbox::new();
            let run = |recorder: &[&OsStr]| {
                let mut command = sandbox.command(&reader);
                command.args([kind, "cue"]).args(recorder);
                let outcome = command.arg(&program).arg(signal).run();
                fs::remove_file(sandbox.work_dir().join("cue")).unwrap();
                outcome
            };
            let trace = sandbox.root().join("trace");
            let record = [reprise_bin(), "record".as_ref(), "-o".as_ref(), &trace];
            let outcome = run(&record.map(|it| it.as_os_str()));
            outcome.assert_success().assert_same_stdout(&run(&[]));
            sandbox.assert_replays(&Recording { trace, outcome });
        }
    }
}
