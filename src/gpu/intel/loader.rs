//! The Level Zero loader, opened at run time, with its calls made safe.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fmt;
use std::ptr::null_mut;
use std::rc::Rc;
use std::time::Duration;

use libloading::Library;
use nix::unistd::Pid;

use super::abi::{self, Event, Functions, Handle, Head, RegisterSet, Slot, Status};
use crate::gpu::{self, loader_complaint};
use crate::isa;

pub const NAME: &str = "libze_loader.so";
pub const PCI_VENDOR: u16 = 0x8086;
/// No list of the driver's, and no register, is nearly so long.
const MAX_COUNT: u32 = 1 << 12;

/// A call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub status: Status,
    what: &'static str,
}

pub type Outcome<T> = Result<T, Failure>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.status {
            abi::RESULT_NOT_READY => "not ready",
            abi::RESULT_ERROR_DEVICE_LOST => "the GPU has been reset",
            abi::RESULT_ERROR_INSUFFICIENT_PERMISSIONS => "permission denied",
            abi::RESULT_ERROR_NOT_AVAILABLE => "not available",
            abi::RESULT_ERROR_UNINITIALIZED => "no driver has found a GPU",
            abi::RESULT_ERROR_UNSUPPORTED_FEATURE => "not supported",
            abi::RESULT_ERROR_INVALID_ARGUMENT => "invalid argument",
            _ => "error",
        };
        write!(f, "Level Zero cannot {}: {why} ({:#x})", self.what, self.status)
    }
}

impl From<Failure> for gpu::Error {
    fn from(failure: Failure) -> Self {
        match failure.status {
            abi::RESULT_ERROR_DEVICE_LOST => Self::Lost(failure.to_string()),
            _ => Self::Request(failure.to_string()),
        }
    }
}

impl From<Failure> for isa::Error {
    fn from(failure: Failure) -> Self {
        gpu::Error::from(failure).into()
    }
}

fn check(what: &'static str, status: Status) -> Outcome<()> {
    if status == 0 { Ok(()) } else { Err(Failure { status, what }) }
}

/// Makes a call whose pointer arguments, if any, lead to values or buffers of the caller's.
macro_rules! call {
    ($what:literal, $function:expr, $($argument:expr),*) => {{
        let function = $function;
        // SAFETY: the signature is the header's, each handle is one that the loader gave and has
        // not taken back, and each pointer is good for the size that goes with it.
        check($what, unsafe { function($($argument),*) })
    }};
}

/// Gets a list from a call that is first asked for its length.
fn list<T: Clone>(blank: T, ask: impl Fn(*mut u32, *mut T) -> Outcome<()>) -> Outcome<Vec<T>> {
    let mut count = 0;
    ask(&mut count, null_mut())?;
    count = count.min(MAX_COUNT);
    let mut all = vec![blank; count as usize];
    if count > 0 {
        ask(&mut count, all.as_mut_ptr())?;
    }
    all.truncate(count as usize);
    Ok(all)
}

fn register_sets(
    ask: impl Fn(*mut u32, *mut RegisterSet) -> Outcome<()>,
) -> Outcome<Rc<[RegisterSet]>> {
    let head = Head(abi::STRUCTURE_TYPE_DEBUG_REGSET_PROPERTIES, 0);
    let mut sets = list(RegisterSet { head, ..RegisterSet::default() }, ask)?;
    sets.retain(|set| (1..MAX_COUNT).contains(&set.count) && (1..MAX_COUNT).contains(&set.bytes));
    Ok(sets.into())
}

