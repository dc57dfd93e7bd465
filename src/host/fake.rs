//! A [`Host`] for unit tests, whose programs are scripts and whose threads are deterministic.
//!
//! Every instruction is one byte, and does nothing unless the script gives it an [`Op`]. A resumed
//! thread runs at once, as far as its next event or an [`Op::Wait`].

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::rc::Rc;

use super::files::Root;
use super::{
    Effect, Error, Event, HardwarePoint, Host, Launch, Memory, Pid, Result, ResumeMode, Signal,
    ThreadDetails, ThreadId, arch, unreachable_memory,
};
use crate::tdesc::Feature;

/// The first process that is launched.
pub const PID: Pid = Pid::from_raw(100);
/// What all memory holds at first.
pub const NOP: u8 = 0x90;
/// Memory starts at address zero, and so does the first thread.
const MEMORY_SIZE: usize = 0x4000;

/// What the instruction at an address does.
#[derive(Clone, Debug)]
pub enum Op {
    /// Keeps the thread running here until [`Fake::wake`].
    Wait,
    Jump(u64),
    /// Adds one to the byte at this address.
    Increment(u64),
    /// Raises an event. A new thread or child starts at the next instruction, as its parent goes on.
    Raise(Event),
}

/// A request that changed a thread or a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Resume(ThreadId, ResumeMode, Option<Signal>),
    Pause(ThreadId),
    /// A write at this address, with its first byte.
    Write(Pid, u64, u8),
    Detach(Pid, Vec<(ThreadId, Signal)>),
    Kill(Pid),
}

#[derive(Clone, Debug, Default)]
struct Thread {
    pc: u64,
    registers: BTreeMap<usize, Vec<u8>>,
    /// How the thread was resumed, while it is at an [`Op::Wait`].
    waiting: Option<ResumeMode>,
}

#[derive(Default)]
struct Machine {
    script: BTreeMap<u64, Op>,
    memories: BTreeMap<Pid, Vec<u8>>,

    threads: BTreeMap<ThreadId, Thread>,
    events: VecDeque<(ThreadId, Event)>,
    calls: Vec<Call>,
    /// The address of each instruction that has been executed, and by which thread.
    executed: Vec<(ThreadId, u64)>,
}

impl Machine {
    fn thread(&mut self, id: ThreadId) -> Result<&mut Thread> {
        self.threads.get_mut(&id).ok_or_else(|| Error::request(format!("thread {id} has ended")))
    }

    fn run(&mut self, id: ThreadId, mode: ResumeMode) {
        while let Some(thread) = self.threads.get_mut(&id) {
            let pc = thread.pc;
            let op = self.script.get(&pc).cloned();
            if self.memories[&id.pid][pc as usize] == arch::TRAP[0] {
                return self.raise(id, Event::Trap);
            }
            match op {
                Some(Op::Wait) => return thread.waiting = Some(mode),
                Some(Op::Jump(target)) => thread.pc = target,
                _ => thread.pc += 1,
            }
            self.executed.push((id, pc));
            match op {
                Some(Op::Raise(event)) => return self.raise(id, event),
                Some(Op::Increment(at)) => {
                    self.memories.get_mut(&id.pid).unwrap()[at as usize] += 1
                }
                _ => {}
            }
            if mode == ResumeMode::Step {
                return self.raise(id, Event::Stepped);
            }
        }
    }

    fn raise(&mut self, id: ThreadId, event: Event) {
        let copy = || Thread { waiting: None, ..self.threads[&id].clone() };
        match event {
            Event::Cloned(new) => drop(self.threads.insert(new, copy())),
            Event::Forked { child, .. } => {
                self.threads.insert(ThreadId::leader(child), copy());
                self.memories.insert(child, self.memories[&id.pid].clone());
            }
            Event::Exec => drop(self.memories.insert(id.pid, vec![NOP; MEMORY_SIZE])),
            Event::ThreadExited { .. } => drop(self.threads.remove(&id)),
            Event::Exited(_) => self.forget(id.pid),
            _ => {}
        }
        self.events.push_back((id, event));
    }

    fn forget(&mut self, pid: Pid) {
        self.threads.retain(|id, _| id.pid != pid);
        self.events.retain(|(id, _)| id.pid != pid);
    }
}

