//! If it is armed, does one thing to the world: to `file` or `socket` in its folder, or to a process.

use std::hint::black_box;

unsafe extern "C" {
    safe fn kill(pid: i32, signal: i32) -> i32;
}

fn meddle(deed: &str, pid: i32, is_armed: bool) {
    black_box(&is_armed); // @choice
    match deed {
        _ if !is_armed => {}
        "write" => std::fs::write("file", "written").unwrap(),
        "connect" => drop(std::os::unix::net::UnixStream::connect("socket").unwrap()),
        _ => assert_eq!(kill(pid, 9), 0),
    }
}

fn main() {
    let arguments = Vec::from_iter(std::env::args());
    meddle(&arguments[1], arguments[2].parse().unwrap(), arguments.len() > 3);
}
