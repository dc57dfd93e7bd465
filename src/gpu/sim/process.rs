//! One process that uses the software GPU: its threads' calls, and when each gets its answer.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::check::HostStacks;
use super::choice::{self, Hip};
use super::hip::{Answer, Runtime, Thread};
use super::kfd::{self, Driver};
use super::machine::Machine;
use super::memory::{ProgramMemory, Transfer};
use super::scheduler::HostWait;
use super::socket::{Connection, Received};
use super::streams::Callback;
use super::ticket::Ticket;
use super::wire::{self, Action, Request};
use crate::gpu::{Checks, Wakeups};
use crate::host::procfs;

/// How long a stop, or the end of a wait, is put off so that a kernel's text appears before it.
/// The thread that would print it may be busy elsewhere, or held by the debugger.
const PRINT_GRACE: Duration = Duration::from_millis(200);
/// How long after a failed launch a program has to make a HIP call, in which it then aborts.
const ABORT_GRACE: Duration = Duration::from_secs(2);
/// How often a process is checked for having ended. Its connections may all be closed before that,
/// or live on in a child.
const END_CHECK: Duration = Duration::from_millis(250);
/// The room for a request, which is more than any needs.
const REQUEST_SIZE: usize = 512;

pub struct Process {
    /// Readable when any connection is.
    epoll: Epoll,
    state: RefCell<State>,
}

struct State {
    pid: Pid,
    machine: Machine,
    runtime: Runtime,
    driver: Driver,
    /// Settled by the first call of HIP, or by a promise to the debugger.
    hip: Option<Hip>,
    /// Which of AMD's HIPs the process will get is only known once it has loaded its libraries.
    expects_real_hip: bool,
    clients: BTreeMap<u64, Client>,
    clients_seen: u64,
    /// What the runtime has to remember of threads, by their serial numbers.
    threads: HashMap<u64, Thread>,
    /// When to check whether the program has ended. `None` unless it has said hello and lives.
    end_check: Option<Instant>,
    is_busy: bool,
    /// When the wait for text to be printed runs out.
    print_deadline: Option<Instant>,
    abort: AbortState,
    stacks: HostStacks,
    /// The program has begun to take its code back, as it does at its exit and not when it is killed.
    is_exiting: bool,
}

/// How far the process is on its way to aborting after a failed launch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AbortState {
    None,
    Due(Instant),
    Ordered,
}

/// One connection of the program's.
struct Client {
    connection: Connection,
    /// The thread that has made the last call.
    thread: Option<Pid>,
    call: Option<Call>,
    task: Option<Task>,
}

enum Call {
    Hip(Answer),
    Driver(kfd::Answer),
    AwaitCallbacks,
}

/// What a thread has been sent to do in the middle of a call.
enum Task {
    /// A copy that watchpoints must be shown before the call returns.
    Copy(Transfer),
    Print,
    Callback(Ticket),
}

