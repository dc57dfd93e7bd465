//! Registers and memory, as one thread sees them.

use super::gpu::is_wave;
use super::{Debugger, Error, Result, Selector, refuse};
use crate::host::{ThreadId, tls};

impl Debugger {
    /// `None` if this thread has no such register, or its value cannot be known.
    pub fn read_register(&mut self, id: ThreadId, number: usize) -> Result<Option<Vec<u8>>> {
        let description = self.description(Some(id.pid));
        let register = description.registers.get(number).ok_or_else(|| no_register(number))?;
        if let Some(solib_thread) =
            self.solib_thread.as_ref().filter(|solib_thread| solib_thread.thread == id)
        {
            return Ok(solib_thread.register(register));
        }
        let result = if is_wave(id) {
            self.gpu_of(id).and_then(|gpu| gpu.read_register(id, register))
        } else if register.in_host {
            let mut value = vec![0; register.size];
            self.host
                .read_register(id, number, &mut value)
                .map(|()| Some(value))
                .map_err(Into::into)
        } else {
            Ok(None)
        };
        // An error would keep gdb from going on to hear of the end.
        result.or_else(|error| if self.has_ended(id.pid) { Ok(None) } else { Err(error) })
    }

    pub fn write_register(&mut self, id: ThreadId, number: usize, value: &[u8]) -> Result<()> {
        let description = self.description(Some(id.pid));
        let register = description.registers.get(number).filter(|r| r.size == value.len());
        let register = register.ok_or_else(|| no_register(number))?;
        if is_wave(id) && self.settings.keeps_memory {
            refuse("the client would go on showing the old lane; turn its memory cache off")
        } else if is_wave(id) {
            self.gpu_of(id)?.write_register(id, register, value)
        } else if register.in_host {
            self.edit_register(id, number, value)
        } else {
            refuse("only a wave has this register; select one with `thread`")
        }
    }

    /// Returns how many leading bytes could be read; none is an error.
    pub fn read_memory(&mut self, id: ThreadId, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.prepare_fake_link_map(id.pid, buffer.len());
        let (id, mut done) = (self.viewer(id), 0);
        while done < buffer.len() {
            match self.read_piece(id, address.wrapping_add(done as u64), &mut buffer[done..]) {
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
        id: ThreadId,
        mut address: u64,
        mut buffer: &mut [u8],
    ) -> Result<usize> {
        let (process, host) = self.process_and_host(id.pid)?;
        if let Some(count) = process.fake_link_map.read(address, buffer) {
            return Ok(count);
        }
        if let Some(gpu) = &mut process.gpu {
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
        process.sites.borrow().hide(address, &mut buffer[..count]);
        process.fake_link_map.patch(address, &mut buffer[..count]);
        Ok(count)
    }

    pub fn write_memory(&mut self, id: ThreadId, mut address: u64, data: &[u8]) -> Result<()> {
        let id = self.viewer(id);
        let (process, host) = self.process_and_host(id.pid)?;
        let pointer = process.gpu.as_mut().and_then(|gpu| gpu.true_pointer(host, data));
        let mut data = pointer.as_ref().map_or(data, |pointer| pointer);
        let written = address..address.saturating_add(data.len() as u64);
        while !data.is_empty() {
            let (mut on_gpu, mut place, mut count) = (None, address, data.len());
            if let Some(gpu) = &mut process.gpu {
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
                process.sites.borrow_mut().write(host, id.pid, place, &data[..count])?;
            }
            (address, data) = (address.wrapping_add(count as u64), &data[count..]);
        }
        for watch in &mut process.hardware_watchpoints {
            watch.look(host, id.pid);
        }
        for watch in &mut process.page_watches {
            watch.look(host, id.pid, |address| written.contains(&address));
        }
        Ok(())
    }

    /// Where a thread keeps byte `offset` of a module's thread-local variables.
    pub fn thread_local_address(
        &mut self,
        id: ThreadId,
        link_map: u64,
        offset: u64,
    ) -> Result<u64> {
        if is_wave(id) {
            return refuse("a wave has no thread-local storage; select a host thread");
        }
        self.pause(Selector::Thread(id));
        Ok(tls::address(self.host.as_mut(), id, link_map, offset)?)
    }

    fn gpu_of(&mut self, id: ThreadId) -> Result<&mut super::gpu::Gpu> {
        let gpu = self.process_mut(id.pid)?.gpu.as_mut();
        gpu.ok_or_else(|| Error::Refused(format!("there is no wave {id}")))
    }
}

fn no_register(number: usize) -> Error {
    Error::Refused(format!("there is no register {number} of that size"))
}
