//! amd-dbgapi, opened at run time, with its calls made safe.
//!
//! The driver answers only the thread that traces the program, so this type stays on its thread.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_char};
use std::fmt;

use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use super::abi::{self, Functions, Given, Query, Status, Subject};
use super::client;
use crate::{gpu, isa};
pub use attachment::Attachment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The version of ROCm 5.7, the first for Linux's own debug interface.
pub const OLDEST: Version = Version(0, 70, 1);
/// The first version whose change log we have not read.
pub const FIRST_UNKNOWN: Version = Version(0, 85, 0);
const FIRST_TO_CONVERT_IN_PROCESS: Version = Version(0, 81, 0);
/// More bytes than any instruction has.
const INSTRUCTION_ROOM: usize = 32;
const FIRST_WITH_NEW_CALLBACKS: Version = Version(0, 72, 0);

/// Why a file will not serve.
#[derive(Debug)]
pub enum Unusable {
    /// The dynamic loader refuses the file, in these words.
    Unloadable(String),
    Version(Version),
    Broken(String),
}

/// A call that did not succeed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub text: String,
}

pub type Outcome<T> = Result<T, Failure>;

impl From<Failure> for gpu::Error {
    fn from(Failure { status, text }: Failure) -> Self {
        if status == abi::STATUS_FATAL { Self::Lost(text) } else { Self::Request(text) }
    }
}

impl From<Failure> for isa::Error {
    fn from(failure: Failure) -> Self {
        gpu::Error::from(failure).into()
    }
}

/// Turns one kind of failure into `None`.
pub fn unless<T>(status: Status, outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(failure) if failure.status == status => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// An address, and whose it is.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub wave: abi::WaveId,
    pub lane: u32,
    pub space: abi::AddressSpaceId,
    pub address: u64,
}

impl Location {
    pub fn global(address: u64) -> Self {
        let (wave, lane) = (abi::WaveId::default(), abi::LANE_NONE);
        Self { wave, lane, space: abi::ADDRESS_SPACE_GLOBAL, address }
    }
}

pub struct Library {
    pub path: PathBuf,
    pub version: Version,
    functions: Functions,
    /// The library's fatal error, after which it allows no call but `finalize`.
    fatal: OnceCell<Failure>,
    is_finalized: Cell<bool>,
}

/// Calls a function whose pointer arguments, if any, lead to values or buffers of the caller's.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {{
        let library: &Library = $library;
        library.guard(stringify!($name), || {
            // SAFETY: the signature is the header's, and each pointer is good for the call's
            // length and for the size passed with it. Handles are checked by the library.
            unsafe { (library.functions.$name)($($argument),*) }
        })
    }};
}

/// As `call!`, for a function whose last argument takes its result.
macro_rules! ask {
    ($library:expr, $name:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        call!($library, $name($($argument,)* &mut result)).map(|()| result)
    }};
}

/// As `call!`, for a function that makes a list.
macro_rules! list {
    ($library:expr, $name:ident($of:expr $(, $last:expr)?)) => {{
        let (mut count, mut items) = (0, Given(null_mut()));
        let outcome = call!($library, $name($of, &mut count, &mut items.0 $(, $last)?));
        // SAFETY: the call has made the list, of that length.
        outcome.map(|()| unsafe { take(items, count) })
    }};
}

// This module comes after the macros, which it uses.
mod attachment;

/// # Safety
/// `items` must come from the library, with this count.
unsafe fn take<T: Copy>(items: Given<T>, count: usize) -> Vec<T> {
    // SAFETY: the library has filled that many, in memory from `malloc` that it has handed over.
    unsafe {
        let copy = (0..count).map(|index| items.0.add(index).read()).collect();
        libc::free(items.0.cast());
        copy
    }
}

/// # Safety
/// `text` must be a C string that comes from the library.
unsafe fn take_text(text: Given<c_char>) -> Vec<u8> {
    // SAFETY: as above, and it has as many bytes as `strlen` finds.
    unsafe { take(Given(text.0.cast()), libc::strlen(text.0)) }
}

