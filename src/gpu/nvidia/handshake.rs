//! Attaches the server to the driver, in the program and in the server itself, and detaches it.
//!
//! Both sides are told through variables that libcuda exports.

use std::path::Path;
use std::time::Duration;

use nix::unistd::Pid;

use super::api::Api;
use super::interface::Interface;
use super::library::Library;
#[cfg(debug_assertions)]
use super::recording;
use super::rendezvous::Rendezvous;
use super::request::{Driver, status};
use super::{helper, live};
use crate::gpu::{AttachKind, Error, Program, Result};
use crate::host::elf::Elf;

pub const NAME: &str = "nvidia";
pub const LIBCUDA: &str = "libcuda.so";
pub const CONTROL: &str = "/dev/nvidiactl";

const IPC_FLAG: &str = "cudbgIpcFlag";
const CAPABILITIES: &str = "cudbgDebuggerCapabilities";
const MUST_RUN: &str = "cudbgResumeForAttachDetach";
const ERROR_CODE: &str = "cudbgReportedDriverInternalErrorCode";

/// The capability for lazy loading. Without it the driver places all of a module's functions when
/// it loads the module, so that gdb hears of each module once. A program that has already loaded
/// some lazily must go on so.
const LAZY_FUNCTIONS: u32 = 1;
/// The capabilities for stop events, faults of warps that have ended, and no events for changes of
/// context.
const USUAL_CAPABILITIES: u32 = 0xe;
/// The second of those. A driver that has it hides such faults otherwise, whatever the interface.
const ENDED_WARPS: u32 = 4;
const MAX_ATTACH_TRIES: usize = 100;

/// Whether the program is Python, whose frameworks have so many kernels that the driver starts
/// seconds later unless it may load them lazily. They import them only after the driver, so there
/// is no better sign in time.
fn is_python(pid: Pid) -> bool {
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
}

/// Whether a process has started CUDA, or is the child of one that had. Such a child cannot use it.
pub fn has_started_cuda(pid: Pid) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors
        .filter_map(|it| std::fs::read_link(it.path()).ok())
        .any(|it| it == Path::new(CONTROL))
}

/// What must happen before the API can be used.
pub enum Pending {
    Nothing,
    /// The program must run until the driver has told all.
    Attach,
    /// The API must be initialized when this is due.
    Start(Rendezvous),
}

/// The program's own copy of libcuda.
pub struct Libcuda {
    file: Elf,
    bias: u64,
}

impl Libcuda {
    pub fn find(program: &mut dyn Program) -> Option<Self> {
        program.library(LIBCUDA).map(|(file, bias)| Self { file, bias })
    }

    fn address(&self, name: &str) -> Result<u64> {
        let address = self.file.symbol(name).map(|address| address.wrapping_add(self.bias));
        address.ok_or_else(|| Error::Lost(format!("the program's libcuda has no {name}; is it the toolkit's stub and not the driver's own?")))
    }

    fn set(&self, program: &mut dyn Program, name: &str, value: u32) -> Result<()> {
        program.write(self.address(name)?, &value.to_le_bytes())
    }

    fn get(&self, program: &mut dyn Program, name: &str) -> Result<u32> {
        let mut bytes = [0; 4];
        program.read(self.address(name)?, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    /// Unless the library in this process `is_free`, a helper gets one.
    pub fn connect(
        &self,
        program: &mut dyn Program,
        pid: Pid,
        attach_kind: AttachKind,
        is_free: bool,
    ) -> Result<(Api, Pending)> {
        #[cfg(debug_assertions)]
        if let Some(replayer) = recording::replayer(pid)? {
            return Ok((Api::new(replayer, Interface::NEWEST), Pending::Nothing));
        }
        let library = Library::open()?;
        let interface: Interface = library.interface;
        let helper =
            (!is_free).then(|| helper::start(NAME)).transpose().map_err(live::cannot_start)?;
        let debugger = helper.as_ref().map_or(std::process::id(), |(_, pid)| *pid);
        for (name, value) in library.introduction(debugger) {
            self.set(program, name, value)?;
        }
        let lazy =
            if attach_kind == AttachKind::Late || is_python(pid) { LAZY_FUNCTIONS } else { 0 };
        let usual = if interface.has_stop_events() { USUAL_CAPABILITIES } else { ENDED_WARPS };
        self.set(program, CAPABILITIES, usual | lazy)?;
        if attach_kind == AttachKind::Late {
            self.attach(program)?;
        }
        let driver = helper.map_or_else(|| library.start(None), |(driver, _)| Ok(driver))?;
        let driver: Box<dyn Driver> = Box::new(driver);
        #[cfg(debug_assertions)]
        let driver = recording::record_if_asked(driver)?;
        let mut api = Api::new(driver, interface);
        api.initialize()?;
        // That has shown that it works, and done the slow part. The next time takes a millisecond.
        if attach_kind != AttachKind::Late {
            api.finalize()?;
        }
        // With this set and nobody to answer, the program would hang.
        self.set(program, IPC_FLAG, 1)?;
        let pending = match attach_kind {
            AttachKind::Late if self.get(program, MUST_RUN)? != 0 => Pending::Attach,
            AttachKind::Late => Pending::Nothing,
            _ => Pending::Start(Rendezvous::new(pid, debugger)),
        };
        Ok((api, pending))
    }

    fn attach(&self, program: &mut dyn Program) -> Result<()> {
        let mut code = status::ATTACH_NOT_POSSIBLE;
        for _ in 0..MAX_ATTACH_TRIES {
            self.set(program, ERROR_CODE, 0)?;
            program.call(self.address("cudbgApiAttach")?)?;
            code = self.get(program, ERROR_CODE)?;
            match code {
                status::OK => return Ok(()),
                status::ATTACH_NOT_POSSIBLE => {
                    program.run_until(Duration::from_millis(50), &mut || false)
                }
                _ => break,
            };
        }
        Err(Error::Lost(format!("the driver refuses the attach: {}", status::meaning(code))))
    }

    /// Tells the driver to detach. Returns whether the program must now run until the driver has
    /// cleaned up.
    pub fn begin_detach(&self, program: &mut dyn Program, api: &mut Api) -> Result<bool> {
        // The driver can do without the call, though it may then refuse the next debugger.
        let called = program.call(self.address("cudbgApiDetach")?);
        let flag = if called.is_ok() { self.get(program, MUST_RUN)? } else { 1 };
        api.request_cleanup(flag)?;
        self.set(program, CAPABILITIES, 0)?;
        self.set(program, "cudbgDebuggerInitialized", 0)?;
        Ok(flag != 0)
    }

    /// Turns debugging off in the child of a fork, which must not wait for its parent's debugger.
    pub fn disown(&self, program: &mut dyn Program) -> Result<()> {
        self.set(program, IPC_FLAG, 0).and(self.set(program, CAPABILITIES, 0))
    }

    pub fn end_detach(&self, program: &mut dyn Program, api: &mut Api) -> Result<()> {
        self.set(program, IPC_FLAG, 0).and(api.clear_attach_state())
    }
}