/// The loader's functions. The library is never unloaded, since drivers keep threads of their own.
#[derive(Clone, Copy)]
pub struct Loader(&'static Functions);

impl Loader {
    /// Opens the loader. An error is in the dynamic loader's words.
    pub fn open() -> Result<Self, String> {
        // SAFETY: the loader's initialisers only set up its own tables.
        let library = unsafe { Library::new(format!("{NAME}.1")) };
        let library = Box::leak(Box::new(library.map_err(|error| loader_complaint(&error))?));
        macro_rules! find {
            ($name:literal) => {
                // SAFETY: the field that it goes into has the header's signature.
                unsafe { library.get($name).map(|symbol| *symbol) }
                    .map_err(|error| loader_complaint(&error))
            };
        }
        Ok(Self(Box::leak(Box::new(Functions {
            init: find!(c"zeInit")?,
            drivers: find!(c"zeDriverGet")?,
            devices: find!(c"zeDeviceGet")?,
            tiles: find!(c"zeDeviceGetSubDevices")?,
            properties: find!(c"zeDeviceGetProperties")?,
            debug_properties: find!(c"zetDeviceGetDebugProperties")?,
            register_sets: find!(c"zetDebugGetRegisterSetProperties")?,
            thread_register_sets: find!(c"zetDebugGetThreadRegisterSetProperties").ok(),
            attach: find!(c"zetDebugAttach")?,
            detach: find!(c"zetDebugDetach")?,
            read_event: find!(c"zetDebugReadEvent")?,
            acknowledge: find!(c"zetDebugAcknowledgeEvent")?,
            interrupt: find!(c"zetDebugInterrupt")?,
            resume: find!(c"zetDebugResume")?,
            read_memory: find!(c"zetDebugReadMemory")?,
            write_memory: find!(c"zetDebugWriteMemory")?,
            read_registers: find!(c"zetDebugReadRegisters")?,
            write_registers: find!(c"zetDebugWriteRegisters")?,
        }))))
    }

    /// Starts the drivers, and returns their Intel GPUs.
    pub fn gpus(self) -> Outcome<Vec<Gpu>> {
        call!("start", self.0.init, abi::INIT_FLAG_GPU_ONLY)?;
        let mut gpus = Vec::new();
        for driver in list(null_mut(), |n, all| call!("list drivers", self.0.drivers, n, all))? {
            gpus.extend(self.describe(self.0.devices, driver)?);
        }
        Ok(gpus)
    }

    fn describe(self, ask: abi::List<Handle>, owner: Handle) -> Outcome<Vec<Gpu>> {
        let mut gpus = Vec::new();
        for handle in list(null_mut(), |n, all| call!("list GPUs", ask, owner, n, all))? {
            // SAFETY: all of its fields are numbers.
            let mut it: abi::DeviceProperties = unsafe { std::mem::zeroed() };
            it.head.0 = abi::STRUCTURE_TYPE_DEVICE_PROPERTIES;
            call!("describe a GPU", self.0.properties, handle, &mut it)?;
            let name = CStr::from_bytes_until_nul(&it.name).unwrap_or_default().to_string_lossy();
            let (slice, subslice, eu, thread) = (it.slices, it.subslices, it.eus, it.threads);
            let size = Slot { slice, subslice, eu, thread };
            if it.kind == abi::DEVICE_TYPE_GPU && it.vendor == u32::from(PCI_VENDOR) {
                gpus.push(Gpu { loader: self, handle, name: name.into(), size });
            }
        }
        Ok(gpus)
    }
}

/// A whole GPU, or one of its tiles.
#[derive(Clone)]
pub struct Gpu {
    loader: Loader,
    handle: Handle,
    pub name: String,
    /// How many there are of each part of a slot.
    size: Slot,
}

impl Gpu {
    pub fn tiles(&self) -> Outcome<Vec<Self>> {
        self.loader.describe(self.loader.0.tiles, self.handle)
    }

    pub fn can_attach(&self) -> Outcome<bool> {
        let head = Head(abi::STRUCTURE_TYPE_DEVICE_DEBUG_PROPERTIES, 0);
        let mut properties = abi::DebugProperties { head, flags: 0 };
        call!("describe a GPU", self.loader.0.debug_properties, self.handle, &mut properties)?;
        Ok(properties.flags & abi::DEVICE_DEBUG_PROPERTY_FLAG_ATTACH != 0)
    }

    pub fn register_sets(&self) -> Outcome<Rc<[RegisterSet]>> {
        register_sets(|n, all| {
            call!("list registers", self.loader.0.register_sets, self.handle, n, all)
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let Slot { slice, subslice, eu, thread } = self.size;
        let eus = (0..slice).flat_map(move |s| (0..subslice).map(move |sub| (s, sub)));
        let eus = eus.flat_map(move |(s, sub)| (0..eu).map(move |eu| (s, sub, eu)));
        eus.flat_map(move |(slice, subslice, eu)| {
            (0..thread).map(move |thread| Slot { slice, subslice, eu, thread })
        })
    }

    pub fn attach(&self, pid: Pid) -> Outcome<AttachedGpu> {
        let (sets, mut handle) = (self.register_sets()?, null_mut());
        call!("attach", self.loader.0.attach, self.handle, &(pid.as_raw() as u32), &mut handle)?;
        Ok(AttachedGpu { functions: self.loader.0, handle, description: self.clone(), sets })
    }
}

/// An address, and whose it is.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub slot: Slot,
    pub space: u32,
    pub address: u64,
}

impl Location {
    pub fn global(address: u64) -> Self {
        Self { slot: Slot::ALL, space: abi::DEBUG_MEMORY_SPACE_TYPE_DEFAULT, address }
    }

    fn describe(self) -> abi::MemorySpace {
        let head = Head(abi::STRUCTURE_TYPE_DEBUG_MEMORY_SPACE_DESC, 0);
        abi::MemorySpace { head, kind: self.space, address: self.address }
    }
}

/// One process's work on one GPU. Dropping it detaches.
pub struct AttachedGpu {
    functions: &'static Functions,
    handle: Handle,
    pub description: Gpu,
    /// The GPU's register sets, with the fewest general registers that a thread may have.
    pub sets: Rc<[RegisterSet]>,
}

impl AttachedGpu {
    pub fn event(&self, wait: Duration) -> Outcome<Option<Event>> {
        let (mut event, wait) = (Event::default(), wait.as_millis() as u64);
        match call!("read an event", self.functions.read_event, self.handle, wait, &mut event) {
            Err(Failure { status: abi::RESULT_NOT_READY, .. }) => Ok(None),
            outcome => outcome.map(|()| Some(event)),
        }
    }

    /// Acknowledges an event, if the event asks for that.
    pub fn acknowledge(&self, event: &Event) -> Outcome<()> {
        if event.flags & abi::DEBUG_EVENT_FLAG_NEED_ACK == 0 {
            return Ok(());
        }
        call!("acknowledge an event", self.functions.acknowledge, self.handle, event)
    }

    pub fn interrupt_all(&self) -> Outcome<()> {
        call!("interrupt the GPU", self.functions.interrupt, self.handle, Slot::ALL)
    }

    /// Resumes the threads that are stopped in a slot, which may be none.
    pub fn resume(&self, slot: Slot) -> Outcome<()> {
        match call!("resume a thread", self.functions.resume, self.handle, slot) {
            Err(Failure { status: abi::RESULT_ERROR_NOT_AVAILABLE, .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// Fills the whole buffer, or fails.
    pub fn read(&self, location: Location, buffer: &mut [u8]) -> Outcome<()> {
        let (space, size, to) = (location.describe(), buffer.len(), buffer.as_mut_ptr());
        call!(
            "read that memory",
            self.functions.read_memory,
            self.handle,
            location.slot,
            &space,
            size,
            to
        )
    }

    pub fn write(&self, location: Location, data: &[u8]) -> Outcome<()> {
        let (space, size, from) = (location.describe(), data.len(), data.as_ptr());
        call!(
            "write that memory",
            self.functions.write_memory,
            self.handle,
            location.slot,
            &space,
            size,
            from
        )
    }

    /// A stopped thread's own register sets, where the loader can tell them, or else the GPU's.
    pub fn register_sets(&self, slot: Slot) -> Rc<[RegisterSet]> {
        let own = self.functions.thread_register_sets.and_then(|ask| {
            register_sets(|n, all| call!("list registers", ask, self.handle, slot, n, all)).ok()
        });
        own.filter(|sets| !sets.is_empty()).unwrap_or_else(|| self.sets.clone())
    }

    pub fn read_registers(
        &self,
        slot: Slot,
        set: &RegisterSet,
        which: std::ops::Range<u32>,
    ) -> Outcome<Vec<u8>> {
        let mut bytes = vec![0; which.len() * set.bytes as usize];
        let (read, count, to) =
            (self.functions.read_registers, which.len() as u32, bytes.as_mut_ptr());
        call!("read registers", read, self.handle, slot, set.kind, which.start, count, to)?;
        Ok(bytes)
    }

    /// Writes as many whole registers as there are bytes for.
    pub fn write_registers(
        &self,
        slot: Slot,
        set: &RegisterSet,
        first: u32,
        bytes: &[u8],
    ) -> Outcome<()> {
        let (write, count) = (self.functions.write_registers, bytes.len() as u32 / set.bytes);
        call!("write registers", write, self.handle, slot, set.kind, first, count, bytes.as_ptr())
    }
}

impl Drop for AttachedGpu {
    fn drop(&mut self) {
        if let Err(failure) = call!("detach", self.functions.detach, self.handle) {
            log::warn!("{failure}");
        }
    }
}
