//! Registers and memory, as one thread sees them.

use super::description::{Description, RegisterInfo};
use super::gpu::{Gpu, is_wave};
use super::process::Process;
use super::process_table::ProcessTable;
use super::{Error, Result};
use crate::host::{Host, ThreadId};

/// The register with this number. With `size`, it must have that many bytes.
pub fn find_register(
    description: &Description,
    number: usize,
    size: Option<usize>,
) -> Result<&RegisterInfo> {
    let register = description.registers.get(number);
    let register = register.filter(|register| size.is_none_or(|size| size == register.size));
    register.ok_or_else(|| Error::Refused(format!("there is no register {number} of that size")))
}

/// The GPU that a wave's thread belongs to.
pub fn gpu_of(processes: &mut ProcessTable, id: ThreadId) -> Result<&mut Gpu> {
    let gpu = processes.get_mut(id.pid)?.gpu.as_mut();
    gpu.ok_or_else(|| Error::Refused(format!("there is no wave {id}")))
}

/// `None` if this thread has no such register, or its value cannot be known.
pub fn read_register(
    processes: &mut ProcessTable,
    host: &mut dyn Host,
    id: ThreadId,
    number: usize,
) -> Result<Option<Vec<u8>>> {
    let description = processes.description(Some(id.pid));
    let register = find_register(&description, number, None)?;
    let result = if is_wave(id) {
        gpu_of(processes, id).and_then(|gpu| gpu.read_register(id, register))
    } else if register.in_host {
        let mut value = vec![0; register.size];
        host.read_register(id, number, &mut value).map(|()| Some(value)).map_err(Into::into)
    } else {
        Ok(None)
    };
    // An error would keep gdb from going on to hear of the end.
    result.or_else(|error| if processes.has_ended(id.pid) { Ok(None) } else { Err(error) })
}

impl Process {
    /// Returns how many leading bytes could be read; none is an error.
    pub fn read_memory(
        &mut self,
        host: &dyn Host,
        id: ThreadId,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.read_piece(host, id, address.wrapping_add(done as u64), &mut buffer[done..])
            {
                Ok(count @ 1..) => done += count,
                Err(error) if done == 0 => return Err(error),
                _ => break,
            }
        }
        Ok(done)
    }

    /// Reads from whichever owns the first byte, as far as its part goes.
    fn read_piece(
        &mut self,
        host: &dyn Host,
        id: ThreadId,
        mut address: u64,
        mut buffer: &mut [u8],
    ) -> Result<usize> {
        if let Some(gpu) = &mut self.gpu {
            let storage = gpu.storage(host, address)?;
            if let Some(storage) = storage {
                let length = storage.part_of(buffer.len());
                (address, buffer) = (storage.address, &mut buffer[..length]);
            }
            if let Some(count) = gpu.read(id, address, buffer)? {
                return Ok(count);
            }
            // The host would read zeros where a device has its memory.
            if (storage.is_some() || gpu.hides_in_host()) && !host.can_access(id.pid, address) {
                return Err(crate::host::unreachable_memory(address).into());
            }
            let length = gpu.host_extent(address, buffer.len());
            buffer = &mut buffer[..length];
        }
        let count = host.read(id.pid, address, buffer)?;
        self.sites.borrow().hide(address, &mut buffer[..count]);
        Ok(count)
    }

    pub fn write_memory(
        &mut self,
        host: &mut dyn Host,
        id: ThreadId,
        mut address: u64,
        data: &[u8],
    ) -> Result<()> {
        let pointer = self.gpu.as_mut().and_then(|gpu| gpu.true_pointer(host, data));
        let mut data = pointer.as_ref().map_or(data, |pointer| pointer);
        let written = address..address.saturating_add(data.len() as u64);
        while !data.is_empty() {
            let (mut on_gpu, mut place, mut count) = (None, address, data.len());
            if let Some(gpu) = &mut self.gpu {
                if let Some(storage) = gpu.live_storage(host, address)? {
                    (place, count) = (storage.address, storage.part_of(count));
                }
                on_gpu = gpu.write(id, place, &data[..count])?;
                count = on_gpu.unwrap_or_else(|| gpu.host_extent(place, count));
            }
            if on_gpu.is_none() {
                // The host would take the bytes where a device has its memory, and lose them.
                if place != address && !host.can_access(id.pid, place) {
                    return Err(crate::host::unreachable_memory(place).into());
                }
                self.sites.borrow_mut().write(host, id.pid, place, &data[..count])?;
            }
            (address, data) = (address.wrapping_add(count as u64), &data[count..]);
        }
        self.note_write(host, &written);
        Ok(())
    }
}
