//! Sorts its arguments, after the example in Zeller's "Why Programs Fail".
//!
//! `shell-sort 9 8 7` prints `7 8 9`, but `shell-sort 11 14` prints `0 11`.

use std::process::ExitCode;

/// The buffer grows by this many zeros at a time.
const BLOCK: usize = 3;

/// Sorts the first `size` elements, or as many as there are.
fn shell_sort(a: &mut [i32], size: usize) {
    let size = size.min(a.len());
    let mut h = 1;
    while h <= size {
        h = h * 3 + 1;
    }
    while h > 1 {
        h /= 3;
        for i in h..size {
            let v = a[i];
            let mut j = i;
            while j >= h && a[j - h] > v {
                a[j] = a[j - h];
                j -= h;
            }
            a[j] = v;
        }
    }
}

fn main() -> ExitCode {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let mut input: Vec<i32> = numbers.collect::<Result<_, _>>().expect("takes numbers");
    let count = input.len();
    let mut a = vec![0; count.next_multiple_of(BLOCK)];
    a[..count].copy_from_slice(&input);

    shell_sort(&mut a, count + 1); // @defect

    let output = &a[..count];
    println!("{output:?}");
    input.sort();
    if output != input {
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
