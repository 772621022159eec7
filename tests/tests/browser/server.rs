//! Runs `reprise view` for the length of a test, and talks to it as the page does.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Duration;

use reprise_tests::Sandbox;
use serde_json::{Value, json};

pub struct Server {
    pub url: String,
    /// `127.0.0.1:PORT`
    pub address: String,
    pub token: String,
}

/// Serves one trace, or compares two, until `test` returns.
#[track_caller]
pub fn serve(sandbox: &Sandbox, traces: &[&Path], test: impl FnOnce(&Server)) {
    let mut view = sandbox.reprise("view");
    view.arg(traces[0]);
    for other in &traces[1..] {
        view.arg("--compare").arg(other);
    }
    let (mut test, mut verdict) = (Some(test), None);
    let outcome = view.run_until(|stdout| {
        if let Some(test) = test.take_if(|_| stdout.ends_with(b"\n")) {
            // The watchdog must get to end the server, whatever becomes of the test.
            let attempt = || test(&Server::at(String::from_utf8_lossy(stdout).trim()));
            verdict = Some(panic::catch_unwind(AssertUnwindSafe(attempt)));
        }
        verdict.is_some()
    });
    match verdict {
        Some(verdict) => verdict.unwrap_or_else(|payload| panic::resume_unwind(payload)),
        None => panic!("the server did not start\n{outcome}"),
    }
    assert!(!outcome.to_string().contains("panicked"), "{outcome}");
}

impl Server {
    fn at(url: &str) -> Self {
        let ["http:", "", address, token, ""] = url.split('/').collect::<Vec<_>>()[..] else {
            panic!("`{url}` is not the page's address");
        };
        Self {
            url: url.into(),
            address: address.into(),
            token: token.into(),
        }
    }

    /// Sends some bytes, and returns the status and the whole response.
    pub fn exchange(&self, request: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        (stream.set_read_timeout(Some(Duration::from_secs(120)))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (
            response["HTTP/1.1 ".len()..][..3].parse().unwrap(),
            response,
        )
    }

    /// Posts a question, with some more lines of headers.
    pub fn post(&self, headers: &str, body: &str) -> (u16, String) {
        let Self { address, token, .. } = self;
        self.exchange(&format!(
            "POST /{token}/api HTTP/1.1\r\nHost: {address}\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    /// The answer to a question in its envelope: a value with its caveats, or an error.
    #[track_caller]
    pub fn try_ask(&self, question: Value) -> Value {
        let (status, response) = self.post("", &question.to_string());
        assert_eq!(status, 200, "{question}\n{response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    #[track_caller]
    pub fn ask(&self, question: Value) -> Value {
        let mut answer = self.try_ask(question.clone());
        assert!(answer.get("error").is_none(), "{question}\n{answer}");
        answer["value"].take()
    }

    /// Moves from `at`, which may be null, and returns where that leads.
    #[track_caller]
    pub fn go(&self, at: &Value, to: Value) -> Value {
        self.ask(json!({"ask": "move", "at": at, "to": to}))
    }
}
