//! The HIP runtime API.
//!
//! A call arrives as the words that the x86-64 calling convention makes of its arguments. The
//! upper half of a 32-bit argument is garbage, a `dim3` takes two words, and a larger structure
//! starts at the first stack word. Each subject has a table of the calls that it answers.

mod api;
mod copy;
mod device;
mod graph;
mod launch;
mod memory;
mod module;
mod node;
mod pool;
mod properties;
mod status;
mod stream;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use nix::unistd::Pid;

use super::check::{Issued, Shadows};
use super::machine::Machine;
use super::memory::{Kind, Transfer};
use super::streams::{StreamId, Work};
use super::ticket::Ticket;
use super::wire::{Action, Request, Words};
use crate::gpu::Checks;
pub use api::HIP;
use status::Status;

type Result<T = ()> = std::result::Result<T, Status>;

/// What the runtime remembers for a process.
#[derive(Default)]
pub struct Runtime {
    /// The process, and the major version of HIP that its program was built for.
    program: Option<(Pid, u64)>,
    handles_made: u64,
    settings: device::Settings,
    modules: module::Modules,
    streams: stream::Handles,
    graphs: graph::Graphs,
    pools: pool::Pools,
    strings: HashMap<&'static str, u64>,
    /// The complaints that have been made, each only once.
    said: BTreeSet<String>,
}

/// What the runtime remembers for a thread.
#[derive(Default)]
pub struct Thread {
    pub id: Option<Pid>,
    last_error: Option<Status>,
    own_stream: Option<StreamId>,
    /// The launch configurations from `<<<...>>>`. They nest when a kernel's argument launches
    /// another.
    configurations: Vec<Words>,
}

impl Thread {
    /// Whether there is anything to remember.
    pub fn has_state(&self) -> bool {
        self.last_error.is_some() || self.own_stream.is_some() || !self.configurations.is_empty()
    }
}

/// What a call does in the program, and what must happen first.
#[derive(Default)]
pub struct Answer {
    pub actions: Vec<Action>,
    after: Vec<Ticket>,
    awaits_debugger: bool,
    /// What the [`Action::Copy`] among the actions touches.
    pub copy: Option<Transfer>,
    /// That copy's place among the streams' work, until the checks have seen it.
    pub issued: Option<Arc<Issued>>,
}

impl Answer {
    pub fn is_due(&self, machine: &Machine) -> bool {
        self.after.iter().all(|&ticket| machine.streams.is_finished(ticket))
            && !self.is_held(machine)
    }

    /// If the call makes a copy, takes the actions that come before the call's return, and what the
    /// copy touches.
    pub fn split_at_copy(&mut self) -> Option<(Vec<Action>, Transfer)> {
        let copy = self.copy.take()?;
        let last = self.actions.split_off(self.actions.len() - 1);
        Some((std::mem::replace(&mut self.actions, last), copy))
    }

    pub fn wait_for(&mut self, ticket: Ticket) {
        self.after.push(ticket);
    }

    /// Whether the debugger has yet to acknowledge what the call has loaded or unloaded.
    fn is_held(&self, machine: &Machine) -> bool {
        self.awaits_debugger && machine.awaits_debugger()
    }
}

/// A call in the making.
struct Call<'a> {
    name: &'a str,
    /// The call is a `_spt` variant, for which the default stream is the thread's own.
    is_per_thread: bool,
    runtime: &'a mut Runtime,
    thread: &'a mut Thread,
    machine: &'a mut Machine,
    answer: Answer,
    /// While a graph's node is being made, its work comes here and not into a stream.
    node_work: Option<Vec<Work>>,
}

impl Runtime {
    pub fn start(&mut self, pid: Pid, hip_version: u64) {
        self.program = Some((pid, hip_version));
        self.settings.read_environment(&crate::host::procfs::environment(pid));
    }

    pub fn is_started(&self) -> bool {
        self.program.is_some()
    }

