use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

#[test]
fn sound() {
    assert_eq!(till::double(2), 4);
}

#[test]
fn hostile() {
    let message = "\n```\n# <img src=x>\n::error::forged\n##[error]forged 100%";
    assert_eq!(till::double(3), 6, "{message}");
}

/// It fails at once if the file `unlucky` exists, and removes that.
#[test]
fn racy() {
    let is_unlucky = fs::remove_file("unlucky").is_ok();
    let sales = AtomicU32::new(0);
    let sell = || {
        let before = sales.load(SeqCst); // @race
        if is_unlucky {
            thread::sleep(Duration::from_millis(200));
        }
        sales.store(before + 1, SeqCst);
    };
    thread::scope(|scope| {
        scope.spawn(sell);
        scope.spawn(sell);
    });
    assert_eq!(sales.into_inner(), 2);
}

/// These two pass alone, and one fails beside the other.
static SHARED: AtomicU32 = AtomicU32::new(0);

#[test]
fn pair_first() {
    assert_eq!(SHARED.load(SeqCst), 0);
}

#[test]
fn pair_second() {
    SHARED.store(1, SeqCst);
}
