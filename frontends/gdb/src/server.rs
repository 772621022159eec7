//! The protocol loop for one connection from gdb.

use std::io::{self, BufWriter, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Result, anyhow};
use gdbstub::conn::Connection;
use gdbstub::stub::state_machine::GdbStubStateMachine as State;
use gdbstub::stub::{GdbStub, GdbStubError, MultiThreadStopReason};
use reprise_repl::Cancellation;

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
    let cancellation = Cancellation::default();
    cancellation.attach(debuggee.console.session_mut(), |_| {});
    let bytes = listen(input, cancellation.clone());
    match run_protocol(
        &mut debuggee,
        bytes,
        Wire(BufWriter::new(output)),
        &cancellation,
    ) {
        Err(error) if !error.is_connection_error() => Err(anyhow!(
            "cannot go on with this client: {error}\nhelp: connect gdb, with `target extended-remote`"
        )),
        _ => Ok(()),
    }
}

/// Reads on a thread of its own, so that Ctrl-C or a hang-up stops a run.
fn listen(mut input: impl Read + Send + 'static, cancellation: Cancellation) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut buffer, mut is_in_packet) = ([0; 4096], false);
        loop {
            let bytes = match input.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return cancellation.request(),
                Ok(len) => &buffer[..len],
            };
            for &byte in bytes {
                match byte {
                    // gdb sends no packet during a run, so an earlier Ctrl-C has had its effect.
                    b'$' => cancellation.clear(),
                    CTRL_C if !is_in_packet => cancellation.request(),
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
    cancellation: &Cancellation,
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
                cancellation.arm();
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
