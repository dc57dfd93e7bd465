//! Registers, memory and watchpoints, as one of gdb's threads sees them.

use gimli::X86_64;

use super::Client;
use super::intent::{Event, Read, ReadKind, Variable, lldb};
use super::wave_call::WaveCall;
use super::waves::{PC, is_wave};
use crate::bytes::little_endian;
use crate::debugger::{Debugger, Error, Gpu, InWave, Result, Viewer, Watchpoint, refuse};
use crate::host::ThreadId;
use crate::shadow::address_map::Owner;
use crate::shadow::window;

impl Client {
    /// `None` if this thread has no such register, or its value cannot be known.
    pub fn read_register(
        &mut self,
        debugger: &mut Debugger,
        id: ThreadId,
        number: usize,
    ) -> Result<Option<Vec<u8>>> {
        let description = debugger.description(Some(id.pid));
        let register = description.register(number, None)?;
        if let Some(thread) = self.solib_thread.as_ref().filter(|thread| thread.id() == id) {
            return Ok(thread.register(register));
        } else if !is_wave(id) {
            let value = debugger.read_register(id, number)?;
            let has_moved = self.stepped_in_place == Some(id)
                && matches!(register.in_wave, InWave::Disguise(PC));
            return Ok(value
                .map(|it| if has_moved { register.bytes_of(little_endian(&it) + 1) } else { it }));
        } else if matches!(register.in_wave, InWave::Lane) {
            self.intent.observe(&Event::LaneRead(id));
        } else if let Some(value) = self.call.as_ref().and_then(|call| call.shown(id, register)) {
            return Ok(Some(register.bytes_of(value)));
        }
        let has_moved = self.call.as_ref().is_some_and(|call| call.has_moved(id, register));
        // An error would keep gdb from going on to hear of the end.
        let has_ended = debugger.has_ended(id.pid);
        match self.waves.get_mut(id).zip(debugger.gpu_mut(id.pid)) {
            Some((wave, gpu)) => {
                let value = wave.read_register(gpu, id, register);
                // gdb turns a watchpoint into single steps for good if it once cannot find its variable.
                if value == Ok(None) && self.watches.is_watching_any_lane(wave.wave) {
                    return Ok(wave.absent_register(gpu, id, register));
                } else if has_moved {
                    return Ok(value?.map(|pc| register.bytes_of(little_endian(&pc) + 1)));
                }
                value
            }
            None => Err(wave_ended()),
        }
        .or_else(|error| if has_ended { Ok(None) } else { Err(error) })
    }

    pub fn write_register(
        &mut self,
        debugger: &mut Debugger,
        id: ThreadId,
        number: usize,
        value: &[u8],
    ) -> Result<()> {
        let description = debugger.description(Some(id.pid));
        let register = description.register(number, Some(value.len()))?;
        if !is_wave(id) {
            if !register.in_host {
                return refuse("only a wave has this register; select one with `thread`");
            }
            let value = debugger.register_for_program(id.pid, value)?;
            return self.recovery.write_register(debugger.controller(), id, number, &value);
        } else if self.quirks.keeps_memory == Some(true) {
            return refuse(
                "the client would go on showing the old lane; turn its memory cache off",
            );
        }
        if let Some(call) = &mut self.call
            && call.take_write(id, register, little_endian(value))
        {
            self.intent.observe(&Event::Calling(call.is_under_way().then_some(id)));
            return Ok(());
        }
        // After a call gdb writes back every register that it could read.
        if self.call.is_some()
            && self.read_register(debugger, id, number)?.is_some_and(|old| old == value)
        {
            return Ok(());
        }
        let non_stop = debugger.is_non_stop();
        let (wave, gpu) =
            self.waves.get_mut(id).zip(debugger.gpu_mut(id.pid)).ok_or_else(wave_ended)?;

        wave.write_register(gpu, id, register, value, non_stop)?;
        if wave.is_displaced() {
            self.intent.observe(&Event::Displaced(id));
        }
        Ok(())
    }

    /// The client has finished with what it has written to a thread's registers, if anything.
    pub fn accept_edit(&mut self, debugger: &mut Debugger, id: ThreadId) {
        self.recovery.accept_edit(debugger.controller(), id);
    }

    /// Where a thread keeps byte `offset` of a module's thread-local variables.
    pub fn thread_local_address(
        debugger: &mut Debugger,
        id: ThreadId,
        link_map: u64,
        offset: u64,
    ) -> Result<u64> {
        if is_wave(id) {
            return refuse("a wave has no thread-local storage; select a host thread");
        }
        debugger.thread_local_address(id, link_map, offset)
    }

    /// The thread whose view of memory the client means when it has selected this one.
    pub(super) fn viewing_thread(&self, selected: ThreadId) -> ThreadId {
        let is_meant =
            |last: &ThreadId| self.quirks.is_lldb && is_wave(*last) && last.pid == selected.pid;
        self.last_stop.filter(is_meant).unwrap_or(selected)
    }

    /// The selected thread, and the lane that it shows if it is a stopped wave's.
    pub(super) fn viewpoint(&mut self, debugger: &Debugger) -> Result<(ThreadId, Option<Viewer>)> {
        let selected = self.selected(debugger)?;
        let thread = self.viewing_thread(selected);
        Ok((thread, debugger.gpu(thread.pid).and_then(|gpu| self.waves.viewer(gpu, thread))))
    }

