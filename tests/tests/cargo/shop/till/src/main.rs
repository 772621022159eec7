//! Prints its arguments and a line of stdin, and exits with the number of arguments.

use std::{env, io, process};

fn main() {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let line = io::stdin().lines().next().and_then(Result::ok);
    println!("{arguments:?} {line:?}");
    process::exit(arguments.len() as i32);
}
