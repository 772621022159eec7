//! The thread that pops trusts a flag that is set by each push and never cleared.

use std::sync::Mutex;
use std::thread;

use crate::Version;

const ROUNDS: usize = 10;

struct Stack {
    items: Vec<usize>,
    has_items: bool,
}

pub fn run(version: Version) {
    let stack = Mutex::new(Stack {
        items: Vec::with_capacity(ROUNDS),
        has_items: false,
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            for item in 0..ROUNDS {
                let mut stack = stack.lock().unwrap();
                stack.items.push(item);
                stack.has_items = true;
            }
        });
        scope.spawn(|| {
            for _ in 0..ROUNDS {
                let mut stack = stack.lock().unwrap();
                if stack.has_items {
                    stack.items.pop().expect("the stack has items");
                    if version == Version::Fixed {
                        stack.has_items = !stack.items.is_empty();
                    }
                }
            }
        });
    });
}
