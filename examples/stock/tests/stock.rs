//! This test nearly always passes.

use std::thread;

use stock::Stock;

#[test]
fn oversell() {
    let stock = Stock::default();
    stock.add("apple", 5);
    let buy = || stock.reserve("apple", 3);
    let sold = thread::scope(|scope| {
        let (ada, bob) = (scope.spawn(buy), scope.spawn(buy));
        ada.join().unwrap() + bob.join().unwrap()
    });
    assert!(sold <= 5, "sold {sold} of 5 apples");
}
