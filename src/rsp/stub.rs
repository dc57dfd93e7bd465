//! Runs gdbstub on single packets. It never sees a resume, so it can answer at any time.

use std::convert::Infallible;

use gdbstub::conn::Connection;
use gdbstub::stub::GdbStubBuilder;
use gdbstub::stub::state_machine::GdbStubStateMachine;

use super::framing::{PACKET_SIZE, frame};
use super::memory::SMALL_READ;
use super::target::Target;
use super::{Failure, Reply, Required, Session, printable};
use crate::debugger::Error;
use crate::logging::tell;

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

/// Holds a request to read, and the memory that it asks for.
const SMALL_BUFFER: usize = 2 * SMALL_READ as usize;

/// gdbstub gives up its state machine at a packet that it dislikes; the next gets a new one.
#[derive(Default)]
pub struct Stub {
    /// gdbstub 0.7.10 searches all its buffer at each packet, so the commonest have a short one.
    small: Option<Machine>,
    large: Option<Machine>,
}

impl Stub {
    fn ask(&mut self, target: &mut Target, packet: &[u8]) -> Option<Vec<u8>> {
        let (kept, size) = match packet {
            [b'g' | b'm', ..] if packet.len() < 64 => (&mut self.small, SMALL_BUFFER),
            _ => (&mut self.large, 2 * PACKET_SIZE),
        };
        let mut machine = kept.take().or_else(|| {
            let builder = GdbStubBuilder::new(Output::default()).packet_buffer_size(size);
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

impl Session {
    pub(super) fn ask_stub(&mut self, packet: &[u8]) -> Reply {
        let reply = self.stub.ask(&mut self.target, packet);
        if let Some(size) = self.target.unavailable.take() {
            return Ok(Some(b"xx".repeat(size)));
        }
        let Some(error) = self.target.error.take() else { return reply.required().map(Some) };
        // gdb tells the user only that these failed, and a GPU's reasons are not the usual ones.
        let is_usual =
            matches!(error, Error::Host(_)) && self.debugger().refusal_to_run().is_none();
        if matches!(packet[0], b'M' | b'X' | b'Z') && !is_usual {
            tell(&format!("wavestub: {}\n", printable(&error.to_string())));
        }
        Err(Failure::Debugger(error))
    }
}
