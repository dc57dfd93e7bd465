//! What the driver keeps for one process, and the calls of that process's runtime.

use std::collections::BTreeMap;

use nix::errno::Errno;
use wavestub::gpu::sim::kfd::packet::Ring;
use wavestub::gpu::sim::kfd::topology;

use super::debugging::Debugger;
use super::ioctl::{
    self, BLOCKS, Call, MAP_OFFSET, Reply, USER_POINTER, exception, halves, record,
};
use super::memory::{Allocation, Memory};
use super::queue::Queue;
use super::topology::{GPU_ID, Model};
use super::wave::Surroundings;

const MAX_EVENTS: u32 = 4096;
const MEMORY_EVENT: u32 = 8;

/// How far a change of the runtime's state has got with the debugger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Announcement {
    None,
    Pending,
    Answered,
}

pub struct Process {
    pub model: Model,
    pub pid: i32,
    pub memory: Memory,
    /// By handle.
    allocations: BTreeMap<u64, Allocation>,
    handles_issued: u32,
    pub queues: BTreeMap<u32, Queue>,
    trap_handler: u64,
    /// The event that tells the runtime of a page fault.
    memory_event: u32,
    /// `kfd_runtime_info`: the address of `r_debug`, the state, and whether ttmps are set up.
    pub runtime: [u32; 4],
    pub announcement: Announcement,
    pub debugger: Option<Debugger>,
}

impl Process {
    pub fn new(model: Model, pid: i32, memory: Memory) -> Self {
        Self {
            model,
            pid,
            memory,
            allocations: BTreeMap::new(),
            handles_issued: 0,
            queues: BTreeMap::new(),
            trap_handler: 0,
            memory_event: 0,
            runtime: [0; 4],
            announcement: Announcement::None,
            debugger: None,
        }
    }

    pub fn has_runtime(&self) -> bool {
        self.runtime[2] != 0
    }

    fn new_handle(&mut self) -> u32 {
        self.handles_issued += 1;
        self.handles_issued
    }

    pub fn perform(&mut self, call: &mut Call) -> Reply {
        match call.number() {
            ioctl::GET_PROCESS_APERTURES_NEW => {
                self.memory.set_words(call.u64(0), &topology::aperture_record());
                call.set(8, &[1]);
            }
            ioctl::AVAILABLE_MEMORY => call.set_u64(0, 8 << 30),
            ioctl::SET_TRAP_HANDLER => self.trap_handler = call.u64(0),
            ioctl::ALLOC_MEMORY_OF_GPU => {
                let (handle, start) = (self.new_handle().into(), call.u64(0));
                let host = if call.u32(36) & USER_POINTER != 0 { call.u64(24) } else { start };
                self.allocations
                    .insert(handle, Allocation { range: start..start + call.u64(8), host });
                call.set(16, &record(&[handle, MAP_OFFSET], &[]));
            }
            ioctl::FREE_MEMORY_OF_GPU => drop(self.allocations.remove(&call.u64(0))),
            ioctl::CREATE_EVENT => {
                let id = self.new_handle() % MAX_EVENTS;
                call.set(0, &record(&[MAP_OFFSET], &[id]));
                call.set(24, &[id, id]);
                if call.u32(12) == MEMORY_EVENT {
                    self.memory_event = id;
                }
            }
            ioctl::WAIT_EVENTS => self.end_wait(call),
            ioctl::CREATE_QUEUE => self.create_queue(call),
            ioctl::DESTROY_QUEUE => self.destroy_queue(call.u32(0))?,
            ioctl::RUNTIME_ENABLE => self.set_runtime(call.u64(0), call.u32(8))?,
            ioctl::DESTROY_EVENT | ioctl::SET_EVENT | ioctl::RESET_EVENT => {}
            _ => ioctl::answer_plainly(call)?,
        }
        Ok(0)
    }

    /// The runtime looks at its signals after any wait, so every wait ends at once.
    fn end_wait(&self, call: &mut Call) {
        call.set(20, &[0]);
        if self.queues.values().any(Queue::has_told_of_page_fault) {
            let entries = (0..u64::from(call.u32(8))).map(|index| call.u64(0) + 48 * index);
            for entry in entries.filter(|it| self.memory.words(it + 40, 1) == [self.memory_event]) {
                // The page is not present, at no address that is known.
                self.memory.set_words(entry, &[1, 0, 0, 0, 0, 0, GPU_ID]);
            }
        }
    }

    fn create_queue(&mut self, call: &mut Call) {
        let id = (0..).find(|id| !self.queues.contains_key(id)).unwrap();
        let mut queue = Queue::new(self.model, Ring::create(call, id).unwrap(), call);
        if let Some(debugger) = &self.debugger {
            queue.exceptions = exception::QUEUE_NEW;
            debugger.notify(exception::QUEUE_NEW);
        }
        self.queues.insert(id, queue);
    }

    fn destroy_queue(&mut self, id: u32) -> Result<(), Errno> {
        if self.queues.get(&id).ok_or(Errno::EINVAL)?.is_suspended() {
            return Err(BLOCKS);
        }
        self.queues.remove(&id);
        if let Some(debugger) = &mut self.debugger {
            debugger.of_device |= exception::QUEUE_DELETE;
            debugger.notify(exception::QUEUE_DELETE);
        }
        Ok(())
    }

    /// The state changes at once, and the call returns when the debugger has answered.
    fn set_runtime(&mut self, r_debug: u64, mode: u32) -> Result<(), Errno> {
        if self.announcement == Announcement::None {
            let [low, high] = halves(r_debug);
            self.runtime = [low, high, mode & 1, mode >> 1 & 1];
            let Some(debugger) = &mut self.debugger else { return Ok(()) };
            debugger.settings = Default::default();
            debugger.of_process |= exception::PROCESS_RUNTIME;
            debugger.notify(exception::PROCESS_RUNTIME);
            self.announcement = Announcement::Pending;
        }
        if self.announcement == Announcement::Pending {
            return Err(BLOCKS);
        }
        self.announcement = Announcement::None;
        Ok(())
    }

    /// Gives each queue a turn. Returns whether any had something to do.
    pub fn work(&mut self) -> bool {
        let mut is_busy = false;
        for queue in self.queues.values_mut() {
            let mut surroundings = Surroundings {
                model: self.model,
                memory: &self.memory,
                allocations: &self.allocations,
                trap_handler: self.trap_handler,
                settings: self.debugger.as_ref().map(|debugger| &debugger.settings),
                raised: 0,
            };
            is_busy |= queue.work(&mut surroundings);
            match (surroundings.raised, &self.debugger) {
                (0, _) => {}
                (raised, Some(debugger)) if debugger.enabled & raised != 0 => {
                    queue.exceptions |= raised;
                    debugger.notify(raised);
                }
                (raised, _) => queue.tell_runtime(&self.memory, raised),
            }
        }
        is_busy
    }
}
