//! This test fails. Its amounts differ from run to run, but not from replay to replay.

use std::hash::{BuildHasher, RandomState};

use bank::Bank;

#[test]
fn transfers_keep_the_total() {
    let mut bank = Bank::default();
    let checking = bank.open("checking", 700);
    let holiday = bank.open("holiday", 200);
    let savings = bank.open("savings", 100);

    let dice = RandomState::new();
    for month in 1..=3 {
        let spare = 10 + dice.hash_one(month) % 90;
        bank.transfer(checking, holiday, spare).unwrap();
        bank.transfer(holiday, savings, spare / 2).unwrap();
    }
    bank.sweep(savings).unwrap();

    let account = bank.account(savings);
    assert_eq!(account.balance, 1000, "the bank began with 1000");
}
