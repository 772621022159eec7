use circular_buffer::CircularBuffer;

#[test]
fn a_range_of_a_buffer_that_has_wrapped() {
    let mut recent = CircularBuffer::<6, u32>::new();
    for reading in 1..=8 {
        recent.push_back(reading * 10);
    }
    let middle: Vec<_> = recent.range(1..3).copied().collect();
    assert_eq!(middle, [40, 50]);
}