/// A handle to one made-up machine. A test keeps one clone, and gives another to the debugger.
#[derive(Clone)]
pub struct Fake {
    machine: Rc<RefCell<Machine>>,
    features: Rc<[Feature]>,
    always_readable: Rc<File>,
}

impl Fake {
    /// Every process runs this script.
    pub fn new(script: &[(u64, Op)]) -> Self {
        let machine = Machine { script: script.iter().cloned().collect(), ..Machine::default() };
        Self {
            machine: Rc::new(machine.into()),
            features: arch::all_features().into(),
            always_readable: Rc::new(tempfile::tempfile().unwrap()),
        }
    }

    /// Lets a thread that is running at an [`Op::Wait`] go on.
    pub fn wake(&self, id: ThreadId) {
        let mut machine = self.machine.borrow_mut();
        let thread = machine.thread(id).unwrap();
        let mode = thread.waiting.take().expect("the thread waits");
        thread.pc += 1;
        machine.run(id, mode);
    }

    /// Raises an event from outside the script. The thread is stopped afterwards.
    pub fn raise(&self, id: ThreadId, event: Event) {
        let mut machine = self.machine.borrow_mut();
        machine.thread(id).unwrap().waiting = None;
        machine.raise(id, event);
    }

    pub fn is_running(&self, id: ThreadId) -> bool {
        self.machine.borrow().threads.get(&id).is_some_and(|thread| thread.waiting.is_some())
    }

    /// How often a thread has executed the instruction at an address.
    pub fn executions(&self, id: ThreadId, address: u64) -> usize {
        self.machine.borrow().executed.iter().filter(|it| **it == (id, address)).count()
    }

    /// A byte of a process's memory, even after a detach.
    pub fn byte(&self, pid: Pid, address: u64) -> u8 {
        self.machine.borrow().memories[&pid][address as usize]
    }

    /// The requests since the last call of this, oldest first.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.machine.borrow_mut().calls)
    }

    fn record(&self, call: Call) -> std::cell::RefMut<'_, Machine> {
        let mut machine = self.machine.borrow_mut();
        machine.calls.push(call);
        machine
    }
}

fn unsupported<T>() -> Result<T> {
    Err(Error::request("the fake host cannot do that"))
}

impl Memory for Fake {
    fn read(&self, pid: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let machine = self.machine.borrow();
        let rest = machine.memories[&pid].get(address as usize..).filter(|rest| !rest.is_empty());
        let rest = rest.ok_or_else(|| unreachable_memory(address))?;
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

impl Host for Fake {
    fn features(&self) -> &[Feature] {
        &self.features
    }

    fn launch(&mut self, _: &Launch) -> Result<Pid> {
        let mut machine = self.machine.borrow_mut();
        let pid = Pid::from_raw(PID.as_raw() * (1 + machine.memories.len() as i32));
        machine.memories.insert(pid, vec![NOP; MEMORY_SIZE]);
        machine.threads.insert(ThreadId::leader(pid), Thread::default());
        Ok(pid)
    }

    fn environment(&self, _: Pid) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    fn set_environment(&mut self, _: Pid, _: &[(OsString, OsString)]) -> Result<()> {
        unsupported()
    }

    /// The process must have been launched through another handle.
    fn seize(&mut self, pid: Pid) -> Result<Vec<Pid>> {
        Ok(self.attach(pid)?.into_iter().map(|(id, _)| id.tid).collect())
    }

    fn attach(&mut self, pid: Pid) -> Result<Vec<(ThreadId, Event)>> {
        let machine = self.machine.borrow();
        Ok(machine
            .threads
            .keys()
            .filter(|id| id.pid == pid)
            .map(|id| (*id, Event::Paused))
            .collect())
    }

    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.record(Call::Detach(pid, signals.into())).forget(pid);
        Ok(())
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.record(Call::Kill(pid)).forget(pid);
        Ok(())
    }

    fn resume(&mut self, id: ThreadId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        let mut machine = self.record(Call::Resume(id, mode, signal));
        let has_event = machine.events.iter().any(|(other, _)| *other == id);
        assert!(!has_event && machine.thread(id)?.waiting.is_none(), "{id} is resumed twice");
        machine.run(id, mode);
        Ok(())
    }

    fn run_in_range(&mut self, _: ThreadId, _: u64, _: &[u8]) -> bool {
        false
    }

    fn emulate_instruction(&mut self, _: ThreadId, _: &[u8]) -> bool {
        false
    }

    fn park(&mut self, _: ThreadId) -> bool {
        false
    }

    fn send(&mut self, _: ThreadId, _: Signal) {}

    fn pause(&mut self, id: ThreadId) {
        let mut machine = self.record(Call::Pause(id));
        if machine.thread(id).is_ok_and(|thread| thread.waiting.take().is_some()) {
            machine.raise(id, Event::Paused);
        }
    }

    fn notifier(&self) -> BorrowedFd<'_> {
        self.always_readable.as_fd()
    }

