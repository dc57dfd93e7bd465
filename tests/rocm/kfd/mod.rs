//! AMD's compute driver and one GPU, emulated over our interpreter, for AMD's own libraries to use.
//!
//! `tests/programs/amd/kfd-client.c` brings a process's ioctls here. The driver's rules are Linux's. The
//! command processor and the effect of the trap handler are our reading of AMD's sources. Unlike the
//! software GPU's driver, whose layouts it shares, it keeps waves where a debug library looks for them.

mod debugging;
mod ioctl;
mod memory;
mod process;
mod queue;
mod save_area;
mod topology;
mod wave;

use std::collections::hash_map::{Entry, HashMap};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::JoinHandle;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::support::machine::Machine;
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::suite::Suite;
use crate::support::trial::Skip;
use ioctl::{Call, Caller, Message, Reply};
use memory::Memory;
use process::Process;
pub use topology::Model;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quirk {
    None,
    /// The driver never notifies its debugger.
    Deaf,
    /// A debugger is shown a second GPU, of a kind that nobody knows.
    UnknownGpu,
}

/// The device, which runs in a thread of its own until it is dropped.
pub struct Kfd {
    pub machine: Machine,
    end: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Kfd {
    /// Puts a program on a suite's HIP, and its server on that suite's amd-dbgapi, over a new device. That
    /// must outlive the server.
    pub fn under(
        debuggee: &mut Debuggee,
        suite: Suite,
        model: Model,
        quirk: Quirk,
    ) -> Result<Self, Skip> {
        let client =
            Program::new("amd/kfd-client.c").flags(["-shared", "-fPIC"]).build_or_skip()?;
        let (client, kfd) = (client.display().to_string(), Self::start(model, quirk));
        debuggee.server_options.push("--gpu=amd".into());
        suite.adapt(debuggee, &[format!("LD_PRELOAD={client}")])?;
        // The emulated GPU has no copy engines, and the runtime would make queues for them anyway.
        debuggee.server_variables = vec![kfd.machine.variable(), "HSA_ENABLE_SDMA=0".into()];
        debuggee.server_wrapper = [suite.wrapper()?, vec!["--preload".into(), client]].concat();
        Ok(kfd)
    }

    fn start(model: Model, quirk: Quirk) -> Self {
        let machine = model.machine();
        let listener = UnixListener::bind(machine.path().join("socket")).unwrap();
        let (end, ended) = UnixStream::pair().unwrap();
        let driver = Driver { model, quirk, connections: Vec::new(), processes: HashMap::new() };
        let thread = Some(std::thread::spawn(move || driver.serve(&listener, &ended)));
        Self { machine, end, thread }
    }
}

impl Drop for Kfd {
    fn drop(&mut self) {
        let _ = self.end.write(&[0]);
        let has_panicked = self.thread.take().unwrap().join().is_err();
        assert!(!has_panicked || std::thread::panicking(), "the emulated driver has failed");
    }
}

/// One thread of a process.
struct Connection {
    stream: UnixStream,
    caller: Caller,
    /// The call in which the thread is blocked.
    call: Option<Call>,
}

struct Driver {
    model: Model,
    quirk: Quirk,
    connections: Vec<Connection>,
    processes: HashMap<i32, Process>,
}

impl Driver {
    fn serve(mut self, listener: &UnixListener, ended: &UnixStream) {
        let mut is_busy = false;
        loop {
            let streams = self.connections.iter().map(|it| it.stream.as_fd());
            let all = [ended.as_fd(), listener.as_fd()].into_iter().chain(streams);
            let mut all = Vec::from_iter(all.map(|it| PollFd::new(it, PollFlags::POLLIN)));
            // Nothing tells of a doorbell, so the queues are looked at each millisecond.
            let _ = poll(&mut all, u8::from(!is_busy));
            let ready = Vec::from_iter(all.iter().map(|it| it.any() == Some(true)));
            if ready[0] {
                return;
            }
            self.processes.retain(|_, process| process.memory.is_alive());
            let mut readable = ready[2..].iter();
            let mut connections = std::mem::take(&mut self.connections);
            connections.retain_mut(|it| self.answer(it, *readable.next().unwrap()).is_some());
            self.connections = connections;
            if ready[1] {
                self.accept(listener);
            }
            is_busy = self.processes.values_mut().map(Process::work).filter(|it| *it).count() > 0;
        }
    }

    fn accept(&mut self, listener: &UnixListener) -> Option<()> {
        let (stream, _) = listener.accept().ok()?;
        let pid = getsockopt(&stream, PeerCredentials).ok()?.pid();
        let caller = Caller { pid, memory: Memory::open(pid)? };
        self.connections.push(Connection { stream, caller, call: None });
        Some(())
    }

    /// `None` once the thread has gone.
    fn answer(&mut self, connection: &mut Connection, is_readable: bool) -> Option<()> {
        if is_readable {
            let mut message: Message = [0; _];
            connection.stream.read_exact(&mut message).ok()?;
            connection.call = Some(Call::decode(&message));
        }
        let Some(mut call) = connection.call.take() else { return Some(()) };
        match self.perform(&connection.caller, &mut call) {
            Err(ioctl::BLOCKS) => connection.call = Some(call),
            reply => connection.stream.write_all(&call.with_result(reply)).ok()?,
        }
        Some(())
    }

    fn perform(&mut self, caller: &Caller, call: &mut Call) -> Reply {
        let is_debug = call.number() == ioctl::DBG_TRAP;
        let pid = if is_debug { call.u32(0) as i32 } else { caller.pid };
        let process = match self.processes.entry(pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let memory = Memory::open(pid).filter(Memory::is_alive).ok_or(Errno::ESRCH)?;
                new.insert(Process::new(self.model, pid, memory))
            }
        };
        if is_debug {
            debugging::perform(process, caller, call, self.quirk)
        } else {
            process.perform(call)
        }
    }
}
