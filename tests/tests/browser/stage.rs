//! Plays the scripts of `scenarios` in a browser: Chromium, or the one that `REPRISE_TEST_BROWSER` names.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reprise_tests::{Fixture, Profile, Sandbox, npm, tests_dir, tool};
use serde_json::Value;

use crate::server::serve;

/// This folder, with its Node packages installed. `None` if there is no Node.
pub fn package() -> Option<PathBuf> {
    let folder = tests_dir().join("tests/browser");
    npm::install(&folder).map(|_| folder)
}

pub struct Stage {
    pub sandbox: Sandbox,
    browser: PathBuf,
    package: PathBuf,
}

impl Stage {
    pub fn new() -> Option<Self> {
        Some(Self {
            browser: tool(&env::var("REPRISE_TEST_BROWSER").unwrap_or("chromium".into()))?,
            package: package()?,
            sandbox: Sandbox::new(),
        })
    }

    /// Plays a scenario on some traces, and tells it the `facts` that it needs.
    #[track_caller]
    pub fn play(&self, scenario: &str, traces: &[&Path], facts: Value) {
        serve(&self.sandbox, traces, |server| {
            let mut node = self.sandbox.command("node");
            node.arg(self.package.join(format!("scenarios/{scenario}.js")));
            node.arg(&self.browser)
                .args([&server.url, &facts.to_string()]);
            let outcome = node.limit(Duration::from_secs(600)).run();
            print!("{}", outcome.assert_success().stdout_text());
        });
    }

    /// Records a debug build of a fixture.
    pub fn record(&self, fixture: &Fixture, arguments: &[&str]) -> PathBuf {
        (self
            .sandbox
            .record(fixture.build(Profile::Debug), arguments))
        .trace
    }
}

/// The numbers of the marked lines, as facts for a scenario.
pub fn lines(fixture: &Fixture, markers: &[&str]) -> Value {
    let line = |&marker: &&str| (marker.to_owned(), fixture.line(marker).into());
    Value::Object(markers.iter().map(line).collect())
}
