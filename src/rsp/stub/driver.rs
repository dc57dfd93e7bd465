//! Runs gdbstub on single packets. gdbstub never sees a resume, so it can answer at any time.

use std::convert::Infallible;

use gdbstub::conn::Connection;
use gdbstub::stub::GdbStubBuilder;
use gdbstub::stub::state_machine::GdbStubStateMachine;

use super::target::Target;
use crate::debugger::Error;
use crate::logging::{printable, tell};
use crate::rsp::codec::framing::{PACKET_SIZE, frame};
use crate::rsp::codec::reply::{Failure, Reply, Required};

/// The longest `m` that goes to gdbstub, which writes replies byte by byte and is too slow for more.
pub const MAX_STUB_READ: u64 = 256;

#[derive(Debug, Default)]
struct Output(Vec<u8>);

impl Connection for Output {
    type Error = Infallible;

    fn write(&mut self, byte: u8) -> Result<(), Infallible> {
        self.0.push(byte);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

type Machine = GdbStubStateMachine<'static, Target, Output>;

/// The sizes of packet buffers. gdbstub 0.7.10 searches all its buffer at each packet, so each
/// packet gets the shortest that holds it and its answer.
const BUFFERS: [usize; 4] = [1 << 9, 1 << 12, 1 << 15, 2 * PACKET_SIZE];

/// A gdbstub state machine for each size of buffer. gdbstub gives one up at a packet that it
/// dislikes, and the next packet gets a new one.
#[derive(Default)]
pub struct Stub([Option<Machine>; BUFFERS.len()]);

impl Stub {
    /// Has gdbstub answer a packet, and restores the error or missing value that it cannot pass on.
    pub fn ask(&mut self, target: &mut Target, packet: &[u8]) -> Reply {
        let reply = self.exchange(target, packet);
        if let Some(size) = target.unavailable.take() {
            return Ok(Some(b"xx".repeat(size)));
        }
        let Some(error) = target.error.take() else { return reply.required().map(Some) };
        // gdb tells the user only that these failed, and a GPU's reasons are not the usual ones.
        let is_usual =
            matches!(error, Error::Host(_)) && target.debugger.refusal_to_run().is_none();
        if matches!(packet[0], b'M' | b'X' | b'Z') && !is_usual {
            tell(&format!("wavestub: {}\n", printable(&error.to_string())));
        }
        Err(Failure::Debugger(error))
    }

    /// Feeds a packet to gdbstub, and returns the body of its reply.
    fn exchange(&mut self, target: &mut Target, packet: &[u8]) -> Option<Vec<u8>> {
        let answer = match packet {
            [b'm', ..] => MAX_STUB_READ as usize,
            [b'q', ..] => target.object.len(),
            [b'g' | b'G' | b'M' | b'X' | b'P' | b'Z' | b'z', ..] => 0,
            [b'v', ..] => libc::PATH_MAX as usize,
            _ => PACKET_SIZE,
        };
        let index = BUFFERS.iter().position(|size| packet.len() + answer + 4 <= *size);
        let index = index.unwrap_or(BUFFERS.len() - 1);
        let kept = &mut self.0[index];
        let mut machine = kept.take().or_else(|| {
            let builder = GdbStubBuilder::new(Output::default()).packet_buffer_size(BUFFERS[index]);
            builder.build().ok()?.run_state_machine(target).ok()
        })?;
        let mut framed = Vec::with_capacity(packet.len() + 4);
        frame(&mut framed, b'$', packet);
        for byte in framed {
            let GdbStubStateMachine::Idle(idle) = machine else { return None };
            let log = |error: &_| log::debug!("gdbstub refused a packet: {error}");
            machine = idle.incoming_data(target, byte).inspect_err(log).ok()?;
        }
        let GdbStubStateMachine::Idle(idle) = &mut machine else { return None };
        let output = std::mem::take(&mut idle.borrow_conn().0);
        *kept = Some(machine);
        Some(output.strip_prefix(b"+$")?.split_last_chunk::<3>()?.0.to_vec())
    }
}
