//! The interface of AMD's compute driver, on which AMD's own runtime runs.
//!
//! The stand-in library brings the runtime's calls here. `topology` describes the device, `memory`
//! keeps its allocations, a `queue` turns packets into launches, and `events` let the runtime's
//! threads sleep. `code` finds what the runtime has loaded, and `sources` what its compiler deletes.

mod code;
mod events;
pub mod ioctl;
mod memory;
pub mod packet;
mod queue;
mod sources;
pub mod topology;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

use super::choice;
use super::machine::Machine;
use super::wire::kfd::{self, Purpose};
use super::wire::{Action, MAX_TEXT, Request};
use crate::isa::amdgpu::target::Target;
use events::{Events, Wait};
use ioctl::Arguments;
use queue::Queue;
use sources::Sources;
use topology::Gpu;

/// A doorbell is a plain store, so queues are polled: at the first of these intervals after work, and
/// less and less often up to the second. A thread that waits for its work ends the interval.
const POLLING: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(10));
/// The first version of the interface in which events have ages.
const VERSION: [u32; 2] = [1, 14];
/// The doorbells of so many queues fit their pages.
const MAX_QUEUES: usize = 1024;

/// What a call returns, or its error.
type Outcome = Result<u64, Errno>;

/// What the driver keeps for one process.
pub struct Driver {
    pid: Pid,
    /// Chosen when the runtime first asks.
    target: Option<Target>,
    queues: BTreeMap<u32, Queue>,
    events: Events,
    sources: Sources,
    last_work: Instant,
}

/// What a call does in the program, and what must happen first.
#[derive(Default)]
pub struct Answer {
    actions: Vec<Action>,
    wait: Option<Wait>,
    awaits_debugger: bool,
}

impl Answer {
    pub fn is_wait(&self) -> bool {
        self.wait.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.wait.as_ref()?.deadline
    }

    fn store(&mut self, address: u64, bytes: Vec<u8>) {
        self.actions.push(Action::Store { address, bytes });
    }
}

impl Driver {
    pub fn new(pid: Pid) -> Self {
        let (target, queues, events, sources) = Default::default();
        Self { pid, target, queues, events, sources, last_work: Instant::now() }
    }

    fn target(&mut self) -> Target {
        *self.target.get_or_insert_with(|| choice::target(self.pid))
    }

    /// `None` if the request is not for the driver.
    pub fn call(&mut self, request: &Request<'_>, machine: &mut Machine) -> Option<Answer> {
        let [a, b, kind, size, host, ..] = request.words;
        let mut answer = Answer::default();
        let outcome = match request.name {
            kfd::READ_FILE => self.read_file(a, b, machine, &mut answer),
            kfd::IOCTL => self.ioctl(a as u32, b, [kind, size, host], machine, &mut answer),
            kfd::RESERVE => memory::reserve(a, [kind, size, host], &mut machine.memory),
            kfd::DOORBELL => Ok(0),
            kfd::CODE_LOADED => {
                code::adopt_listed(self.pid, a, machine, &mut self.sources);
                answer.awaits_debugger = true;
                Ok(0)
            }
            kfd::SOURCE_DELETED => {
                machine.memory.program.path(a).inspect(|path| self.sources.keep(path));
                Ok(0)
            }
            _ => return None,
        };
        log::trace!("{}{:x?} = {outcome:x?}", request.name, &request.words[..5]);
        self.last_work = Instant::now();
        answer.actions.push(Action::Return(outcome.unwrap_or_else(negated)));
        Some(answer)
    }

    /// The actions with which a call ends, if it need wait no longer.
    pub fn finish(&mut self, answer: &mut Answer, machine: &mut Machine) -> Option<Vec<Action>> {
        if answer.awaits_debugger && machine.awaits_debugger() {
            return None;
        }
        let Some(wait) = &answer.wait else { return Some(std::mem::take(&mut answer.actions)) };
        let mut actions = self.events.end_wait(wait, &mut machine.memory)?;
        actions.push(Action::Return(0));
        Some(actions)
    }

