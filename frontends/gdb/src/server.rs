//! The protocol loop for one connection from gdb.

use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Result, anyhow};
use gdbstub::conn::Connection;
use gdbstub::stub::state_machine::GdbStubStateMachine as State;
use gdbstub::stub::{GdbStub, GdbStubError, MultiThreadStopReason};

use super::target::Debuggee;

/// gdb fetches whole binaries in packets of this size.
const PACKET_LEN: usize = 1 << 17;
const CTRL_C: u8 = 3;

/// Answers until gdb leaves, whether or not it says goodbye.
pub fn serve(
    mut debuggee: Debuggee,
    input: impl Read + Send + 'static,
    output: impl Write,
) -> Result<()> {
    let bytes = listen(input, debuggee.session.interrupter());
    match run_protocol(&mut debuggee, bytes, Wire(BufWriter::new(output))) {
        Err(error) if !error.is_connection_error() => Err(anyhow!(
            "cannot go on with this client: {error}\nhelp: connect gdb, with `target extended-remote`"
        )),
        _ => Ok(()),
    }
}

/// Reads on a thread of its own, so that Ctrl-C or a hang-up stops a run.
fn listen(mut input: impl Read + Send + 'static, interrupt: Arc<AtomicBool>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut buffer, mut is_in_packet) = ([0; 4096], false);
        loop {
            let bytes = match input.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return interrupt.store(true, Ordering::Relaxed),
                Ok(len) => &buffer[..len],
            };
            for &byte in bytes {
                match byte {
                    // gdb sends no packet during a run, so an earlier Ctrl-C has had its effect.
                    b'$' => interrupt.store(false, Ordering::Relaxed),
                    CTRL_C if !is_in_packet => interrupt.store(true, Ordering::Relaxed),
                    _ => {}
                }
                is_in_packet = byte == b'$' || is_in_packet && byte != b'#';
            }
            if sender.send(bytes.to_vec()).is_err() {
                return;
            }
        }
    });
    receiver
}

fn run_protocol<W: Write>(
    debuggee: &mut Debuggee,
    bytes: Receiver<Vec<u8>>,
    wire: Wire<W>,
) -> Result<(), GdbStubError<anyhow::Error, io::Error>> {
    let stub = GdbStub::builder(wire)
        .packet_buffer_size(PACKET_LEN)
        .build();
    let mut state = (stub.expect("it allocates its own buffer")).run_state_machine(debuggee)?;
    let (mut bytes, mut packet) = (bytes.into_iter().flatten(), Vec::new());
    loop {
        state = match state {
            State::Idle(idle) => {
                let Some(byte) = bytes.next() else {
                    return Ok(());
                };
                match byte {
                    b'$' => packet.clear(),
                    b'#' => debuggee.inspect_packet(&packet),
                    _ => packet.push(byte),
                }
                idle.incoming_data(debuggee, byte)?
            }
            State::Running(mut running) => {
                // The acknowledgement must not wait for the run.
                let _ = running.borrow_conn().flush();
                let (reason, remark) = debuggee.run_pending();
                // If nobody is there, the report finds that out.
                let _ = remark.map(|text| running.borrow_conn().print(&text));
                running.report_stop(debuggee, reason)?
            }
            // It has come after the stop that it caused, or too late to cause one.
            State::CtrlCInterrupt(late) => {
                late.interrupt_handled(debuggee, None::<MultiThreadStopReason<u64>>)?
            }
            State::Disconnected(_) => return Ok(()),
        };
    }
}

struct Wire<W: Write>(BufWriter<W>);

impl<W: Write> Wire<W> {
    /// Puts a line on gdb's console, during a run.
    fn print(&mut self, line: &str) -> io::Result<()> {
        let digits = line.bytes().chain([b'\n']).map(|it| format!("{it:02x}"));
        let body = format!("O{}", digits.collect::<String>());
        let sum = body.bytes().fold(0, u8::wrapping_add);
        write!(self.0, "${body}#{sum:02x}")
    }
}

impl<W: Write> Connection for Wire<W> {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
