//! Whom the server answers, and what it does with requests that make no sense.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;

use nix::sys::signal::Signal;
use reprise_tests::checks::assert_says;
use reprise_tests::{Aim, Ending, Sandbox, checkout};
use serde_json::json;

use crate::server::serve;

fn recorded() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    let trace = sandbox.record("true", &[]).trace;
    (sandbox, trace)
}

#[test]
fn only_its_own_page_on_loopback_is_answered() {
    let (sandbox, trace) = recorded();
    let mut tokens = Vec::new();
    for _ in 0..2 {
        serve(&sandbox, &[&trace], |server| {
            let (address, token) = (&server.address, &server.token);
            let socket: SocketAddr = address.parse().unwrap();
            assert!(socket.ip().is_loopback());
            tokens.push(token.clone());

            let get = |path: &str, headers: &str| {
                (server.exchange(&format!("GET {path} HTTP/1.1\r\n{headers}\r\n"))).0
            };
            let (page, host) = (format!("/{token}/"), format!("Host: {address}\r\n"));
            assert_eq!(get(&page, &host), 200);
            assert_eq!(get(&page, "Host: localhost:8000\r\n"), 200);
            let guesses = [
                "",
                "/0",
                &format!("/{}", &token[1..]),
                &format!("/{token}0"),
            ];
            for start in guesses {
                assert_eq!(get(&format!("{start}/"), &host), 403);
                assert_eq!(get(&format!("{start}/main.js"), &host), 403);
            }
            for name in ["site.invalid", "localhost.invalid", "127.0.0.1.invalid", ""] {
                let foreign = format!("Host: {name}:{}\r\n", socket.port());
                assert_eq!(get(&page, &foreign), 403);
                assert_eq!(get(&page, &format!("{host}{foreign}")), 403);
            }
            assert_eq!(get(&page, ""), 403);
            assert_eq!(get(&format!("{page}../../Cargo.toml"), &host), 404);

            let from = |origin: &str| {
                (server.post(&format!("Origin: {origin}\r\n"), r#"{"ask": "runs"}"#)).0
            };
            assert_eq!(from(&format!("http://{address}")), 200);
            for origin in ["http://site.invalid", "http://127.0.0.1:1", "null", ""] {
                assert_eq!(from(origin), 403);
            }
        });
    }
    assert!(
        tokens[0] != tokens[1] && tokens[0].len() >= 32,
        "{tokens:?}"
    );
}

#[test]
fn nonsense_is_refused_and_the_server_goes_on() {
    let (sandbox, trace) = recorded();
    let private = sandbox.write("private.txt", "not for the page");
    fs::create_dir_all(sandbox.work_dir().join("registry/src")).unwrap();
    let roundabout = sandbox.work_dir().join("registry/src/../../private.txt");
    serve(&sandbox, &[&trace], |server| {
        let _silent = TcpStream::connect(&server.address).unwrap();
        assert_eq!(server.exchange("\0\u{1}\u{2} nonsense\r\n\r\n").0, 400);
        assert_eq!(server.post("Content-Length: 9999999999\r\n", "").0, 400);
        for body in [
            "",
            "{",
            "[]",
            r#"{"ask": "what"}"#,
            r#"{"ask": "rows", "id": -1}"#,
        ] {
            assert_eq!(server.post("", body).0, 400, "{body}");
        }
        let stay = json!({"kind": "stay"});
        let questions = [
            json!({"ask": "runs", "run": 1}),
            json!({"ask": "move", "at": {"moment": "soon"}, "to": stay}),
            json!({"ask": "move", "at": {"moment": "9.1.1"}, "to": stay}),
            json!({"ask": "move", "at": {"moment": "1.5.5"}, "to": stay}),
            json!({"ask": "move", "to": {"kind": "time", "time": u64::MAX, "thread": 7}}),
            json!({"ask": "move", "to": {"kind": "failure"}}),
            json!({"ask": "waits", "turns": [usize::MAX]}),
            json!({"ask": "counts", "file": "none.rs", "stream": 0}),
            json!({"ask": "rows", "id": 1, "from": 0, "count": 1}),
            json!({"ask": "source", "file": private}),
            json!({"ask": "source", "file": roundabout}),
        ];
        for question in questions {
            let answer = server.try_ask(question.clone());
            assert!(answer["error"].is_string(), "{question}\n{answer}");
        }
        // The program has no debug info, which is worth a remark and no more.
        let start = server.go(&json!(null), json!({"kind": "start"}));
        assert_eq!(start["news"]["kind"], "remark", "{start}");
    });
}

#[test]
fn the_binary_holds_every_file_of_the_page() {
    let (sandbox, trace) = recorded();
    serve(&sandbox, &[&trace], |server| {
        for entry in fs::read_dir(checkout().join("frontends/browser/page")).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_name().unwrap().to_str().unwrap();
            let request = format!(
                "GET /{}/{name} HTTP/1.1\r\nHost: localhost\r\n\r\n",
                server.token
            );
            let is_served =
                (server.exchange(&request).1).ends_with(&fs::read_to_string(&path).unwrap());
            assert_eq!(is_served, name != "types.d.ts", "{name}");
        }
    });
}

#[test]
fn what_cannot_be_served_is_said_in_the_terminal() {
    let (sandbox, trace) = recorded();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let junk = sandbox.write("junk.trace", "junk");
    let cases = [
        (["--port", &port], "leave out `--port`"),
        (["--compare", "missing"], "missing"),
        (["--compare", junk.to_str().unwrap()], "junk.trace"),
    ];
    for (args, words) in cases {
        let outcome = sandbox.reprise("view").arg(&trace).args(args).run();
        assert_says(&outcome, 2, &[words]);
    }
}

/// The run ends only once no process is left that holds the server's output open.
#[test]
fn a_signal_ends_the_server_and_its_replays() {
    let (sandbox, trace) = recorded();
    let mut view = sandbox.reprise("view");
    view.arg(trace)
        .signal_on("http://", Signal::SIGTERM, Aim::Process);
    assert_eq!(view.run().ending, Ending::Signal(Signal::SIGTERM as i32));
}
