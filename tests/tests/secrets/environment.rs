//! Does one thing with its environment, as its first argument says.

use std::hash::{DefaultHasher, Hasher};
use std::hint::black_box;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

unsafe extern "C" {
    fn fork() -> i32;
    fn wait(status: *mut i32) -> i32;
    fn raise(signal: i32) -> i32;
    fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
}

const SIGUSR1: i32 = 10;

extern "C" fn ignore(_: i32) {}

/// Gets the token without asking for it by name.
fn token_by_walk() -> String {
    let found = env::vars().find(|(name, _)| name == "UPLOAD_TOKEN");
    found.unwrap().1
}

/// The hash is gone by the next system call.
fn derive(token: &str) {
    let mut hasher = DefaultHasher::new();
    hasher.write(token.as_bytes());
    let mut hash = hasher.finish();
    black_box(&hash); // @hashed
    hash = 0;
    black_box(&hash);
}

fn first(token: &str) {
    let first = u32::from(token.as_bytes()[0]);
    black_box(&first); // @first
}

fn token_len() -> usize {
    env::var("UPLOAD_TOKEN").unwrap().len()
}

fn send(bytes: &[u8]) {
    let (mut near, _far) = UnixStream::pair().unwrap();
    near.write_all(bytes).unwrap();
}

/// Loses an update in some schedules, but only in one region.
fn race(region: &str) {
    let count = Mutex::new(0);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let seen = *count.lock().unwrap();
                *count.lock().unwrap() = seen + 1;
            });
        }
    });
    assert!(*count.lock().unwrap() == 2 || region != "eu");
}

fn main() {
    let this = env::current_exe().unwrap();
    match env::args().nth(1).unwrap().as_str() {
        "nothing" => {}
        "maybe" => {
            let is_wanted = black_box([false]);
            let is_asked = black_box(&is_wanted)[0]; // @maybe
            if is_asked {
                println!("{}", token_len());
            }
        }
        "look_up" => send(env::var("UPLOAD_TOKEN").unwrap().as_bytes()),
        "walk" => {
            let ours = env::vars().filter(|(name, _)| name.starts_with("UPLOAD_"));
            let mut ours: Vec<_> = ours.collect();
            ours.sort();
            black_box(&ours); // @walked
        }
        "hand_down" => assert!(
            Command::new(this)
                .arg("nothing")
                .status()
                .unwrap()
                .success()
        ),
        "hand_down_more" => {
            let status = Command::new(this).arg("nothing").env("MORE", "1").status();
            assert!(status.unwrap().success());
        }
        "read_proc" => {
            let listed = env::vars_os().map(|(name, value)| name.len() + value.len() + 2);
            let file = fs::read("/proc/self/environ").unwrap();
            assert_eq!(file.len(), listed.sum::<usize>());
        }
        "print_proc" => print!("{}", fs::read_to_string("/proc/self/environ").unwrap()),
        // SAFETY: the handler does nothing, and there is one thread.
        "signal_and_fork" => unsafe {
            signal(SIGUSR1, ignore);
            let token = token_by_walk();
            black_box(token.clone());
            raise(SIGUSR1);
            black_box(token.clone());
            if fork() > 0 {
                wait(&mut 0);
            }
        },
        "replace" => {
            // SAFETY: there is one thread.
            unsafe { env::set_var("UPLOAD_TOKEN", "made up") };
            assert_eq!(env::var("UPLOAD_TOKEN").unwrap(), token_by_walk());
        }
        "send" => send(token_by_walk().as_bytes()),
        "send_encoded" => send(
            &token_by_walk()
                .bytes()
                .map(|byte| byte ^ 1)
                .collect::<Vec<_>>(),
        ),
        "branch" => assert!(token_by_walk().starts_with("Zq")),
        "sum" => {
            let sum: u32 = token_by_walk().bytes().map(u32::from).sum();
            println!("summed");
            black_box(sum); // @summed
        }
        "derive" => derive(&token_by_walk()),
        "first" => first(&token_by_walk()),
        "fold" => {
            let bytes = token_by_walk().into_bytes();
            let folded: Vec<u8> = bytes.into_iter().map(u8::reverse_bits).collect();
            black_box(&folded); // @folded
        }
        "count" => {
            let token = token_by_walk().into_bytes();
            let len = token.len();
            black_box((&token, len)); // @counted
        }
        "walk_and_wait" => {
            black_box(token_by_walk());
            for round in 0.. {
                println!("round {round}");
                thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        "race" => race(&env::var("REGION").unwrap()),
        other => panic!("no mode {other}"),
    }
    let region = env::var("REGION").unwrap();
    black_box(&region); // @ended
}