impl Process {
    pub fn new(pid: Pid, checks: Checks, holds_faults: bool) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let state = State {
            pid,
            machine: Machine::new(checks, holds_faults)?,
            runtime: Runtime::default(),
            driver: Driver::new(pid),
            hip: None,
            expects_real_hip: false,
            clients: BTreeMap::new(),
            clients_seen: 0,
            threads: HashMap::new(),
            end_check: None,
            is_busy: false,
            print_deadline: None,
            abort: AbortState::None,
            stacks: HostStacks::default(),
            is_exiting: false,
        };
        Ok(Self { epoll, state: RefCell::new(state) })
    }

    pub fn machine(&self) -> RefMut<'_, Machine> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.machine)
    }

    /// Makes sure that [`Process::serve`] is called again soon.
    pub fn wake(&self) {
        self.state.borrow_mut().is_busy = true;
    }

    pub fn is_debugged(&self) -> bool {
        self.state.borrow().machine.debugged.is_some()
    }

    pub fn is_connected(&self) -> bool {
        let state = self.state.borrow();
        state.end_check.is_some() || !state.clients.is_empty()
    }

    /// Whether the stand-in will load the program's code, given the files that it has now. If so, that holds
    /// from now on.
    pub fn commit_to_stand_in(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        if state.hip.is_none() && !state.expects_real_hip {
            state.hip = Some(choice::hip(state.pid, None)).filter(|hip| *hip == Hip::StandIn);
            state.expects_real_hip = state.hip.is_none();
        }
        state.hip == Some(Hip::StandIn)
    }

    /// Whether a stop should wait a little, for text that came before it to appear.
    pub fn is_printing(&self) -> bool {
        self.state.borrow().is_printing()
    }

    /// Forgets the program that the process ran.
    pub fn reset(&self) {
        let mut state = self.state.borrow_mut();
        state.clients.clear();
        state.machine.debugged = None;
        let leaks = if state.is_exiting { state.machine.take_leaks() } else { Vec::new() };
        state.start_afresh();
        state.machine.violations.extend(leaks);
    }

    pub fn adopt(&self, connection: Connection) {
        let mut state = self.state.borrow_mut();
        state.clients_seen += 1;
        let id = state.clients_seen;
        match self.epoll.add(&connection, EpollEvent::new(EpollFlags::EPOLLIN, id)) {
            Ok(()) => {
                let client = Client { connection, thread: None, call: None, task: None };
                state.clients.insert(id, client);
            }
            Err(error) => log::error!("cannot serve a thread of process {}: {error}", state.pid),
        }
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        let (state, now) = (self.state.borrow(), Instant::now());
        if state.is_busy {
            wakeups.no_later_than(Duration::ZERO);
        }
        if state.machine.is_in_past() {
            return;
        }
        wakeups.readable.push(self.epoll.0.as_fd());
        if let Some(deadline) = state.print_deadline.filter(|&deadline| deadline > now) {
            wakeups.no_later_than(deadline - now);
        }
        for deadline in state.clients.values().filter_map(Client::deadline) {
            wakeups.no_later_than(deadline.saturating_duration_since(now));
        }
        if let Some(interval) = state.driver.polling_interval()
            && !state.machine.scheduler.is_suspended()
        {
            wakeups.no_later_than(interval);
        }
        if let Some(check) = state.end_check {
            wakeups.no_later_than(check.saturating_duration_since(now));
        }
        if let AbortState::Due(deadline) = state.abort {
            wakeups.no_later_than(deadline.saturating_duration_since(now));
        }
    }

    /// Takes the calls that have come, runs one slice, and answers what can be answered.
    pub fn serve(&self) {
        let mut state = self.state.borrow_mut();
        if state.machine.is_in_past() {
            state.is_busy = state.machine.advance();
            return;
        }
        let mut events = [EpollEvent::empty(); 32];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for id in events[..count].iter().map(EpollEvent::data) {
            if !state.receive(id) {
                state.close(id, &self.epoll);
            }
        }
        if state.end_check.is_some_and(|check| check <= Instant::now()) {
            state.check_for_end(&self.epoll);
        }
        if state.machine.scheduler.standstill.is_suspected() {
            state.machine.scheduler.standstill.host = state.host_wait();
        }
        state.is_busy = state.end_check.is_some() && state.machine.advance();
        if !state.machine.violations.is_empty() {
            // A report must be out before the program hears what has come of it.
            state.is_busy = true;
            return;
        }
        let State { driver, machine, is_busy, end_check, .. } = &mut *state;
        *is_busy |= end_check.is_some() && driver.advance(machine);
        state.watch_for_failure();
        state.answer_all();
    }
}

