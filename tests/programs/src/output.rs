//! The ways in which bytes reach stdout and stderr, and come from stdin.

use crate::support::*;

programs![
    output_through_duplicates,
    output_redirected,
    output_by_the_kernel,
    output_in_bulk,
    output_in_many_lines,
    output_closed_and_reused,
    output_from_nowhere,
    output_to_stderr,
    standard_input,
];

/// Output belongs to the open file, whatever its number.
unsafe fn output_through_duplicates() {
    let copies = [ok(dup(1)), ok(dup3(1, 50, O_CLOEXEC)), ok(fcntl(1, F_DUPFD, 70))];
    ok(close(1));
    for fd in copies {
        put(fd, format!("{fd}: {}\n", nonce()).as_bytes());
    }
    let (mut head, mut tail) = (*b"two ", *b"parts\n");
    assert_eq!(writev(50, [io_vector(&mut head), io_vector(&mut tail)].as_ptr(), 2), 10);
}

/// What goes to descriptor 1 while it is a file is not output.
unsafe fn output_redirected() {
    let saved = ok(dup(1));
    ok(dup2(new_file(c"file", b""), 1));
    println!("hidden");
    ok(dup2(saved, 1));
    assert_eq!(fs::read("file").unwrap(), b"hidden\n");
    show!(nonce());
}

/// Output that never passes through the program's memory. Stdout must be a pipe.
unsafe fn output_by_the_kernel() {
    let line = format!("{:020}\n", nonce());
    let (fd, [reader, writer]) = (new_file(c"file", line.as_bytes()), new_pipe());
    assert_eq!(sendfile(1, fd, null_mut(), 100), 21);
    put(writer, line.as_bytes());
    assert_eq!(tee(reader, 1, 100, 0), 21);
    assert_eq!(splice(reader, null_mut(), 1, null_mut(), 100, 0), 21);
}

/// More than a pipe holds.
unsafe fn output_in_bulk() {
    put(1, format!("{:099}\n", nonce()).repeat(5000).as_bytes());
}

/// Lines of every length, from threads that take turns. Together they are more than a pipe holds.
unsafe fn output_in_many_lines() {
    in_parallel(2, |index| {
        let line = format!("{}", nonce()).repeat(500);
        for len in (0..4200).step_by(13) {
            put(1, format!("{index} {}\n", &line[..len]).as_bytes());
            thread::yield_now();
        }
    });
}

/// Descriptor 1 is no longer the output once another file has been opened in its place.
unsafe fn output_closed_and_reused() {
    let saved = ok(dup(1));
    (0..3).for_each(|_| show!(nonce()));
    ok(close(1));
    assert_eq!(new_file(c"file", b"hidden\n"), 1);
    ok(dup2(saved, 1));
    assert_eq!(fs::read("file").unwrap(), b"hidden\n");
    show!(nonce());
}

/// Writes of nothing, and of memory that is not there. Stdout must be a pipe.
unsafe fn output_from_nowhere() {
    for _ in 0..3 {
        show!(nonce());
        put(1, b"");
        fails(write(1, 4096 as *const c_void, 10), EFAULT);
    }
}

unsafe fn output_to_stderr() {
    for _ in 0..3 {
        put(2, format!("program: {}\n", nonce()).as_bytes());
        show!(nonce());
    }
}

/// Echoes its input.
unsafe fn standard_input() {
    print!("{}", std::io::read_to_string(std::io::stdin()).unwrap());
    assert_eq!(try_read(0), 0);
    show!(isatty(0), getpid());
}
