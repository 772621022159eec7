//! A large mapped file costs what is touched of it, and the rest is never made up.

use reprise_tests::{Fixture, Profile, Sandbox};
use reprise_trace::{FileKind, Trace};

#[test]
fn only_what_is_reached_is_stored_or_shown() {
    let (sandbox, fixture) = (
        Sandbox::new(),
        Fixture::new("tests/recording/fixtures/large_file.rs"),
    );
    let recording = sandbox.record(fixture.build(Profile::Debug), &[]);
    sandbox.assert_replays(&recording);
    let trace = Trace::open(&recording.trace).unwrap();
    let copies = trace.files().filter(|it| it.path.ends_with("file"));
    let copies = Vec::from_iter(copies.map(|it| (it.kind, it.len)));
    assert_eq!(copies, [(FileKind::Partial, 128 << 10); 2]);

    for view in ["shared", "private"] {
        let commands = [
            format!("break {}", fixture.location("mapped")),
            "continue".into(),
            format!("print {view}[10000000]"),
            format!("print {view}[20000000]"),
            format!("print {view}[30000000]"),
            "next".into(),
            format!("print {view}[20000000]"),
            format!("call byte_at({view}, 30000000)"),
        ];
        let answers = sandbox.try_replay(&recording.trace, &commands).json();
        assert_eq!([2, 3, 6].map(|it| &answers[it]["value"]), ["1", "2", "9"]);
        assert!(
            answers[4]["value"]
                .as_str()
                .unwrap()
                .starts_with("<unreadable")
        );
        assert!(
            answers[7]["error"]
                .as_str()
                .unwrap()
                .contains("that the recorded run did not")
        );
    }
}