impl State {
    /// Returns false if the connection should be closed.
    fn receive(&mut self, id: u64) -> bool {
        let Some(client) = self.clients.get_mut(&id) else { return true };
        let mut packet = [0; REQUEST_SIZE];
        let (size, file) = match client.connection.receive(&mut packet) {
            Received::Packet { size, file } => (size, file),
            Received::Nothing => return true,
            Received::Closed => return false,
        };
        let Some(request) = Request::decode(&packet[..size]) else { return false };
        match (request.name, file) {
            (wire::HELLO, Some(memory)) if request.words[1] == 0 => {
                self.greet(id, request.words[0], memory)
            }
            (wire::HELLO | wire::ARENA_FILE, _) => {
                let arena = self.end_check.map(|_| self.machine.memory.arena_file());
                client.connection.send(&wire::encode_reply(&[Action::Return(0)]), arena);
            }
            _ if self.end_check.is_none() => return false,
            (wire::CONTINUE, _) => match client.task.take() {
                Some(Task::Copy(copy)) => {
                    let Some(Call::Hip(answer)) = &mut client.call else { return false };
                    let ticket = self.machine.streams.issue();
                    self.machine.copy_engine.push(ticket, copy);
                    answer.wait_for(ticket);
                }
                Some(Task::Print) => self.print_deadline = None,
                Some(Task::Callback(ticket)) => self.machine.streams.finish(ticket),

                None => return false,
            },
            (wire::CHOOSE_HIP, _) => {
                let [opened, room, ..] = request.words;
                let opened = self.machine.memory.program.path(opened);
                let hip = self.hip.get_or_insert_with(|| choice::hip(self.pid, opened.as_deref()));
                log::debug!("process {} runs on {hip:?}", self.pid);
                client.connection.send(&wire::encode_reply(&hip.actions(room)), None);
            }
            (wire::AWAIT_CALLBACKS, _) => client.call = Some(Call::AwaitCallbacks),
            _ => {
                let [id, serial] = request.caller;
                client.thread = (id != 0).then(|| Pid::from_raw(id as i32));
                self.is_exiting |= request.name == "__hipUnregisterFatBinary";
                let Machine { scheduler, memory, .. } = &mut self.machine;
                scheduler.shadows.caller = (scheduler.checker.checks.any()
                    && may_be_reported(&request))
                .then(|| self.stacks.take(self.pid, request.place, &memory.program));
                if let Some(answer) = self.driver.call(&request, &mut self.machine) {
                    client.call = Some(Call::Driver(answer));
                    return true;
                }
                let mut thread = self.threads.remove(&serial).unwrap_or_default();
                thread.id = client.thread;
                let answer = self.runtime.call(&request, &mut thread, &mut self.machine);
                if thread.has_state() {
                    self.threads.insert(serial, thread);
                }
                client.call = Some(Call::Hip(answer));
            }
        }
        true
    }

    fn host_wait(&self) -> HostWait {
        let calls = || self.clients.values().filter(|it| it.task.is_none()).flat_map(|it| &it.call);
        let waits = |call: &&Call| match call {
            Call::Hip(answer) => !answer.is_due(&self.machine),
            Call::Driver(answer) => answer.is_wait(),
            Call::AwaitCallbacks => false,
        };
        let (waiting, Machine { callbacks, copy_engine, memory, .. }) =
            (calls().filter(waits).count(), &self.machine);
        if waiting == 0 || !callbacks.is_empty() || !copy_engine.is_idle() {
            return HostWait::None;
        }
        let helpers = calls().filter(|call| matches!(call, Call::AwaitCallbacks)).count();
        let idle = waiting + helpers + usize::from(memory.has_atomics_thread());
        if procfs::threads(self.pid).len() > idle { HostWait::Some } else { HostWait::All }
    }

    fn greet(&mut self, id: u64, hip_version: u64, memory: OwnedFd) {
        if self.runtime.is_started() {
            // The process has called `exec`.
            self.clients.retain(|&other, _| other >= id);
            self.start_afresh();
        }
        self.end_check = Some(Instant::now() + END_CHECK);
        self.runtime.start(self.pid, hip_version);
        self.machine.memory.program = ProgramMemory::new(memory.into());
        let reply = wire::encode_reply(&[Action::Return(0)]);
        self.clients[&id].connection.send(&reply, Some(self.machine.memory.arena_file()));
    }

    fn start_afresh(&mut self) {
        let was_debugged = self.machine.debugged.is_some();
        match Machine::new(self.machine.scheduler.checker.checks, self.machine.holds_faults) {
            Ok(machine) => self.machine = Machine { tally: self.machine.tally, ..machine },
            Err(error) => self.machine.scheduler.fail(format!("cannot reset the GPU: {error}")),
        }
        if was_debugged {
            self.machine.attach();
        }
        (self.runtime, self.driver, self.hip) = (Runtime::default(), Driver::new(self.pid), None);
        self.expects_real_hip = false;
        (self.stacks, self.is_exiting) = (HostStacks::default(), false);
        self.threads.clear();
        self.end_check = None;
        self.print_deadline = None;
        self.abort = AbortState::None;
    }

    fn close(&mut self, id: u64, epoll: &Epoll) {
        let Some(client) = self.clients.remove(&id) else { return };
        // Closing is not enough while a child that the server has forked holds a copy.
        let _ = epoll.delete(&client.connection);
        if let Some(Task::Callback(ticket)) = client.task {
            self.machine.streams.finish(ticket);
        }
        self.end_check = self.end_check.map(|_| Instant::now());
    }

