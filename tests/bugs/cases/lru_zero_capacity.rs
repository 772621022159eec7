use lru::LruCache;

#[test]
fn a_cache_without_room_keeps_nothing() {
    let mut cache = LruCache::new(0);
    cache.put(7, "seven");
    assert_eq!(cache.get(&7), None);
}
