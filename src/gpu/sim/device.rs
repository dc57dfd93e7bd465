//! The software GPU of one process, as the debugger sees it.

use std::cell::RefMut;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;

use super::machine::Machine;
use super::process::Process;
use super::scheduler::Watchpoint;
use super::state::StoppedWave;
use super::wire::is_in_arena;
use super::{TITLE, code};
use crate::gpu::{
    CodeId, Device, Direction, Error, Event, FaultKind, History, HistoryExtent, Launch, Launcher,
    Reason, Result, Resume, Stop, Wakeups, Watch, WatchId, Watchpoints,
};
use crate::isa::amdgpu::exec::APERTURES;
use crate::isa::amdgpu::metadata;
use crate::isa::{Apertures, Bundle, Space, WaveId, WaveInfo, WaveState};

pub struct SimDevice {
    process: Rc<Process>,
    /// Code that was there at first, and has served a promise.
    promised: BTreeSet<CodeId>,
    watches_made: u64,
}

impl SimDevice {
    pub fn open(process: Rc<Process>) -> Self {
        process.machine().attach();
        Self { process, promised: BTreeSet::new(), watches_made: 0 }
    }

    fn suspended(&self) -> Result<RefMut<'_, Machine>> {
        let machine = self.process.machine();
        if !machine.scheduler.is_suspended() {
            return Err(Error::running());
        }
        Ok(machine)
    }

    fn next_event(&self) -> Option<Event> {
        let is_printing = self.process.is_printing();
        let mut machine = self.process.machine();
        if let Some(event) = machine.debugged.as_mut()?.events.pop_front() {
            return Some(event);
        }
        if is_printing {
            return None;
        }
        if let Some(hit) = machine.copy_engine.take_hit() {
            return Some(Event::TransferHit(hit));
        }
        let mut event = machine.scheduler.take_event()?;
        if let Event::Stopped(stops) = &mut event {
            explain_aborts(stops, &mut machine);
        }
        Some(event)
    }

    /// How many of these bytes are the arena's. Where nothing is allocated the host must not be
    /// asked, since it would read zeros there.
    fn owned(machine: &mut Machine, address: u64, size: usize) -> Result<usize> {
        if !is_in_arena(address) {
            return Ok(0);
        }
        match machine.memory.mapped(address) {
            0 => Err(unallocated(address)),
            mapped => Ok(size.min(mapped as usize)),
        }
    }
}

fn unallocated(address: u64) -> Error {
    Error::Request(format!("no device memory is allocated at {address:#x}"))
}

/// A failed assertion's text goes to the program's stderr, which may be far from the user.
fn explain_aborts(stops: &mut [Stop], machine: &mut Machine) {
    for stop in stops {
        if let Reason::Fault(fault) = &mut stop.reason
            && fault.kind == FaultKind::Abort
            && let Some(complaint) = machine.last_complaint.take()
        {
            fault.text = format!("{}; the GPU's last message was: {complaint}", fault.text);
        }
    }
}

impl Device for SimDevice {
    fn name(&self) -> String {
        match self.process.machine().code.target() {
            Some(target) => format!("{TITLE} ({target})"),
            None => TITLE.into(),
        }
    }