    /// Lets go of a program that has ended, or has called `exec`.
    fn check_for_end(&mut self, epoll: &Epoll) {
        self.end_check =
            (!self.machine.memory.program.is_gone()).then(|| Instant::now() + END_CHECK);
        if self.end_check.is_none() {
            self.abort = AbortState::Ordered;
            let leaks = self.machine.take_leaks();
            self.machine.violations.extend(leaks);
            // A connection that has made no call may be the next program's.
            let used = self.clients.iter().filter(|(_, client)| client.thread.is_some());
            for id in Vec::from_iter(used.map(|(id, _)| *id)) {
                self.close(id, epoll);
            }
        }
    }

    /// ROCm aborts the process from a thread of its own. We have none there, so a program that
    /// makes no further call is sent the signal.
    fn watch_for_failure(&mut self) {
        let Some(failure) = self.machine.scheduler.failure().map(str::to_owned) else { return };
        match self.abort {
            AbortState::None => {
                self.machine.complain(&failure);
                self.abort = AbortState::Due(Instant::now() + ABORT_GRACE);
            }
            AbortState::Due(deadline) if deadline <= Instant::now() => {
                log::error!("aborting process {}: {failure}", self.pid);
                let _ = kill(self.pid, Signal::SIGABRT);
                self.abort = AbortState::Ordered;
            }
            _ => {}
        }
    }

    fn is_printing(&self) -> bool {
        self.print_deadline.is_some_and(|deadline| deadline > Instant::now())
    }

    fn answer_all(&mut self) {
        if !self.machine.unprinted.is_empty() {
            self.print_deadline.get_or_insert_with(|| Instant::now() + PRINT_GRACE);
        }
        let has_printer =
            self.clients.values().any(|client| matches!(client.task, Some(Task::Print)));
        let mut must_wait = has_printer && self.is_printing();
        for client in self.clients.values_mut() {
            if must_wait || client.call.is_none() || client.task.is_some() {
                continue;
            }
            let actions = if let Some((output, text)) = self.machine.unprinted.pop() {
                client.task = Some(Task::Print);
                must_wait = true;
                self.is_busy = true;
                vec![Action::Print { output, text }]
            } else if self.abort != AbortState::None {
                client.call = None;
                self.abort = AbortState::Ordered;
                vec![Action::Abort]
            } else {
                let Some(actions) = client.proceed(&mut self.driver, &mut self.machine) else {
                    continue;
                };
                actions
            };
            client.connection.send(&wire::encode_reply(&actions), None);
        }
    }
}

impl Client {
    /// When the thread's call ends at the latest.
    fn deadline(&self) -> Option<Instant> {
        match (&self.call, &self.task) {
            (Some(Call::Driver(answer)), None) => answer.deadline(),
            _ => None,
        }
    }

    /// What the thread's call should do next, if it need wait no longer.
    fn proceed(&mut self, driver: &mut Driver, machine: &mut Machine) -> Option<Vec<Action>> {
        if let Some(Call::Driver(answer)) = &mut self.call {
            return driver.finish(answer, machine).inspect(|_| self.call = None);
        }
        if let Some(Call::AwaitCallbacks) = self.call {
            let (ticket, Callback { function, arguments }) = machine.callbacks.pop_front()?;
            self.task = Some(Task::Callback(ticket));
            return Some(vec![Action::Call { function, arguments }]);
        }
        let Some(Call::Hip(answer)) = &mut self.call else { return None };
        if !answer.is_due(machine) || self.thread.is_some_and(|id| machine.copy_engine.holds(id)) {
            return None;
        }
        if let Some(copy) = &answer.copy {
            machine.scheduler.prepare_transfer(&mut machine.memory);
            copy.preserve_target(&mut machine.memory);
            answer.issued.take().inspect(|issued| machine.check_transfer(copy, issued));
        }
        if machine.copy_engine.is_watched()
            && let Some((actions, copy)) = answer.split_at_copy()
        {
            self.task = Some(Task::Copy(copy));
            return Some(actions);
        }
        let actions = std::mem::take(&mut answer.actions);
        self.call = None;
        Some(actions)
    }
}

/// Whether a report may need the call's stack, which takes some time to read.
fn may_be_reported(request: &Request<'_>) -> bool {
    const WORDS: [&str; 8] =
        ["Launch", "alloc", "Alloc", "Free", "Memcpy", "Memset", "HostRegister", "WriteValue"];
    let [_, _, purpose, ..] = request.words;
    WORDS.iter().any(|word| request.name.contains(word))
        || (request.name == wire::kfd::IOCTL && purpose != 0)
}