    fn next_event(&mut self, wait: bool) -> Option<(ThreadId, Event)> {
        let event = self.machine.borrow_mut().events.pop_front();
        assert!(event.is_some() || !wait, "the debugger waits for an event that will never come");
        event
    }

    fn event_of(&mut self, id: ThreadId) -> Option<(ThreadId, Event)> {
        let events = &mut self.machine.borrow_mut().events;
        events.remove(events.iter().position(|(other, _)| *other == id)?)
    }

    fn pc(&mut self, id: ThreadId) -> Result<u64> {
        Ok(self.machine.borrow_mut().thread(id)?.pc)
    }

    fn set_pc(&mut self, id: ThreadId, pc: u64) -> Result<()> {
        self.machine.borrow_mut().thread(id)?.pc = pc;
        Ok(())
    }

    fn thread_pointer(&mut self, _: ThreadId) -> Result<u64> {
        unsupported()
    }

    fn read_register(&mut self, id: ThreadId, number: usize, value: &mut [u8]) -> Result<()> {
        if Some(number) == arch::pc_number(self) {
            value.copy_from_slice(&self.pc(id)?.to_le_bytes());
            return Ok(());
        }
        match self.machine.borrow_mut().thread(id)?.registers.get(&number) {
            Some(stored) => value.copy_from_slice(stored),
            None => value.fill(0),
        }
        Ok(())
    }

    fn write_register(&mut self, id: ThreadId, number: usize, value: &[u8]) -> Result<()> {
        if Some(number) == arch::pc_number(self) {
            return self.set_pc(id, crate::bytes::little_endian(value));
        }
        self.machine.borrow_mut().thread(id)?.registers.insert(number, value.into());
        Ok(())
    }

    fn write(&mut self, pid: Pid, address: u64, data: &[u8]) -> Result<()> {
        let mut machine = self.record(Call::Write(pid, address, data[0]));
        let memory = machine.memories.get_mut(&pid).unwrap();
        memory[address as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    fn can_access(&self, _: Pid, address: u64) -> bool {
        address < MEMORY_SIZE as u64
    }

    /// Refuses what the processor would. The points never fire.
    fn set_hardware_points(&mut self, _: Pid, points: &[HardwarePoint]) -> Result<()> {
        arch::DebugRegisters::new(points).map(drop)
    }

    fn effect_of(&mut self, id: ThreadId, _: &[u8]) -> Effect {
        let machine = self.machine.borrow();
        match machine.script.get(&machine.threads[&id].pc) {
            Some(&Op::Increment(at)) => Effect::Writes(std::iter::once(at..at + 1).collect()),
            _ => Effect::Writes(Vec::new()),
        }
    }

    fn signal_info(&mut self, _: ThreadId) -> Result<Vec<u8>> {
        unsupported()
    }

    fn set_signal_info(&mut self, _: ThreadId, _: &[u8]) -> Result<()> {
        unsupported()
    }

    fn auxiliary_vector(&self, _: Pid) -> Result<Vec<u8>> {
        unsupported()
    }

    fn executable(&self, _: Pid) -> Result<PathBuf> {
        Ok("/fake/program".into())
    }

    fn describe(&mut self, _: ThreadId) -> ThreadDetails {
        ThreadDetails::default()
    }

    fn mappings(&self, _: Pid) -> Vec<super::maps::Mapping> {
        Vec::new()
    }

    fn root(&self, _: Pid) -> Root {
        Root::default()
    }
}
