//! An audit, started first, has a wrong sum that it uses only after a deposit and a withdrawal.

use std::sync::Mutex;
use std::thread;

use crate::Version;

const OPENING: i32 = 100;
const DEPOSIT: i32 = 20;
const WITHDRAWAL: i32 = 40;

struct Account {
    balance: i32,
    deposited: bool,
    withdrawn: bool,
}

pub fn run(version: Version) {
    let expected = match version {
        Version::Buggy => OPENING - DEPOSIT - WITHDRAWAL,
        Version::Fixed => OPENING + DEPOSIT - WITHDRAWAL,
    };
    let account = Mutex::new(Account {
        balance: OPENING,
        deposited: false,
        withdrawn: false,
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            let account = account.lock().unwrap();
            if account.deposited && account.withdrawn {
                assert_eq!(account.balance, expected);
            }
        });
        scope.spawn(|| {
            let mut account = account.lock().unwrap();
            account.balance += DEPOSIT;
            account.deposited = true;
        });
        scope.spawn(|| {
            let mut account = account.lock().unwrap();
            account.balance -= WITHDRAWAL;
            account.withdrawn = true;
        });
    });
}
