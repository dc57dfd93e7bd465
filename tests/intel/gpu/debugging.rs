//! The driver's debug interface. What a real driver would answer with an error gets that error, and
//! what would crash it or hang the program is noted as a broken rule.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use wavestub::gpu::intel::abi::*;

use super::machine::{self, BREAKPOINT_OR_STEP, Exception, Resident, SIZE, SLOTS, Status::*};
use super::thread::CONTROL;
use super::{Reply, State, fail, words};

/// The driver keeps a module's file in the debugger's own process, so its address is a host's.
const FILE: u64 = 0x5555_0000_0000;
const ANY: u64 = u32::MAX as u64;
const ALL: [u64; 4] = [ANY; 4];
const SHARED_MARK: u64 = 1 << 28;
const PROCESS_ENTRY: u32 = 2;

/// Its type, its flags and four words.
type Event = [u64; 6];

fn event(kind: u32, flags: u32, [a, b, c, d]: [u64; 4]) -> Event {
    [kind.into(), flags.into(), a, b, c, d]
}

#[derive(Default)]
pub struct Session {
    pub events: VecDeque<Event>,
    pub unacknowledged: Vec<Event>,
    /// When an interrupt was asked for, and whether it has found that no thread runs.
    interrupt: Option<(Instant, bool)>,
}

fn id(slot: usize) -> [u64; 4] {
    [0, slot / 8, slot / 4 % 2, slot % 4].map(|part| part as u64)
}

impl State {
    /// The device whose session has the threads: the whole GPU, or else its last tile.
    fn runner(&self) -> u64 {
        if self.sessions.contains_key(&0) { 0 } else { self.script.tiles }
    }

    pub fn announce_module(&mut self, kind: u32, only: Option<u64>) {
        let Some(module) = self.machine.module.as_ref().filter(|_| self.is_debuggable) else {
            return;
        };
        let load = module.sections.iter().map(|(address, _)| *address).min().unwrap();
        // Its `load` is sign-extended, whatever the file says.
        let info = [0, FILE, FILE + module.image.len() as u64, load | 0xffff << 48];
        let needs_answer = only.is_none() && kind == DEBUG_EVENT_TYPE_MODULE_LOAD;
        let event = event(kind, needs_answer.into(), info);
        for (_, session) in
            self.sessions.iter_mut().filter(|it| only.is_none_or(|one| one == *it.0))
        {
            session.events.push_back(event);
            session.unacknowledged.extend(needs_answer.then_some(event));
        }
    }

    pub fn raise(&mut self, exceptions: Vec<Exception>) {
        let runner = self.runner();
        for (slot, fault) in exceptions {
            let Some(session) = self.sessions.get_mut(&runner) else {
                let is_trap = fault.is_none();
                self.machine.broken_rules.extend(is_trap.then(|| "a trap with no debugger".into()));
                return self.machine.fail();
            };
            if let Some(address) = fault.filter(|_| self.script.blames_no_thread) {
                session.events.push_back(event(DEBUG_EVENT_TYPE_PAGE_FAULT, 0, [address, 0, 0, 0]));
                return self.machine.fail();
            }
            session.events.push_back(event(DEBUG_EVENT_TYPE_THREAD_STOPPED, 0, id(slot)));
        }
    }

    /// An interrupt acts once. If it stops nothing, the driver says so only after a while.
    pub fn answer_interrupts(&mut self) {
        let runner = self.runner();
        for (device, session) in &mut self.sessions {
            let Some((since, has_acted)) = &mut session.interrupt else { continue };
            let acts = !std::mem::replace(has_acted, true) && *device == runner;
            let mut kind = DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE;
            for resident in self.machine.slots.iter_mut().flatten() {
                if acts && resident.status == Running {
                    resident.raise(machine::INTERRUPT);
                    (resident.status, kind) = (Stopped, DEBUG_EVENT_TYPE_THREAD_STOPPED);
                }
            }
            if kind == DEBUG_EVENT_TYPE_THREAD_STOPPED || since.elapsed() > self.script.idle_answer
            {
                session.events.push_back(event(kind, 0, ALL));
                session.interrupt = None;
            }
        }
    }

