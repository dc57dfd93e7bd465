//! Catches a kernel's fault at no cost to its launches.
//!
//! Under one of its variables, the driver holds a failed kernel for a debugger to attach. That variable
//! would make each unwatched child of the program hang at a fault. So the driver of a watched process
//! is given another name to look for. The kernel module tells of faults, also of those whose warps
//! have ended and hold nothing up.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use memchr::{memmem, memrchr};
use nix::unistd::Pid;

use super::doctor::{MPS_DIRECTORY, MPS_VARIABLE};
use super::handshake::{LIBCUDA, has_started_cuda};
use super::kernel_driver::{self as module, Client, SmState};
use super::types::Fields;
use crate::gpu::{Alarm, Error, FAULT_WATCH_VARIABLE, FaultWatch, Result};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::shim::IoctlFilter;
use crate::host::{maps, procfs};

const DRIVERS_VARIABLE: &str = "CUDA_DEVICE_WAITS_ON_EXCEPTION";
/// The driver does only one of the two.
const DUMP_VARIABLE: &str = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";

/// How the driver's advice to attach a debugger ends, which would mislead.
const ADVICE: &str = " is set. You can now attach";
/// A context is made in less time. A debugger that attached meanwhile would not hear of it.
const CONTEXT_SET_UP: Duration = Duration::from_secs(3);

pub struct Watch {
    pid: Pid,
    /// Offsets in libcuda's file, and the strings that are to be there.
    edits: Vec<(u64, &'static str)>,
    contexts: Vec<Context>,
}

struct Context {
    client: Client,
    device: u32,
    debugger: u32,
    engine: u32,
    made: Instant,
    /// Its first channel, and the number of its SMs.
    layout: Option<(u32, usize)>,
    states: Vec<SmState>,
    dismissed: Vec<SmState>,
}

fn failed(error: io::Error) -> Error {
    Error::Lost(error.to_string())
}

impl Watch {
    pub fn new(pid: Pid) -> Self {
        Self { pid, edits: Vec::new(), contexts: Vec::new() }
    }

    /// Why the driver must not be made to hold a fault.
    fn obstacle(&self) -> Option<&'static str> {
        let value = procfs::variables(self.pid);
        let mps = format!(
            "/proc/{}/root/{}/control",
            self.pid,
            value(MPS_VARIABLE).unwrap_or(MPS_DIRECTORY.into())
        );
        let obstacles = [
            (
                value(FAULT_WATCH_VARIABLE).as_deref() != Some("1"),
                "it has lost the watch's variable",
            ),
            (value(DUMP_VARIABLE).as_deref() == Some("1"), "it asks for core dumps"),
            (Path::new(&mps).exists(), "MPS would have its contexts"),
            (has_started_cuda(self.pid), "it has started CUDA"),
        ];
        obstacles.into_iter().find_map(|(is_there, why)| is_there.then_some(why))
    }

    fn rename_variable(&mut self) -> io::Result<()> {
        let mut mappings = maps::read(self.pid);
        mappings.retain(|it| {
            it.name
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(LIBCUDA.as_bytes()))
        });
        let Some(first) = mappings.first() else { return Ok(()) };
        if self.edits.is_empty() {
            if let Some(why) = self.obstacle() {
                return Err(io::Error::other(why));
            }
            let root = Root::of(format!("/proc/{}", self.pid).as_ref());
            let file = maps::open(self.pid, &root, &first.name).as_ref().and_then(Elf::map);
            let edits = file.and_then(|it| edits_of(it.bytes()));
            self.edits = edits.ok_or(io::Error::other("the driver cannot wait at a fault"))?;
        }
        // The loader may yet map these parts anew.
        for (offset, text) in &self.edits {
            let address = |it: &maps::Mapping| {
                Some(it.range.start + offset.checked_sub(it.offset)?)
                    .filter(|at| it.range.contains(at))
            };
            if let Some(address) = mappings.iter().find_map(address) {
                procfs::memory(self.pid)?.write_all_at(format!("{text}\0").as_bytes(), address)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, file: OwnedFd, request: u32, argument: u64) -> io::Result<Option<Alarm>> {
        let memory = procfs::memory(self.pid)?;
        let head: [u8; 12] = read(&memory, argument)?;
        let mut head = Fields(&head);
        let [handle, device, debugger] = [(); 3].map(|()| head.u32());
        if request == module::FREE {
            let is_it = |it: &mut Context| (it.client.handle, it.debugger) == (handle, debugger);
            let alarm = self.contexts.extract_if(.., is_it).find_map(|mut it| it.check().ok()?);
            return Ok((alarm == Some(Alarm::Fault)).then_some(Alarm::LastChance));
        }
        // The object is made for the context's compute engine, which is in its first channel.
        let parameters: [u8; 12] =
            read(&memory, u64::from_le_bytes(read(&memory, argument + 16)?))?;
        let mut parameters = Fields(&parameters[4..]);
        // A debugger's library in the program makes such an object too, in a client of its own.
        if parameters.u32() == handle {
            let (client, engine, made) =
                (Client { file, handle }, parameters.u32(), Instant::now());
            let (layout, states, dismissed) = Default::default();
            self.contexts.push(Context {
                client,
                device,
                debugger,
                engine,
                made,
                layout,
                states,
                dismissed,
            });
        }
        Ok(None)
    }
}

fn edits_of(libcuda: &[u8]) -> Option<Vec<(u64, &'static str)>> {
    let find = |text: String| memmem::find(libcuda, text.as_bytes());
    let name = find(format!("\0{DRIVERS_VARIABLE}\0"))?;
    let advice =
        find(format!("{DRIVERS_VARIABLE}{ADVICE}")).and_then(|at| memrchr(0, &libcuda[..at]));
    let edits = [(name, FAULT_WATCH_VARIABLE)].into_iter().chain(advice.map(|at| (at, "")));
    Some(edits.map(|(zero_before, text)| (zero_before as u64 + 1, text)).collect())
}

fn read<const N: usize>(memory: &File, address: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    memory.read_exact_at(&mut bytes, address).map(|()| bytes)
}

impl Context {
    fn layout(&mut self) -> io::Result<(u32, usize)> {
        let ask = || {
            io::Result::Ok((self.client.parent(self.engine)?, self.client.sm_count(self.device)?))
        };
        Ok(*self.layout.insert(self.layout.map_or_else(ask, Ok)?))
    }

