//! Two tokio tasks are expected to finish in the order in which they were spawned.

use std::sync::Mutex;

use tokio::runtime::Builder;

use crate::Version;

static FINISHED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

async fn step(name: &'static str) {
    FINISHED.lock().unwrap().push(name);
}

pub fn run(version: Version) {
    let runtime = Builder::new_multi_thread().worker_threads(2).build();
    runtime.unwrap().block_on(async {
        let migrate = tokio::spawn(step("migrate"));
        match version {
            Version::Buggy => {
                let serve = tokio::spawn(step("serve"));
                migrate.await.unwrap();
                serve.await.unwrap();
            }
            Version::Fixed => {
                migrate.await.unwrap();
                tokio::spawn(step("serve")).await.unwrap();
            }
        }
    });
    assert_eq!(*FINISHED.lock().unwrap(), ["migrate", "serve"]);
}