    pub fn call(
        &mut self,
        request: &Request<'_>,
        thread: &mut Thread,
        machine: &mut Machine,
    ) -> Answer {
        log::trace!("{}{:x?}", request.name, &request.words[..4]);
        let mut call = Call::new(request.name, self, thread, machine);
        let value =
            call.value_call(request.words).unwrap_or_else(|| call.status_call(request.words));
        // A call such as the launch of a graph leaves its tag unused.
        if let Some((debugged, id)) = call.machine.debugged.as_mut().zip(call.thread.id) {
            debugged.launch_tags.remove(&id);
        }
        call.answer.actions.push(Action::Return(value));
        call.answer
    }
}

/// Whether the stand-in would refuse any of these calls, whatever their arguments.
pub fn refuses_any<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let mut names = names.peekable();
    // The calls are made with zeros, on a machine that no program has.
    let machine = names.peek().and_then(|_| Machine::new(Checks::default(), false).ok());
    let (Some(mut machine), (mut runtime, mut thread)) = (machine, Default::default()) else {
        return false;
    };
    names.any(|name| {
        let mut call = Call::new(name, &mut runtime, &mut thread, &mut machine);
        call.value_call(Words::default()).is_none() && call.table_call(Words::default()).is_none()
    })
}

impl<'a> Call<'a> {
    fn new(
        name: &'a str,
        runtime: &'a mut Runtime,
        thread: &'a mut Thread,
        machine: &'a mut Machine,
    ) -> Self {
        let plain = name.strip_suffix("_spt");
        let (name, is_per_thread) = (plain.unwrap_or(name), plain.is_some());
        let (answer, node_work) = Default::default();
        Self { name, is_per_thread, runtime, thread, machine, answer, node_work }
    }

    /// The calls that return something other than their own status.
    fn value_call(&mut self, [a, b, c, d, e, f, ..]: Words) -> Option<u64> {
        Some(match self.name {
            "hipGetLastError" | "hipExtGetLastError" => Status::code(self.thread.last_error.take()),
            "hipPeekAtLastError" => Status::code(self.thread.last_error),
            "hipGetErrorName" => self.intern(status::describe(a as u32).0),
            "hipGetErrorString" => self.error_string(a as u32),
            "hipGetStreamDeviceId" => 0,
            "hipCreateChannelDesc" => {
                let fields = [b, c, d, e, f].map(|field| (field as u32).to_le_bytes());
                self.store(a, fields.as_flattened()).map_or(0, |()| a)
            }
            "__hipRegisterFatBinary" => self.register_fat_binary(a),
            "__gnu_f2h_ieee" => half::f16::from_f32(f32::from_bits(a as u32)).to_bits().into(),
            "__gnu_h2f_ieee" => half::f16::from_bits(a as u16).to_f32().to_bits().into(),
            // These return strings, which a status must not be taken for.
            "hipApiName"
            | "hipGetCmdName"
            | "hipKernelNameRef"
            | "hipKernelNameRefByPtr"
            | "hiprtcGetErrorString"
            | "amd_dbgapi_get_build_name"
            | "amd_dbgapi_get_git_hash" => {
                self.unsupported(self.name);
                self.intern("not supported")
            }
            _ => return None,
        })
    }

    /// `None` if the stand-in does not have the call.
    fn table_call(&mut self, words: Words) -> Option<Result> {
        let tables = [
            Self::launch_call,
            Self::copy_call,
            Self::memory_call,
            Self::stream_call,
            Self::module_call,
            Self::device_call,
            Self::graph_call,
            Self::node_call,
            Self::pool_call,
        ];
        tables.into_iter().find_map(|table| table(self, words))
    }

