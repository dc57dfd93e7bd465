//! A host thread's registers, and a process's memory, whether the host or its GPU has it.

use super::Result;
use super::gpu::{Access, Viewer};
use super::process::Process;
use super::process_table::ProcessTable;
use crate::host::{Host, ThreadId};

/// `None` if a host thread has no such register, or its value cannot be known.
pub fn read_register(
    processes: &ProcessTable,
    host: &mut dyn Host,
    id: ThreadId,
    number: usize,
) -> Result<Option<Vec<u8>>> {
    let description = processes.description(Some(id.pid));
    let register = description.register(number, None)?;
    if !register.in_host {
        return Ok(None);
    }
    let mut value = vec![0; register.size];
    match host.read_register(id, number, &mut value) {
        Ok(()) => Ok(Some(value)),
        // An error would keep the client from going on to hear of the end.
        Err(_) if processes.has_ended(id.pid) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Process {
    /// Returns how many leading bytes could be read; none is an error.
    pub fn read_memory(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.read_piece(
                host,
                viewer,
                address.wrapping_add(done as u64),
                &mut buffer[done..],
            ) {
                Ok(count @ 1..) => done += count,
                Err(error) if done == 0 => return Err(error),
                _ => break,
            }
        }
        Ok(done)
    }

    /// Reads from whichever has the first byte, as far as its part goes.
    fn read_piece(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let access = match &mut self.gpu {
            Some(gpu) => gpu.inspector.read(host, viewer, address, buffer)?,
            None => Access::Host { address, length: buffer.len() },
        };
        match access {
            Access::Done(count) => Ok(count),
            Access::Host { address, length } => {
                let count = host.read(self.pid(), address, &mut buffer[..length])?;
                self.sites.borrow().hide(address, &mut buffer[..count]);
                Ok(count)
            }
        }
    }

    pub fn write_memory(
        &mut self,
        host: &mut dyn Host,
        viewer: Option<Viewer>,
        mut address: u64,
        data: &[u8],
    ) -> Result<()> {
        let data = match &mut self.gpu {
            Some(gpu) => gpu.inspector.for_program(host, viewer, Some(address), data)?,
            None => data.into(),
        };
        let (mut rest, written) = (&*data, address..address.saturating_add(data.len() as u64));
        while !rest.is_empty() {
            let access = match &mut self.gpu {
                Some(gpu) => gpu.inspector.write(host, viewer, address, rest)?,
                None => Access::Host { address, length: rest.len() },
            };
            let count = match access {
                Access::Done(count) => count,
                Access::Host { address, length } => {
                    self.sites.borrow_mut().write(host, self.pid(), address, &rest[..length])?;
                    length
                }
            };
            address = address.wrapping_add(count as u64);
            rest = &rest[count..];
        }
        self.note_write(host, &written);
        Ok(())
    }
}
