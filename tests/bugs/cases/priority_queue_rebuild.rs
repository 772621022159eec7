use priority_queue::PriorityQueue;

#[test]
fn the_order_follows_changes_in_place() {
    let mut queue = PriorityQueue::new();
    queue.push("wash", 1);
    queue.push("cook", 5);
    for (task, priority) in queue.iter_mut() {
        if *task == "wash" {
            *priority = 9;
        }
    }
    assert_eq!(queue.pop(), Some(("wash", 9)));
}