    /// The object has yet to be made, or its context has ended under gdb.
    fn is_absent(&self) -> bool {
        self.client.lacks(self.debugger)
    }

    fn check(&mut self) -> io::Result<Option<Alarm>> {
        let (channel, sm_count) = self.layout()?;
        self.states = self.client.sm_states(self.debugger, channel, sm_count)?;
        Ok(alarm(&self.states).filter(|_| self.states != self.dismissed))
    }
}

fn alarm(states: &[SmState]) -> Option<Alarm> {
    let of_sm = |&(own, warps): &SmState| match warps & 0xffff {
        0 => (own != 0).then_some(Alarm::Trap),
        _ => Some(Alarm::Fault),
    };
    states.iter().filter_map(of_sm).max()
}

impl FaultWatch for Watch {
    fn prepare(&mut self) -> Result<()> {
        if self.is_active() { Ok(()) } else { self.rename_variable().map_err(failed) }
    }

    fn filters(&self) -> Vec<IoctlFilter> {
        let allocating = |request| IoctlFilter {
            request,
            offset: module::CLASS_OFFSET,
            value: module::DEBUGGER_CLASS,
        };
        let freeing = |it: &Context| IoctlFilter {
            request: module::FREE,
            offset: module::OBJECT_OFFSET,
            value: it.debugger,
        };
        module::ALLOCATE
            .into_iter()
            .map(allocating)
            .chain(self.contexts.iter().map(freeing))
            .collect()
    }

    fn on_ioctl(&mut self, file: OwnedFd, request: u32, argument: u64) -> Result<Option<Alarm>> {
        self.follow(file, request, argument).map_err(failed)
    }

    fn has_started(&self) -> bool {
        has_started_cuda(self.pid)
    }

    fn is_active(&self) -> bool {
        !self.contexts.is_empty()
    }

    fn check(&mut self, is_last: bool) -> Result<Option<Alarm>> {
        let mut worst = None;
        for context in &mut self.contexts {
            match context.check() {
                Ok(alarm) => worst = worst.max(alarm),
                Err(_) if context.is_absent() => {}
                Err(_) if is_last => worst = worst.max(Some(Alarm::Trap)),
                Err(_) if context.made.elapsed() < CONTEXT_SET_UP => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(worst)
    }

    fn dismiss(&mut self) {
        for context in &mut self.contexts {
            context.dismissed.clone_from(&context.states);
        }
    }

    /// The debugger has stopped all of the process's GPUs for good.
    fn deliver(&mut self) -> Result<()> {
        let live = self.contexts.drain(..).filter(|it| !it.is_absent());
        let notify = |it: Context| it.client.notify_of_error(it.client.parent(it.engine)?);
        live.map(notify).fold(Ok(()), io::Result::and).map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_own_string_is_renamed_and_the_advice_is_emptied() {
        let advice = format!("%s: {DRIVERS_VARIABLE}{ADVICE}");
        let library = format!("\0{advice}\0use {DRIVERS_VARIABLE}\0{DRIVERS_VARIABLE}\0");
        let name = (library.len() - DRIVERS_VARIABLE.len() - 1) as u64;
        assert_eq!(edits_of(library.as_bytes()), Some(vec![(name, FAULT_WATCH_VARIABLE), (1, "")]));
        assert_eq!(edits_of(advice.as_bytes()), None);
    }

    #[test]
    fn a_warps_error_is_a_fault_and_a_pause_alone_is_a_trap() {
        let (sound, assertion, misaligned) = ((0, 0), (0x20, 0), (0x20, 0x1000f));
        assert_eq!(alarm(&[sound, sound]), None);
        assert_eq!(alarm(&[sound, assertion]), Some(Alarm::Trap));
        assert_eq!(alarm(&[misaligned, assertion]), Some(Alarm::Fault));
    }
}