    fn apertures(&self) -> Option<Apertures> {
        Some(APERTURES)
    }

    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        code::choose(bundle)
    }

    fn origin(&self, code: CodeId) -> Option<u64> {
        self.process.machine().code.get(code)?.origin
    }

    fn reserve(&mut self, image: &Arc<[u8]>) -> Option<u64> {
        if !self.process.commit_to_stand_in() {
            return None;
        }
        let machine = &mut *self.process.machine();
        // A load that the debugger has yet to hear of is still to come, as far as it knows.
        for event in &machine.debugged.as_ref()?.events {
            if let Event::CodeLoaded(code) = event
                && code.image == *image
                && self.promised.insert(code.id)
            {
                return Some(code.bias);
            }
        }
        let code = machine.code.reserve(image, &mut machine.memory).ok()?;
        self.promised.insert(code.id);
        Some(code.bias)
    }

    fn is_runtime_kernel(&self, symbol: &str) -> bool {
        metadata::is_runtime_kernel(symbol)
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        self.process.wakeups(wakeups);
        let is_printing = self.process.is_printing();
        let machine = self.process.machine();
        let has_event = machine.debugged.as_ref().is_some_and(|d| !d.events.is_empty());
        let has_stop = machine.scheduler.has_event() || machine.copy_engine.has_hit();
        if has_event || (has_stop && !is_printing) {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
        Ok(self.next_event().or_else(|| {
            self.process.serve();
            self.next_event()
        }))
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.process.wake();
        if !self.process.machine().acknowledge() {
            return Err(Error::Request("no GPU event waits to be acknowledged".into()));
        }
        Ok(())
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        let mut machine = self.process.machine();
        let mut stops = machine.scheduler.suspend();
        explain_aborts(&mut stops, &mut machine);
        Ok(stops)
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.suspended()?.scheduler.resume(resume);
        self.process.machine().copy_engine.note_resume();
        self.process.wake();
        Ok(())
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        Ok(self.suspended()?.scheduler.waves())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        Ok(Box::new(StoppedWave::new(self.suspended()?, id)?))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        Ok(self.process.machine().scheduler.dispatches().iter().map(|it| it.describe()).collect())
    }

    fn tag_next_launch(&mut self, thread: Pid, tag: usize) {
        if let Some(debugged) = &mut self.process.machine().debugged {
            debugged.launch_tags.insert(thread, tag);
        }
    }

    fn launcher(&self, launch: u64) -> Launcher {
        let machine = self.process.machine();
        let dispatch = machine.scheduler.dispatches().iter().find(|it| it.id() == launch);
        dispatch.and_then(|it| it.job.tag).map_or(Launcher::Host, Launcher::Tagged)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut machine = self.process.machine();
        if let Some(past) = &machine.memory.past {
            return match machine.memory.peek_at(past, address, buffer).map_err(Error::Request)? {
                0 if is_in_arena(address) => Err(unallocated(address)),
                count => Ok(count),
            };
        }
        let size = Self::owned(&mut machine, address, buffer.len())?;
        if size > 0 && !machine.memory.peek(address, &mut buffer[..size]) {
            return Err(Error::Request(format!(
                "the program has unmapped the memory at {address:#x}"
            )));
        }
        Ok(size)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        let mut machine = self.process.machine();
        let has_alias =
            machine.memory.aliases(&(address..address.saturating_add(1))).next().is_some();
        if is_in_arena(address) || has_alias || machine.memory.is_mapped(address, 1) {
            machine.prepare_change()?;
        }
        let size = Self::owned(&mut machine, address, data.len())?;
        machine.write_for_debugger(address, &data[..size]);
        Ok(size)
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        if !self.process.machine().code.set_breakpoint(address, true) {
            return Err(Error::Request(format!("no GPU instruction can start at {address:#x}")));
        }
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.process.machine().code.set_breakpoint(address, false);
        Ok(())
    }

    fn watchpoints(&mut self) -> Option<&mut dyn Watchpoints> {
        Some(self)
    }

    fn history(&mut self) -> Option<&mut dyn History> {
        Some(self)
    }

    fn is_in_past(&self) -> bool {
        self.process.machine().is_in_past()
    }

    fn detach(self: Box<Self>) -> Result<()> {
        self.process.machine().detach();
        self.process.wake();
        Ok(())
    }
}

impl Drop for SimDevice {
    fn drop(&mut self) {
        if self.process.is_debugged() {
            self.process.reset();
        }
    }
}

impl Watchpoints for SimDevice {
    fn insert(&mut self, watch: Watch) -> Result<WatchId> {
        let mut machine = self.process.machine();
        let owner = match (watch.space, watch.owner) {
            (Space::Constant, _) => {
                return Err(Error::Request("a kernel's argument block cannot be watched".into()));
            }
            (Space::Shared, Some((id, _))) => Some(
                (machine.scheduler.block_of(id))
                    .ok_or_else(|| Error::Request("the wave's block has ended".into()))?,
            ),
            _ => None,
        };
        self.watches_made += 1;
        let id = WatchId(self.watches_made);
        machine.insert_watchpoint(Watchpoint { id, watch, owner });
        Ok(id)
    }

    fn remove(&mut self, id: WatchId) -> Result<()> {
        self.process.machine().remove_watchpoint(id);
        Ok(())
    }

    fn release_transfer(&mut self) {
        self.process.wake();
        let machine = &mut *self.process.machine();
        machine.copy_engine.release(&mut machine.streams);
    }
}

impl History for SimDevice {
    fn turn(&mut self, direction: Direction) {
        let mut machine = self.process.machine();
        let (scheduler, mut parts) = machine.split();
        scheduler.turn_to(direction, &mut parts);
    }

    fn mark(&mut self, wave: WaveId) {
        let Machine { scheduler, memory, .. } = &mut *self.process.machine();
        if let Some(travel) = &mut scheduler.travel {
            travel.mark(wave, memory);
        }
    }

    fn return_to_mark(&mut self) {
        let Machine { scheduler, memory, .. } = &mut *self.process.machine();
        if let Some(travel) = &mut scheduler.travel {
            travel.return_to_mark(memory);
        }
    }

    fn return_to_present(&mut self) {
        let mut machine = self.process.machine();
        let (scheduler, mut parts) = machine.split();
        scheduler.return_to_present(false, &mut parts);
    }

    fn set_limit(&mut self, bytes: u64) {
        let Machine { scheduler, memory, .. } = &mut *self.process.machine();
        scheduler.set_history_limit(memory, bytes);
    }

    fn extent(&self) -> HistoryExtent {
        let machine = self.process.machine();
        machine.scheduler.history_extent(&machine.memory)
    }
}