impl Library {
    /// Loads and initializes the library. Only one can be open at a time.
    pub fn open(path: &Path) -> Result<Self, Unusable> {
        // SAFETY: the library's constructors are AMD's business. It is never unloaded.
        let file = unsafe { libloading::Library::new(path.as_os_str()) }
            .map_err(|error| Unusable::Unloadable(gpu::loader_complaint(&error)))?;
        let file = &*Box::leak(Box::new(file));
        let lacks = |name: &str| Unusable::Broken(format!("it has no function {name}"));
        let (name, mut version) = ("amd_dbgapi_get_version", Version::default());
        // SAFETY: the function fills three integers, in every version.
        unsafe {
            let get = file.get::<abi::GetVersion>(name).map_err(|_| lacks(name))?;
            get(&mut version.0, &mut version.1, &mut version.2);
        }
        if version < OLDEST || version.0 > FIRST_UNKNOWN.0 {
            return Err(Unusable::Version(version));
        }
        // SAFETY: the version is one that `abi` describes.
        let functions = unsafe { Functions::find(file) }.map_err(lacks)?;
        let (mut new, mut old) = (client::CALLBACKS, client::OLD_CALLBACKS);
        let callbacks =
            if version < FIRST_WITH_NEW_CALLBACKS { (&raw mut old).cast() } else { &raw mut new };
        // SAFETY: the table is the one for this version, and the library copies it.
        match unsafe { (functions.initialize)(callbacks) } {
            abi::STATUS_SUCCESS => {}
            status => return Err(Unusable::Broken(format!("it does not start (status {status})"))),
        }
        let level = abi::LOG_LEVEL_WARNING + u32::from(log::log_enabled!(log::Level::Debug));
        // SAFETY: it takes a plain number.
        unsafe { (functions.set_log_level)(level) };
        let (fatal, is_finalized) = Default::default();
        Ok(Self { path: path.into(), version, functions, fatal, is_finalized })
    }

