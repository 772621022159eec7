//! The middle of three numbers, the usual first example of fault localisation.
//!
//! `middle 3 3 5` passes and `middle 2 1 3` fails, as do the two tests.

fn middle(x: i32, y: i32, z: i32) -> i32 {
    if y < z {
        if x < y {
            return y;
        } else if x < z {
            return y; // @defect
        }
    } else if x > y {
        return y;
    } else if x > z {
        return x;
    }
    z
}

#[inline(never)]
fn check(x: i32, y: i32, z: i32) {
    let found = middle(x, y, z);
    let mut sorted = [x, y, z];
    sorted.sort();
    assert_eq!(found, sorted[1]);
}

fn main() {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    match numbers.collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[x, y, z]) => check(x, y, z),
        _ => eprintln!("usage: middle X Y Z"),
    }
}

#[test]
fn two_are_equal() {
    check(3, 3, 5);
}

#[test]
fn the_first_is_the_middle() {
    check(2, 1, 3);
}