    pub fn awaits_interrupt(&self) -> Option<Duration> {
        let pending = self.sessions.values().filter_map(|session| session.interrupt);
        pending.map(|(since, _)| self.script.idle_answer.saturating_sub(since.elapsed())).min()
    }

    pub fn attach(&mut self, device: u64, pid: u64) -> Reply {
        let is_taken = |other: &u64| *other == device || *other == 0 || device == 0;
        if !self.script.offers_debugging {
            return fail(RESULT_ERROR_UNSUPPORTED_FEATURE);
        } else if !self.programs.contains(&pid) {
            return fail(self.script.too_early);
        } else if self.script.taken.iter().any(is_taken) || self.sessions.keys().any(is_taken) {
            return fail(RESULT_ERROR_NOT_AVAILABLE);
        }
        let session = self.sessions.entry(device).or_default();
        session.events.push_back(event(PROCESS_ENTRY, 0, [0; 4]));
        self.announce_module(DEBUG_EVENT_TYPE_MODULE_LOAD, Some(device));
        words(&[])
    }

    fn detach(&mut self, device: u64) -> Reply {
        let is_runner = device == self.runner();
        let session = self.sessions.remove(&device).unwrap();
        let machine = &mut self.machine;
        let is_held = |it: &mut Resident| it.status != Running || it.thread.word(CONTROL, 1) != 0;
        let is_changed = |(address, bytes): &(u64, Vec<u8>)| {
            machine.module.as_ref().unwrap().code.contains_key(&(*address as u32))
                && machine.memory.at(*address, bytes.len()).is_some_and(|now| now != bytes)
        };
        let left = [
            (!session.unacknowledged.is_empty(), "an event that is not acknowledged"),
            (
                is_runner && machine.slots.iter_mut().flatten().any(is_held),
                "a thread that will not run",
            ),
            (machine.module.iter().flat_map(|it| &it.sections).any(is_changed), "a breakpoint"),
        ];
        self.left_behind.extend(left.into_iter().filter(|it| it.0).map(|it| it.1));
        words(&[])
    }

    pub fn take_event(&mut self, device: u64) -> Option<Reply> {
        let event = self.sessions.get_mut(&device)?.events.pop_front()?;
        let slot = (0..SLOTS).find(|slot| event[2..] == id(*slot));
        let slot = slot.filter(|_| event[0] == u64::from(DEBUG_EVENT_TYPE_THREAD_STOPPED));
        slot.and_then(|slot| self.machine.slots[slot].as_mut())
            .into_iter()
            .for_each(|it| it.status = Stopped);
        Some(words(&event))
    }

    fn stopped(&mut self, device: u64, thread: &[u64]) -> Result<&mut Resident, Reply> {
        if thread != ALL && thread.iter().zip(SIZE).any(|(part, count)| *part >= count) {
            self.machine.broken_rules.push(format!("there is no slot {thread:?}"));
        }
        let slot = (0..SLOTS).find(|slot| id(*slot) == thread && device == self.runner());
        let resident = slot.and_then(|slot| self.machine.slots[slot].as_mut());
        resident.filter(|it| it.status == Stopped).ok_or(fail(RESULT_ERROR_NOT_AVAILABLE))
    }

    fn resume(&mut self, device: u64, thread: &[u64]) -> Reply {
        let mut reply = fail(RESULT_ERROR_NOT_AVAILABLE);
        for slot in (0..SLOTS).filter(|slot| thread == ALL || thread == id(*slot)) {
            let Ok(resident) = self.stopped(device, &id(slot)) else { continue };
            resident.status = Running;
            let causes = resident.thread.word(CONTROL, 1) & !BREAKPOINT_OR_STEP;
            self.machine
                .broken_rules
                .extend((causes != 0).then(|| format!("cr0.1 keeps {causes:#x}")));
            reply = words(&[]);
        }
        // The GPU is reset after a fault.
        if self.has_faulted && reply.0 == 0 {
            self.machine.fail();
        }
        reply
    }

