//! A transfer locks the payer and then the payee, and three transfers go round in a circle.

use std::sync::Mutex;
use std::thread;

use crate::Version;

fn transfer(accounts: &[Mutex<i64>], from: usize, to: usize, version: Version) {
    let (mut payer, mut payee);
    if version == Version::Fixed && to < from {
        payee = accounts[to].lock().unwrap();
        payer = accounts[from].lock().unwrap();
    } else {
        payer = accounts[from].lock().unwrap();
        payee = accounts[to].lock().unwrap();
    }
    *payer -= 10;
    *payee += 10;
}

pub fn run(version: Version) {
    let accounts = &[100, 100, 100].map(Mutex::new);
    thread::scope(|scope| {
        for (from, to) in [(0, 1), (1, 2), (2, 0)] {
            scope.spawn(move || transfer(accounts, from, to, version));
        }
    });
    for account in accounts {
        assert_eq!(*account.lock().unwrap(), 100);
    }
}
