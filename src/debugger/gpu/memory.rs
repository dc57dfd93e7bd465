//! The part of a process's addresses that the GPU answers for.

use std::ops::Range;

use super::Gpu;
use super::catalog::State;
use super::doubles::{Storage, StorageKind};
use super::roster::{Life, is_wave};
use crate::debugger::{Result, refuse};
use crate::gpu::Device;
use crate::host::{Host, Pid, ThreadId};
use crate::isa::{Lane, Space, WaveId, WaveState};
use crate::shadow::{CodeMap, LaneView, window};

impl Gpu {
    /// Returns how many leading bytes it read, or `None` if the host has the first.
    pub fn read(
        &mut self,
        thread: ThreadId,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<Option<usize>> {
        if let Some(count) = self.read_image(address, buffer)? {
            if buffer.len() == 1 {
                self.focus.note_probe(address, thread);
            }
            return Ok(Some(count));
        }
        if let Some((wave, lane)) = self.stopped_lane(thread, address)?
            && let Some(count) =
                self.look(wave, lane, |view, code, state| view.read(code, state, address, buffer))?
        {
            let count = count?;
            if !window::contains(address) {
                self.watchpoints.note_read(address..address + count as u64, (wave, lane));
            } else {
                let storage =
                    self.look(wave, lane, |view, code, state| view.storage(code, state, address))?;
                self.watchpoints.note_storage(address, storage, (wave, lane));
            }
            return Ok(Some(count));
        }
        self.on_device(|gpu| gpu.device.read(address, buffer))
    }

    /// Code, and the data of code objects that the device does not have.
    fn read_image(&self, address: u64, buffer: &mut [u8]) -> Result<Option<usize>> {
        let Some(entry) = self.catalog.at(address) else { return Ok(None) };
        let (shadow, offset) = (&entry.placed.shadow, address.wrapping_sub(entry.placed.bias));
        let count = match entry.state {
            _ if shadow.is_code(offset) => shadow.read_code(offset, buffer),
            State::Reserved | State::Loaded(_) | State::Unloaded => return Ok(None),
            State::Placeholder if self.is_lost || self.catalog.is_partly_loaded(entry) => 0,
            State::Placeholder => shadow.read_data(offset, buffer),
        };
        if count == 0 {
            return refuse("this part of the GPU code has no value until the program loads it");
        }
        Ok(Some(count))
    }

    /// Returns how many leading bytes it wrote, or `None` if the host has the first.
    pub fn write(&mut self, thread: ThreadId, address: u64, data: &[u8]) -> Result<Option<usize>> {
        // An address as large as these could only have come from `&variable`.
        if data.len() <= 64 && window::holds_window_address(data) {
            return refuse(
                "that address exists only in the debugger; the program could not use it",
            );
        }
        if self.catalog.is_managed_pointer(address) {
            return refuse(
                "in host code this name is a pointer to the managed variable; set `*NAME`",
            );
        }
        if let Some(entry) = self.catalog.at(address) {
            if entry.placed.shadow.is_code(address.wrapping_sub(entry.placed.bias)) {
                return refuse("GPU code cannot be changed");
            } else if entry.state == State::Placeholder {
                return refuse(
                    "the program has not loaded this GPU variable yet; set it at a later stop",
                );
            }
        }
        let written = match self.stopped_lane(thread, address)? {
            Some((wave, lane)) => {
                self.look(wave, lane, |view, code, state| view.write(code, state, address, data))?
            }
            None => None,
        };
        self.view = None;
        match written {
            Some(result) => Ok(result.map(|()| Some(data.len()))?),
            None => self.on_device(|gpu| gpu.device.write(address, data)),
        }
    }

    fn on_device(
        &mut self,
        access: impl FnOnce(&mut Self) -> crate::gpu::Result<usize>,
    ) -> Result<Option<usize>> {
        match access(self) {
            Err(crate::gpu::Error::Lost(_)) => Ok(None),
            result => Ok(Some(result?).filter(|count| *count > 0)),
        }
    }

    pub fn hides_in_host(&self) -> bool {
        self.device.hides_in_host()
    }

    /// The lane through which a thread sees memory. With none, only a global address will do.
    fn stopped_lane(&mut self, thread: ThreadId, address: u64) -> Result<Option<(WaveId, Lane)>> {
        let listed = is_wave(thread).then(|| self.roster.find(thread).ok()).flatten();
        if let Some(listed) = listed.filter(|l| l.life == Life::Alive && l.goal.is_none()) {
            let found = (listed.info.id, listed.lane_of(thread));
            self.hold();
            if self.device.wave(found.0).is_ok() {
                return Ok(Some(found));
            }
        }
        let space = self.device.apertures().map_or(Space::Global, |a| a.resolve(address).0);
        if space != Space::Global || window::contains(address) {
            return refuse("only a stopped wave has this address; select one with `thread`");
        }
        Ok(None)
    }

    /// Asks something of the view of a lane, which is kept for the next question.
    pub(super) fn look<T>(
        &mut self,
        wave: WaveId,
        lane: Lane,
        ask: impl FnOnce(&mut LaneView, &CodeMap, &mut dyn WaveState) -> T,
    ) -> Result<T> {
        self.hold();
        let mut state = self.device.wave(wave)?;
        self.view.take_if(|(other, view)| (*other, view.lane()) != (wave, lane));
        let (_, view) = self.view.get_or_insert_with(|| (wave, LaneView::new(lane)));
        Ok(ask(view, &self.catalog.map, state.as_mut()))
    }

    /// Where the bytes are that gdb takes to be at an address; `None` if they are there.
    pub fn storage(&mut self, host: &dyn Host, address: u64) -> Result<Option<Storage>> {
        let (device, pid) = (self.device.as_mut(), self.pid);
        self.catalog.storage(address, &mut |at| read_pointer(device, host, pid, at))
    }

    /// The same for an address that is to be written or watched.
    pub fn live_storage(&mut self, host: &dyn Host, address: u64) -> Result<Option<Storage>> {
        let storage = self.storage(host, address)?;
        if storage.is_some_and(|storage| storage.kind == StorageKind::Initializer) {
            return refuse(
                "the program has not made this managed variable yet; try at a later stop",
            );
        }
        Ok(storage)
    }

    /// What to store in place of the address that gdb has for a managed variable, which is that of
    /// its double. The program itself never uses that.
    pub fn true_pointer(&mut self, host: &dyn Host, data: &[u8]) -> Option<[u8; 8]> {
        let storage = self.storage(host, u64::from_le_bytes(data.try_into().ok()?)).ok()??;
        (storage.kind == StorageKind::Managed).then(|| storage.address.to_le_bytes())
    }

    pub(super) fn managed_variables(&mut self, host: &dyn Host) -> Vec<Range<u64>> {
        let (device, pid) = (self.device.as_mut(), self.pid);
        self.catalog.managed_variables(&mut |at| read_pointer(device, host, pid, at))
    }

    /// How many of these bytes are the host's, given that the first is.
    pub fn host_extent(&self, address: u64, length: usize) -> usize {
        self.catalog.host_extent(address, length)
    }

    /// The address spaces that are not the host's.
    pub fn regions(&self) -> Vec<Range<u64>> {
        let apertures = self.device.apertures().into_iter().flat_map(|a| [a.shared, a.private]);
        apertures.chain(window::regions()).collect()
    }
}

fn read_pointer(device: &mut dyn Device, host: &dyn Host, pid: Pid, address: u64) -> Option<u64> {
    let mut word = [0; 8];
    if host.can_access(pid, address) {
        return host.read_u64(pid, address).ok();
    }
    (device.read(address, &mut word) == Ok(word.len())).then(|| u64::from_le_bytes(word))
}
