//! A token for a test to put in the environment, and the search for it in a trace.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::checks::{info, items};
use crate::{Sandbox, Watched};

/// The value of `UPLOAD_TOKEN`.
pub const TOKEN: &str = "Zq8xT3vLm9Kw2RbN7cYd5HsJ4fGp6AeU1oXi+/0=";

/// Gives a command the token, a value that is not ASCII, and `REGION=eu`.
pub fn with_token(command: &mut Watched) -> &mut Watched {
    let command = command.env("UPLOAD_TOKEN", TOKEN).env("REGION", "eu");
    command.env("UPLOAD_NOTE", "für später")
}

/// Whether any chunk of a trace holds as much of the token as a register could.
pub fn has_piece_of_token(trace: &Path) -> bool {
    const PREAMBLE: usize = 12;
    const HEAD: usize = 24;
    let file = fs::read(trace).expect("reads the trace");
    let mut rest = &file[PREAMBLE..];
    while let Some((head, after)) = rest.split_at_checked(HEAD)
        && let len = u32::from_le_bytes(head.as_chunks().0[3]) as usize
        && let Some((packed, later)) = after.split_at_checked(len)
    {
        let body = zstd::decode_all(packed).expect("decompresses a chunk");
        let mut pieces = TOKEN.as_bytes().windows(8).step_by(4);
        if pieces.any(|piece| memchr::memmem::find(&body, piece).is_some()) {
            return true;
        }
        rest = later;
    }
    false
}

/// Asserts that a trace lacks the token, says so, and replays without it.
#[track_caller]
pub fn assert_withheld(sandbox: &Sandbox, trace: &Path) {
    let info = info(sandbox, trace);
    let path = info["path"].as_str().expect("has a path");
    assert!(!has_piece_of_token(path.as_ref()), "{info}");
    for name in ["UPLOAD_TOKEN", "UPLOAD_NOTE"] {
        assert!(items(&info["withheld"]).contains(&json!(name)), "{info}");
    }
    assert_eq!(info["secrets"], json!([]));
    sandbox.verify(trace).assert_success();
}