    /// Fails once any call has failed fatally.
    pub fn check(&self) -> Outcome<()> {
        self.fatal.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    fn guard(&self, name: &str, call: impl FnOnce() -> Status) -> Outcome<()> {
        self.check()?;
        let status = call();
        if status == abi::STATUS_SUCCESS {
            return Ok(());
        }
        let mut text = c"an unknown error".as_ptr();
        // SAFETY: the call leaves the pointer alone, or sets it to a constant string.
        let text = unsafe {
            (self.functions.get_status_string)(status, &mut text);
            CStr::from_ptr(text).to_string_lossy()
        };
        if status != abi::STATUS_FATAL {
            return Err(Failure { status, text: format!("amd-dbgapi's {name} failed: {text}") });
        }
        let text = format!(
            "amd-dbgapi {} gave up in {name} ({}). That mostly means that the kernel's amdgpu \
             driver or libamd_comgr does not match it; see `wavestub doctor --gpu amd`",
            self.version,
            client::take_complaints().pop().unwrap_or(text.into())
        );
        Err(self.fatal.get_or_init(|| Failure { status, text }).clone())
    }

    pub fn info<Of: Subject, T: Default>(&self, of: Of, query: Query<Of, T>) -> Outcome<T> {
        let (getter, mut answer) = (Of::getter(&self.functions), T::default());
        // SAFETY: the library writes no more than the size, and any bytes make a `T`.
        let call =
            || unsafe { getter(of, query.number(), size_of::<T>(), (&raw mut answer).cast()) };
        self.guard("get_info", call).map(|()| answer)
    }

    pub fn text<Of: Subject>(&self, of: Of, query: Query<Of, Given<c_char>>) -> Outcome<Vec<u8>> {
        // SAFETY: the answer to such a query is a C string.
        self.info(of, query).map(|text| unsafe { take_text(text) })
    }

    /// Fails for a GPU that this version does not know.
    pub fn architecture(&self, machine: u8) -> Outcome<abi::ArchitectureId> {
        ask!(self, get_architecture(machine.into()))
    }

    pub fn breakpoint_instruction(&self, of: abi::ArchitectureId) -> Outcome<Vec<u8>> {
        let size = self.info(of, abi::ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_SIZE)?;
        let bytes = self.info(of, abi::ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION)?;
        // SAFETY: the library has just told its size.
        Ok(unsafe { take(bytes, size as usize) })
    }

    pub fn address_space(
        &self,
        of: abi::ArchitectureId,
        dwarf: u64,
    ) -> Outcome<abi::AddressSpaceId> {
        ask!(self, dwarf_address_space_to_address_space(of, dwarf))
    }

    /// The length and text of the instruction that `bytes` begin with.
    pub fn disassemble(
        &self,
        of: abi::ArchitectureId,
        address: u64,
        bytes: &[u8],
    ) -> Outcome<(usize, String)> {
        // LLVM's disassembler crashes on an instruction whose literal is cut off.
        let padded = [bytes, &[0; INSTRUCTION_ROOM]].concat();
        let (mut size, mut text, code) =
            (padded.len() as u64, Given(null_mut()), padded.as_ptr().cast());
        call!(
            self,
            disassemble_instruction(of, address, &mut size, code, &mut text.0, null_mut(), None)
        )?;
        // SAFETY: the call has made the text.
        let text = unsafe { take_text(text) };
        Ok((size as usize, String::from_utf8_lossy(&text).trim().into()))
    }

    pub fn stop(&self, wave: abi::WaveId) -> Outcome<()> {
        call!(self, wave_stop(wave))
    }

    pub fn resume(&self, wave: abi::WaveId, mode: u32, exceptions: i32) -> Outcome<()> {
        call!(self, wave_resume(wave, mode, exceptions))
    }

    /// Prepares a wave to step over a breakpoint. `original` is what the breakpoint has replaced.
    pub fn start_displaced_step(
        &self,
        wave: abi::WaveId,
        original: &[u8; 4],
    ) -> Outcome<abi::DisplacedSteppingId> {
        ask!(self, displaced_stepping_start(wave, original.as_ptr().cast()))
    }

    pub fn complete_displaced_step(
        &self,
        wave: abi::WaveId,
        step: abi::DisplacedSteppingId,
    ) -> Outcome<()> {
        call!(self, displaced_stepping_complete(wave, step))
    }

    pub fn registers(&self, wave: abi::WaveId) -> Outcome<Vec<abi::RegisterId>> {
        list!(self, wave_register_list(wave))
    }

    pub fn read_register(
        &self,
        wave: abi::WaveId,
        id: abi::RegisterId,
        offset: u64,
    ) -> Outcome<u32> {
        let mut word = 0u32;
        call!(self, read_register(wave, id, offset, 4, (&raw mut word).cast())).map(|()| word)
    }

    pub fn write_register(
        &self,
        wave: abi::WaveId,
        id: abi::RegisterId,
        offset: u64,
        value: &[u8],
    ) -> Outcome<()> {
        call!(self, write_register(wave, id, offset, value.len() as u64, value.as_ptr().cast()))
    }

    pub fn triggered_watchpoints(&self, wave: abi::WaveId) -> Outcome<Vec<abi::WatchpointId>> {
        let list = self.info(wave, abi::WAVE_INFO_WATCHPOINTS)?;
        // SAFETY: the list comes with its length.
        Ok(unsafe { take(list.watchpoint_ids, list.count) })
    }

    pub fn unwatch(&self, watchpoint: abi::WatchpointId) -> Outcome<()> {
        call!(self, remove_watchpoint(watchpoint))
    }

    pub fn finish_event(&self, event: abi::EventId) -> Outcome<()> {
        call!(self, event_processed(event))
    }

    /// Reports that a host thread is at a hook. Returns whether the thread must wait for an event
    /// that lets it go on.
    pub fn report_hook(&self, hook: abi::BreakpointId) -> Outcome<bool> {
        // All threads that wait are let go together, so they need no names.
        let thread = std::ptr::dangling_mut();
        ask!(self, report_breakpoint_hit(hook, thread)).map(|a| a == abi::BREAKPOINT_ACTION_HALT)
    }

    /// Lets go of every process, so that a library can be opened anew. No call may follow.
    pub fn finalize(&self) {
        if !self.is_finalized.replace(true) {
            // SAFETY: it takes no arguments, and may be called in any state.
            unsafe { (self.functions.finalize)() };
            client::take_complaints();
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.finalize();
    }
}
