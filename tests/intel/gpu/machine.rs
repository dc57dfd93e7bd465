//! Runs threads in their slots, and stops them as Intel's documents say that a GPU does.

use std::collections::HashMap;

use super::Model;
use super::launch::Launch;
use super::memory::{self, Memory, Surfaces};
use super::module::Module;
use super::thread::{BASES, CONTROL, Thread};

/// How many there are of slices, subslices, EUs and threads.
pub const SIZE: [u64; 4] = [1, 2, 2, 4];
pub const SLOTS: usize = 16;
const TURN: usize = 40;

const PASS_BREAKPOINT: u32 = 1 << 15;
pub const BREAKPOINT_OR_STEP: u32 = 1 << 31;
pub const INTERRUPT: u32 = 1 << 30;
pub const PAGE_FAULT: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    /// The debugger has yet to read its event.
    Unreported,
    Stopped,
}

pub struct Resident {
    pub thread: Thread,
    pub surfaces: Surfaces,
    pub status: Status,
    /// How many barriers it has signalled.
    barriers: usize,
    executed: usize,
    is_in_chain: bool,
}

impl Resident {
    pub fn raise(&mut self, cause: u32) {
        let causes = self.thread.word(CONTROL, 1);
        self.thread.set_word(CONTROL, 1, causes | cause);
        self.status = Status::Unreported;
    }
}

/// A thread's slot, and the address if it has had a page fault.
pub type Exception = (usize, Option<u64>);

#[derive(Default)]
pub struct Machine {
    pub memory: Memory,
    pub module: Option<Module>,
    pub launch: Option<Launch>,
    pub slots: [Option<Resident>; SLOTS],
    /// How many signals each group's barrier has had, by the group's shared memory.
    signals: HashMap<u64, usize>,
    /// If not zero, each thread has a breakpoint exception after so many instructions.
    pub false_alarm: usize,
    pub broken_rules: Vec<String>,
}

enum Outcome {
    Done,
    Blocked,
    Ended,
    Fault(u64),
}

impl Machine {
    pub fn is_idle(&self) -> bool {
        let has_more = |launch: &Launch| launch.next_group < launch.groups && !launch.has_failed;
        self.slots.iter().all(Option::is_none) && !self.launch.as_ref().is_some_and(has_more)
    }

    pub fn fail(&mut self) {
        self.slots = Default::default();
        self.launch.iter_mut().for_each(|launch| launch.has_failed = true);
    }

    /// Gives each thread a turn. Returns whether any has moved, and which have stopped.
    pub fn run(&mut self, model: &Model) -> (bool, Vec<Exception>) {
        self.dispatch(model);
        let (mut has_moved, mut exceptions) = (false, Vec::new());
        for slot in 0..SLOTS {
            for turn in 0.. {
                let runs =
                    |it: &Resident| it.status == Status::Running && (turn < TURN || it.is_in_chain);
                let Some(mut resident) = self.slots[slot].take_if(|it| runs(it)) else { break };
                let outcome = self.step(&mut resident);
                has_moved |= !matches!(outcome, Outcome::Blocked);
                let fault =
                    if let Outcome::Fault(address) = outcome { Some(address) } else { None };
                exceptions.extend((resident.status != Status::Running).then_some((slot, fault)));
                if resident.status != Status::Running && resident.is_in_chain {
                    self.broken_rules.push("a thread was stopped inside a chain".into());
                }
                self.slots[slot] = (!matches!(outcome, Outcome::Ended)).then_some(resident);
                if matches!(outcome, Outcome::Blocked) {
                    break;
                }
            }
        }
        (has_moved, exceptions)
    }

    fn dispatch(&mut self, model: &Model) {
        let Some(launch) = self.launch.as_mut().filter(|launch| !launch.has_failed) else { return };
        let mut free: Vec<_> =
            (0..SLOTS).rev().filter(|slot| self.slots[*slot].is_none()).collect();
        while launch.next_group < launch.groups && free.len() >= launch.places.len() {
            let shared = Launch::shared_memory(&mut self.memory);
            for index in 0..launch.places.len() {
                let slot = free.pop().unwrap();
                let (thread, surfaces) = launch.start(index, slot, shared, model, &mut self.memory);
                let status = Status::Running;
                self.slots[slot] = Some(Resident {
                    thread,
                    surfaces,
                    status,
                    barriers: 0,
                    executed: 0,
                    is_in_chain: false,
                });
            }
            launch.next_group += 1;
        }
    }

    fn step(&mut self, resident: &mut Resident) -> Outcome {
        let thread = &mut resident.thread;
        let (ip, modes, causes) = (thread.ip(), thread.word(CONTROL, 0), thread.word(CONTROL, 1));
        let it = &self.module.as_ref().unwrap().code[&ip];
        let address = u64::from(thread.word(BASES, 9)) << 32 | u64::from(ip);
        let head = wavestub::bytes::little_endian(self.memory.at(address, 4).unwrap());
        let traps = head >> (if it.length == 8 { 7 } else { 30 }) & 1 == 1;
        let is_stepping = causes & BREAKPOINT_OR_STEP != 0;
        resident.executed += 1;
        let is_spooked = resident.executed == self.false_alarm && !is_stepping;
        if traps && modes & PASS_BREAKPOINT == 0 || is_spooked && !traps {
            resident.raise(BREAKPOINT_OR_STEP);
            return Outcome::Done;
        }
        let signals = self.signals.entry(resident.surfaces.shared).or_default();
        let threads = self.launch.as_ref().unwrap().places.len();
        thread.is_notified = *signals >= resident.barriers * threads;
        let mut has_jumped = false;
        match it.mnemonic.as_str() {
            "sync.bar" if !thread.is_notified => return Outcome::Blocked,
            name if name.starts_with("sync") || name == "nop" || it.remark.contains("fence") => {}
            _ if it.remark.contains("end of thread") => return Outcome::Ended,
            _ if it.remark.contains("signal barrier") => {
                *signals += 1;
                resident.barriers += 1;
            }
            name if name.starts_with("send") => {
                if let Err(at) = memory::transfer(it, thread, &mut self.memory, &resident.surfaces)
                {
                    resident.raise(PAGE_FAULT);
                    return Outcome::Fault(at);
                }
            }
            _ if thread.branch(it) => has_jumped = true,
            _ => thread.compute(it),
        }
        if !has_jumped {
            thread.go_to(ip + it.length as u32);
        }
        let modes = thread.word(CONTROL, 0);
        thread.set_word(CONTROL, 0, modes & !PASS_BREAKPOINT);
        resident.is_in_chain = it.options.contains("Atomic");
        if is_stepping {
            resident.raise(BREAKPOINT_OR_STEP);
        }
        Outcome::Done
    }
}
