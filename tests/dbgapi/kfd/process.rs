//! What the driver keeps for one process, and the calls of that process's runtime.

use std::collections::BTreeMap;

use nix::errno::Errno;

use super::debugging::Debugger;
use super::ioctl::{self, BLOCKS, Call, Reply, exception, halves, record};
use super::memory::{Allocation, Memory};
use super::queue::Queue;
use super::topology::{self, GPU_ID, Model};
use super::wave::Surroundings;

/// The offset at which everything is mapped. The client gives each mapping memory of its own.
const MAP_OFFSET: u64 = 4096;
/// The flag of an allocation that is the host's own memory.
const USER_POINTER: u32 = 1 << 2;
const MAX_EVENTS: u32 = 4096;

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
    /// `kfd_runtime_info`: the address of `r_debug`, the state, and whether ttmps are set up.
    pub runtime: [u32; 4],
    pub announcement: Announcement,
    pub debugger: Option<Debugger>,
}

pub fn nanoseconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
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
            ioctl::GET_VERSION => call.set(0, &[1, 13]),
            ioctl::GET_PROCESS_APERTURES_NEW => {
                self.memory.set_words(call.u64(0), &record(&topology::apertures(), &[GPU_ID, 0]));
                call.set(8, &[1]);
            }
            ioctl::GET_CLOCK_COUNTERS => {
                let now = nanoseconds();
                call.set(0, &record(&[now, now, now, 1_000_000_000], &[]));
            }
            ioctl::GET_TILE_CONFIG => call.set(16, &[0, 0]),
            ioctl::SET_XNACK_MODE => call.set(0, &[0]),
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
            ioctl::MAP_MEMORY_TO_GPU | ioctl::UNMAP_MEMORY_FROM_GPU => {
                call.set(20, &[call.u32(16)])
            }
            ioctl::CREATE_EVENT => {
                let id = self.new_handle() % MAX_EVENTS;
                call.set(0, &record(&[MAP_OFFSET], &[id]));
                call.set(24, &[id, id]);
            }
            ioctl::CREATE_QUEUE => self.create_queue(call),
            ioctl::DESTROY_QUEUE => self.destroy_queue(call.u32(0))?,
            ioctl::RUNTIME_ENABLE => self.set_runtime(call.u64(0), call.u32(8))?,
            ioctl::ACQUIRE_VM
            | ioctl::SET_MEMORY_POLICY
            | ioctl::SET_SCRATCH_BACKING_VA
            | ioctl::UPDATE_QUEUE
            | ioctl::SET_CU_MASK
            | ioctl::DESTROY_EVENT
            | ioctl::SET_EVENT
            | ioctl::RESET_EVENT => {}
            _ => return Err(Errno::EINVAL),
        }
        Ok(0)
    }

    fn create_queue(&mut self, call: &mut Call) {
        let id = (0..).find(|id| !self.queues.contains_key(id)).unwrap();
        call.set_u64(24, 1 << 32 | u64::from(8 * id));
        call.set(52, &[id]);
        let mut queue = Queue::new(self.model, call);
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
