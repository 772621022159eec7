use priority_queue::DoublePriorityQueue;

#[test]
fn a_lowered_price_is_the_least() {
    let mut prices = DoublePriorityQueue::new();
    for (shop, price) in [60, 70, 30, 80, 40, 90, 50, 20].into_iter().enumerate() {
        prices.push(shop, price);
    }
    prices.change_priority(&1, 10);
    assert_eq!(prices.peek_min(), Some((&1, &10)));
}