    fn read_file(&mut self, path: u64, room: u64, machine: &Machine, out: &mut Answer) -> Outcome {
        let path = machine.memory.program.path(path).ok_or(Errno::EFAULT)?;
        let mut files = Gpu::simulated(self.target()).files().into_iter();
        let (_, text) = files.find(|(name, _)| *name == path).ok_or(Errno::ENOENT)?;
        let size = text.len().min(MAX_TEXT);
        out.store(room, text.as_bytes()[..size].to_vec());
        Ok(size as u64)
    }

    fn ioctl(
        &mut self,
        request: u32,
        address: u64,
        purpose: Purpose,
        machine: &mut Machine,
        answer: &mut Answer,
    ) -> Outcome {
        let mut arguments = Arguments::new(request);
        let given = arguments.bytes_mut().ok_or(Errno::EINVAL)?;
        machine.memory.program.read(address, given).then_some(()).ok_or(Errno::EFAULT)?;
        let (before, it) = (arguments.clone(), &mut arguments);
        match it.number() {
            ioctl::GET_PROCESS_APERTURES_NEW => {
                answer.store(it.u64(0), ioctl::bytes_of(&topology::aperture_record()));
                it.set(8, &[1]);
            }
            ioctl::GET_VERSION => it.set(0, &VERSION),
            ioctl::AVAILABLE_MEMORY => it.set_u64(0, machine.memory.available()),
            ioctl::ALLOC_MEMORY_OF_GPU => {
                answer.actions.extend(memory::allocate(it, purpose, machine)?)
            }
            ioctl::FREE_MEMORY_OF_GPU => answer.awaits_debugger = memory::free(it.u64(0), machine)?,
            ioctl::CREATE_EVENT => self.events.create(it, &mut machine.memory)?,
            ioctl::DESTROY_EVENT => self.events.destroy(it.u32(0))?,
            ioctl::SET_EVENT => self.events.set(it.u32(0))?,
            ioctl::RESET_EVENT => self.events.reset(it.u32(0))?,
            ioctl::WAIT_EVENTS => {
                answer.wait = Some(self.events.begin_wait(it, address, &mut machine.memory)?);
            }
            ioctl::CREATE_QUEUE => self.create_queue(it)?,
            ioctl::DESTROY_QUEUE => _ = self.queues.remove(&it.u32(0)).ok_or(Errno::EINVAL)?,
            ioctl::ALLOC_QUEUE_GWS => {
                self.queues.get_mut(&it.u32(0)).ok_or(Errno::EINVAL)?.is_cooperative =
                    it.u32(4) != 0;
                it.set(8, &[0]);
            }
            ioctl::SET_TRAP_HANDLER | ioctl::RUNTIME_ENABLE => {}
            _ => ioctl::answer_plainly(it)?,
        }
        if arguments != before {
            answer.store(address, arguments.bytes_mut().unwrap_or_default().to_vec());
        }
        Ok(0)
    }

    fn create_queue(&mut self, arguments: &mut Arguments) -> Result<(), Errno> {
        let mut ids = 0..MAX_QUEUES as u32;
        let id = ids.find(|id| !self.queues.contains_key(id)).ok_or(Errno::ENOMEM)?;
        let ring = packet::Ring::create(arguments, id).filter(packet::Ring::takes_packets);
        let queue = Queue::new(ring.ok_or(Errno::EINVAL)?, self.target());
        self.queues.insert(id, queue);
        Ok(())
    }

    /// Completes the packets that have run, and takes new ones. Returns whether there were any.
    pub fn advance(&mut self, machine: &mut Machine) -> bool {
        let mut has_moved = false;
        for queue in self.queues.values_mut() {
            has_moved |= queue.advance(machine);
        }
        if has_moved {
            self.last_work = Instant::now();
        }
        has_moved
    }

    /// How soon [`Driver::advance`] should be called again, if it may find work.
    pub fn polling_interval(&self) -> Option<Duration> {
        (!self.queues.is_empty())
            .then(|| (self.last_work.elapsed() / 8).clamp(POLLING.0, POLLING.1))
    }
}

fn negated(error: Errno) -> u64 {
    (error as u64).wrapping_neg()
}

/// The time on all the driver's clocks, in nanoseconds.
pub fn now() -> u64 {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}