    fn memory(
        &mut self,
        [device, a, b, c, d, space, address, size]: [u64; 8],
    ) -> Result<&mut [u8], Reply> {
        let (thread, size) = ([a, b, c, d], size as usize);
        let shared = match thread {
            ALL => None,
            _ => Some(self.stopped(device, &thread)?.surfaces.shared),
        };
        let machine = &mut self.machine;
        let found = match (space as u32, shared) {
            (DEBUG_MEMORY_SPACE_TYPE_DEFAULT, _) if address >> 32 == FILE >> 32 => {
                let image = machine.module.as_mut().map(|module| &mut module.image);
                image.and_then(|image| image.get_mut((address - FILE) as usize..)?.get_mut(..size))
            }
            (DEBUG_MEMORY_SPACE_TYPE_DEFAULT, _) => machine.memory.at(address, size),
            (DEBUG_MEMORY_SPACE_TYPE_SLM, Some(start)) if address & SHARED_MARK != 0 => {
                let offset = address % SHARED_MARK;
                machine.memory.at(start + offset, size).filter(|_| offset < 0x1000)
            }
            _ => {
                machine.broken_rules.push(format!("space {space} at {address:#x}, for {thread:?}"));
                None
            }
        };
        found.ok_or(fail(RESULT_ERROR_INVALID_ARGUMENT))
    }

    fn registers(&mut self, all: [u64; 8], flag: u32) -> Result<&mut [u8], Reply> {
        let [kind, first, count] = [all[5], all[6], all[7]].map(|word| word as u32);
        let set = self.model.set(kind).filter(|set| set[1] & flag != 0 && first + count <= set[2]);
        let Some([.., size]) = set else {
            self.machine.broken_rules.push(format!("{count} registers of set {kind} from {first}"));
            return Err(fail(RESULT_ERROR_INVALID_ARGUMENT));
        };
        let thread = &mut self.stopped(all[0], &all[1..5])?.thread;
        Ok(thread.bytes(kind, (first * size) as usize, (count * size) as usize))
    }

    pub fn debug(&mut self, name: &str, all: [u64; 8], data: &[u8]) -> Reply {
        let (device, thread) = (all[0], &all[1..5]);
        let Some(session) = self.sessions.get_mut(&device) else {
            self.machine.broken_rules.push(format!("`{name}` with no session"));
            return fail(RESULT_ERROR_UNINITIALIZED);
        };
        let read = |bytes: &mut [u8]| (0, Vec::new(), bytes.to_vec());
        let write = |bytes: &mut [u8]| (bytes.copy_from_slice(data), words(&[])).1;
        let outcome = match name {
            "detach" => Ok(self.detach(device)),
            "acknowledge" => match session.unacknowledged.iter().position(|it| *it == all[1..7]) {
                Some(index) => Ok((session.unacknowledged.remove(index), words(&[])).1),
                None => Err(fail(RESULT_ERROR_UNINITIALIZED)),
            },
            "interrupt" if session.interrupt.is_some() => Err(fail(RESULT_NOT_READY)),
            "interrupt" => {
                assert_eq!(thread, ALL, "the test driver interrupts only all threads");
                let is_full = self
                    .machine
                    .slots
                    .iter()
                    .all(|it| it.as_ref().is_some_and(|it| it.status == Stopped));
                session.interrupt = (!is_full).then(|| (Instant::now(), false));
                Ok(if is_full { fail(RESULT_ERROR_NOT_AVAILABLE) } else { words(&[]) })
            }
            "resume" => Ok(self.resume(device, thread)),
            "read" => self.memory(all).map(read),
            "write" => self.memory(all).map(write),
            "get" => self.registers(all, DEBUG_REGSET_FLAG_READABLE).map(read),
            "set" => self.registers(all, DEBUG_REGSET_FLAG_WRITEABLE).map(write),
            _ => panic!("unknown call {name}"),
        };
        outcome.unwrap_or_else(|failure| failure)
    }
}