    fn status_call(&mut self, words: Words) -> u64 {
        let result = self.table_call(words);
        let error = result.unwrap_or_else(|| Err(self.unsupported(self.name))).err();
        // Before HIP 7, a call that succeeds clears the last error.
        let is_cleared = error.is_none() && matches!(self.runtime.program, Some((_, ..7)));
        if is_cleared || error.is_some_and(|error| error != Status::NotReady) {
            self.thread.last_error = error;
        }
        Status::code(error)
    }

    /// HIP 5 describes an error by its name.
    fn error_string(&mut self, code: u32) -> u64 {
        let (name, text) = status::describe(code);
        self.intern(if self.is_hip5() { name } else { text })
    }

    fn is_hip5(&self) -> bool {
        matches!(self.runtime.program, Some((_, 5)))
    }

    fn unsupported(&mut self, what: &str) -> Status {
        self.refuse(Status::NotSupported, format!("the software GPU does not support {what}"))
    }

    /// Explains a failure on the program's stderr, where a status alone would leave the user
    /// guessing, or may go unchecked.
    fn refuse(&mut self, status: Status, why: String) -> Status {
        const MAX_REMEMBERED: usize = 1000;
        // A launch that hardware refuses too has not escaped a check.
        if self.name.contains("Launch")
            && !matches!(status, Status::InvalidConfiguration | Status::InvalidValue)
        {
            self.machine.tally.refused += 1;
        }
        if !self.runtime.said.contains(&why) {
            self.machine.complain(&why);
            if self.runtime.said.len() < MAX_REMEMBERED {
                self.runtime.said.insert(why);
            }
        }
        status
    }

    fn shadows(&mut self) -> &mut Shadows {
        &mut self.machine.scheduler.shadows
    }

    /// Fails for the memory that the call was given, which is a report under `--check memory`.
    fn reject(&mut self, what: &str, bytes: Range<u64>) -> Status {
        let Machine { scheduler, memory, .. } = &*self.machine;
        if scheduler.checker.checks.memory {
            self.machine.report(scheduler.checker.bad_call(
                what,
                bytes,
                &scheduler.shadows,
                memory,
            ));
        }
        Status::InvalidValue
    }

    /// A value for an opaque pointer. None is used twice, and none is an address in the program.
    fn new_handle(&mut self) -> u64 {
        self.runtime.handles_made += 1;
        0xffff_a000_0000_0000 + 16 * self.runtime.handles_made
    }

    /// The address of a C string that lasts.
    fn intern(&mut self, text: &'static str) -> u64 {
        let memory = &mut self.machine.memory;
        *self.runtime.strings.entry(text).or_insert_with(|| {
            let address = memory.allocate(Kind::Static, text.len() as u64 + 1, 0).unwrap_or(0);
            memory.write(address, text.as_bytes());
            address
        })
    }

    fn store(&mut self, address: u64, bytes: &[u8]) -> Result {
        require(address != 0, Status::InvalidValue)?;
        self.answer.actions.push(Action::Store { address, bytes: bytes.to_vec() });
        Ok(())
    }

    fn store32(&mut self, address: u64, value: u32) -> Result {
        self.store(address, &value.to_le_bytes())
    }

    fn store64(&mut self, address: u64, value: u64) -> Result {
        self.store(address, &value.to_le_bytes())
    }

    /// Stores a result that the caller may do without.
    fn offer64(&mut self, address: u64, value: u64) {
        let _ = self.store64(address, value);
    }

    fn load<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        self.machine.memory.program.words(address).ok_or(Status::InvalidValue)
    }

    fn load_name(&self, address: u64) -> Result<String> {
        let bytes = self.machine.memory.program.string(address).ok_or(Status::InvalidValue)?;
        Ok(crate::bytes::text(&bytes).into())
    }
}

fn require(condition: bool, otherwise: Status) -> Result {
    condition.then_some(()).ok_or(otherwise)
}

/// There is one device.
fn check_device(ordinal: u64) -> Result {
    require(ordinal as u32 == 0, Status::InvalidDevice)
}
