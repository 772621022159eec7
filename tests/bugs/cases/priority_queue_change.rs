use priority_queue::DoublePriorityQueue;

#[test]
fn the_second_highest_bid_takes_the_lead() {
    let mut bids = DoublePriorityQueue::new();
    for (bidder, bid) in [20, 40, 30, 50].into_iter().enumerate() {
        bids.push(bidder, bid);
    }
    bids.change_priority(&3, 10);
    assert_eq!(bids.peek_max(), Some((&1, &40)));
}