    /// Reads through the selected thread. Returns how many leading bytes could be read; none is an
    /// error.
    pub fn read_memory(
        &mut self,
        debugger: &mut Debugger,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let (thread, viewer) = self.viewpoint(debugger)?;
        let (pid, length) = (thread.pid, buffer.len());
        if length == 0 {
            return Ok(0);
        }
        if self.quirks.is_lldb {
            self.quirks.keeps_memory.get_or_insert_with(|| lldb::has_cache(address, length as u64));
        }
        self.link_maps.prepare(debugger, pid, length);
        if let Some(count) = self.link_maps.read(pid, address, buffer) {
            return Ok(count);
        }
        let call = self.call.as_ref().filter(|call| call.is_in(viewer));
        if let Some(count @ 1..) = call.map(|call| call.read_stack(address, buffer)) {
            return Ok(count);
        }
        if let Some(gpu) = debugger.gpu_mut(pid) {
            let (address, kind) = classify(gpu, viewer, address, length);
            self.intent.observe(&Event::Read(Read { thread, address, length, kind }));
            if self.intent.is_recording() {
                let refusal =
                    "gdb cannot record or decode a wave's instructions; use `record stop`";
                debugger.notify(refusal);
                return refuse(refusal);
            }
        }
        let result = debugger.read_memory(pid, viewer, address, buffer);
        if let Some(gpu) = debugger
            .gpu(pid)
            .filter(|_| window::is_shared_slot(address) && length == size_of::<u64>())
        {
            if result.is_ok() {
                self.watches.note_shared_slot(gpu, address, little_endian(buffer));
            } else if let Some(target) = self.watches.watched_shared_slot(gpu, address) {
                buffer.copy_from_slice(&target.to_le_bytes());
                return Ok(length);
            }
        }
        let bytes = &mut buffer[..result?];
        self.link_maps.patch(pid, address, bytes);
        if let Some((wave, _)) = viewer {
            self.watches.patch((pid, wave), address, bytes);
        }
        Ok(bytes.len())
    }

    pub fn write_memory(
        &mut self,
        debugger: &mut Debugger,
        address: u64,
        data: &[u8],
    ) -> Result<()> {
        let (thread, viewer) = self.viewpoint(debugger)?;
        let Some(lane) =
            viewer.filter(|lane| is_free_stack(debugger, thread, *lane, address, data.len()))
        else {
            return debugger.write_memory(thread.pid, viewer, address, data);
        };
        self.call.take_if(|call| !call.is_in(viewer));
        self.call
            .get_or_insert_with(|| WaveCall::new(thread, lane))
            .write_stack(thread, address, data);
        self.intent.observe(&Event::Calling(Some(thread)));
        Ok(())
    }

    pub fn insert_watchpoint(&mut self, debugger: &mut Debugger, asked: Watchpoint) -> Result<()> {
        let (ThreadId { pid, .. }, viewer) = self.viewpoint(debugger)?;
        let Some(gpu) = debugger.gpu_mut(pid) else {
            return debugger.insert_watchpoint(pid, asked);
        };
        let (target, kind) = classify(gpu, viewer, asked.address, asked.length as usize);
        let variable = if let ReadKind::Copy(variable) = kind { Some(variable) } else { None };
        let meant = Watchpoint {
            address: self.intent.watched_address(asked.address, target, variable),
            ..asked
        };
        let owner = gpu.inspector.region_at(meant.address).map(|(region, _)| region.owner);
        if let Err(error) = debugger.insert_watchpoint(pid, meant) {
            self.intent.observe(&Event::WatchpointRemoved(asked.address));
            return Err(error);
        }
        self.watches.add(
            pid,
            asked,
            meant,
            owner,
            self.intent.watch_depends_on_lane(asked.address),
        );
        Ok(())
    }

    pub fn remove_watchpoint(&mut self, debugger: &mut Debugger, asked: Watchpoint) -> Result<()> {
        let pid = self.selected(debugger)?.pid;
        self.intent.observe(&Event::WatchpointRemoved(asked.address));
        debugger.remove_watchpoint(pid, self.watches.remove(pid, asked))
    }
}

/// What is at an address, with the address that names its lane or block if it has one.
fn classify(gpu: &mut Gpu, viewer: Option<Viewer>, address: u64, length: usize) -> (u64, ReadKind) {
    let inspector = &mut gpu.inspector;
    if window::is_stack(address) {
        return (address, ReadKind::Stack);
    } else if window::contains(address) {
        return (address, ReadKind::Slot { is_of_lane: !window::is_shared_slot(address) });
    } else if inspector.code.is_code(address) {
        let is_at_pc =
            length == 1 && viewer.is_some_and(|(wave, _)| inspector.pc(wave) == Ok(address));
        return (address, ReadKind::Code { is_at_pc });
    }
    let address = viewer.map_or(address, |viewer| inspector.lasting_address(viewer, address));
    let Some((region, offset)) = inspector.region_at(address) else {
        return (address, ReadKind::Global);
    };
    let is_selected = viewer.is_some_and(|(wave, lane)| match region.owner {
        Owner::Lane(..) => region.owner == Owner::Lane(wave, lane),
        Owner::Block { .. } => {
            inspector.device.wave(wave).is_ok_and(|it| region.is_seen_by(&it.info()))
        }
    });
    (
        address,
        ReadKind::Copy(Variable {
            owner: region.owner,
            content: region.content,
            offset,
            is_selected,
        }),
    )
}

/// Whether some bytes are in a lane's made-up stack, below its frames.
fn is_free_stack(
    debugger: &mut Debugger,
    thread: ThreadId,
    (wave, lane): Viewer,
    address: u64,
    length: usize,
) -> bool {
    let mut top = || {
        let inspector = &mut debugger.gpu_mut(thread.pid)?.inspector;
        inspector
            .with_lane(wave, lane, |view, code, state| view.register(code, state, X86_64::RSP.0))
            .ok()?
    };
    window::is_stack(address) && top().is_some_and(|top| address + length as u64 <= top)
}

fn wave_ended() -> Error {
    Error::Refused("the wave has ended".into())
}
