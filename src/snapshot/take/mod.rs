//! Writes a snapshot, with what matters most first, so that a size limit costs what matters least.

mod files;
mod global;
mod memory;
mod pages;
mod regions;
mod skeleton;
mod store;
mod waves;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use super::index::{self, Focus, Index, Listed, Name, Stop, Thread};
use super::{Error, Result, size_text};
use crate::gpu::{Device, LoadedCode};
use crate::host::symbols::{Site, Symbols};
use crate::host::{Host, Pid, ThreadDetails, ThreadId, arch, maps};
use crate::isa::{Isa, Register, WaveId};
use files::Files;
use memory::Memory;
use store::{Need, Store};
use waves::Waves;

/// How much of a stack, and of what a kernel points to, goes before all that is large.
const NEAR: u64 = 1 << 16;
/// Host mappings up to this size go before the bulk of the waves and of the device's memory.
const SMALL: u64 = 16 << 20;
/// A function may keep variables this far below its stack pointer.
const RED_ZONE: u64 = 128;

/// A process whose threads are all stopped.
pub struct Subject<'a> {
    pub host: &'a mut dyn Host,
    pub pid: Pid,
    /// Each with its stack.
    pub threads: Vec<(Pid, Vec<Site>)>,
    /// Turns bytes that were read at an address into those that the program would have.
    pub hide_traps: &'a dyn Fn(u64, &mut [u8]),
    pub gpu: Option<Gpu<'a>>,
    pub stop: Stop,
}

/// A suspended device.
pub struct Gpu<'a> {
    pub device: &'a mut dyn Device,
    pub isa: &'static dyn Isa,
    pub code: Vec<CodeObject>,
    /// The loaded addresses of the code's variables.
    pub variables: Vec<u64>,
    /// The host's copies of those, whose values would be taken for the device's.
    pub doubles: Vec<Range<u64>>,
    /// The managed variables that only the host can read.
    pub managed_on_host: Vec<Range<u64>>,
    /// The registers that gdb can name.
    pub registers: Vec<Register>,
    pub faulting: Vec<WaveId>,
    pub listed: Vec<Listed>,
    pub launchers: BTreeMap<u64, String>,
}

pub struct CodeObject {
    pub code: LoadedCode,
    pub target: String,
    /// A wave may be in it, or its variables would show their first values without it.
    pub is_essential: bool,
}

#[derive(Debug)]
pub struct Summary {
    size: u64,
    left_out: Vec<String>,
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&size_text(self.size))?;
        match &self.left_out[..] {
            [] => Ok(()),
            parts => write!(f, "; left out: {}", parts.join(", ")),
        }
    }
}

/// With no `limit` the snapshot is a small and quick one. `tell` gets a line every second.
pub fn take(
    subject: Subject<'_>,
    path: &Path,
    limit: Option<u64>,
    tell: &mut dyn FnMut(&str),
) -> Result<Summary> {
    let Subject { host, pid, threads, hide_traps, gpu, stop } = subject;
    let mut owned_store = Store::create(path, limit, pid, tell)?;
    let store = &mut owned_store;
    let gone = |error| Error(format!("cannot take a snapshot of process {pid}: {error}"));
    let sites = || threads.iter().flat_map(|(_, sites)| sites);
    let mut symbols = sites().any(|site| site.frame.is_some()).then(|| Symbols::of(pid));
    let (program, auxiliary_vector) =
        (host.executable(pid).map_err(gone)?, host.auxiliary_vector(pid).map_err(gone)?);
    let record = |(tid, sites): &(Pid, Vec<Site>)| {
        let frames = symbols.as_mut().map(|it| it.of_stack(sites)).unwrap_or_default();
        Some(Thread { frames, ..thread(host, ThreadId { pid, tid: *tid })? })
    };
    let mut index = Index {
        writer: concat!("wavestub ", env!("CARGO_PKG_VERSION")).into(),
        node: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
        time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        pid: pid.as_raw(),
        program: Name::new(&program),
        auxiliary_vector,
        threads: threads.iter().filter_map(record).collect(),
        stop,
        ..Index::default()
    };
    let Some(any) = index.threads.first().map(|thread| Pid::from_raw(thread.tid)) else {
        return Err(gone(crate::host::Error::process("it has ended")));
    };
    let (host, any) = (&*host, ThreadId { pid, tid: any });
    let mappings = maps::read(any.tid);
    let mut files = Files::list(host, any, &mappings);
    let vdso = mappings.iter().find(|it| it.name == Path::new("[vdso]")).map(|it| it.range.clone());
    files.store_program(store)?;
    let doubles = gpu.as_ref().map(|gpu| gpu.doubles.clone()).unwrap_or_default();
    let managed = gpu.as_ref().map(|gpu| gpu.managed_on_host.clone()).unwrap_or_default();
    let mut waves = gpu.map(|gpu| Waves::list(gpu, index.stop.focus, store)).transpose()?;
    let mut memory =
        Memory::list(host, any, hide_traps, mappings, waves.as_mut().map(Waves::device));
    for range in doubles {
        memory.exclude(range);
    }
    for range in files.loader_data().into_iter().chain(vdso) {
        memory.store(store, range, Need::Required)?;
    }
    let is_first = |thread: &&Thread| index.stop.focus == Some(Focus::Thread(thread.tid));
    for range in index.threads.iter().filter(is_first).filter_map(top_of_stack) {
        memory.store(store, range, Need::Required)?;
    }
    if let Some(waves) = &mut waves {
        waves.store_first(store, &mut memory.global)?;
        store.within_part(4, |store| memory.global.store_near(store, waves.device(), NEAR))?;
        store.within_part(4, |store| waves.store_nearest(store, &mut memory.global))?;
    }
    for range in index.threads.iter().filter_map(top_of_stack) {
        memory.store(store, range, Need::Wanted)?;
    }
    files.store_for_stacks(store, &sites().map(|site| site.file.clone()).collect())?;
    managed.into_iter().try_for_each(|range| memory.store_variable(store, range))?;
    if let Some(waves) = &mut waves {
        store.within_part(3, |store| memory.global.store_near(store, waves.device(), NEAR))?;
    }
    store.within_part(2, |store| files.store_libraries(store))?;
    store.within_part(2, |store| memory.store_mappings(store, &files, SMALL))?;
    if let Some(waves) = &mut waves {
        waves.store_others(store, &mut memory.global)?;
        memory.global.store_near(store, waves.device(), NEAR)?;
        waves.store_code(store, Need::Wanted)?;
        memory.global.store_all(store, waves.device())?;
    }
    files.store_libraries(store)?;
    memory.store_mappings(store, &files, u64::MAX)?;
    // The host's large mappings may have held more pointers to the device's memory.
    if let Some(waves) = &mut waves {
        memory.global.store_all(store, waves.device())?;
    }
    files.store_debug_files(store)?;
    files.store_outlines(store)?;

    let left_out = [files.left_out(), memory.global.left_out(), memory.left_out()];
    index.left_out =
        waves.iter().flat_map(Waves::left_out).chain(left_out.into_iter().flatten()).collect();
    let (on_host, on_device) = memory.finish();
    index.gpu = waves.map(|waves| index::Gpu { memory: on_device, ..waves.finish() });
    index.memory = on_host;
    index.files = files.finish();
    let left_out = index.left_out.clone();
    Ok(Summary { size: owned_store.finish(index)?, left_out })
}

/// The record of a thread, or `None` if it has been killed meanwhile.
fn thread(host: &mut dyn Host, id: ThreadId) -> Option<Thread> {
    host.pc(id).ok()?;
    let specs = host.features().iter().flat_map(|feature| &feature.registers);
    let specs: Vec<_> = specs.map(|spec| (spec.name.clone(), spec.size)).collect();
    let read = |(number, (name, size))| {
        let mut value = vec![0; size];
        host.read_register(id, number, &mut value).ok().map(|()| (name, value))
    };
    let registers = specs.into_iter().enumerate().filter_map(read).collect();
    let ThreadDetails { name, core, handle } = host.describe(id);
    let signal_info = host.signal_info(id).ok();
    Some(Thread {
        tid: id.tid.as_raw(),
        name,
        core,
        handle,
        signal_info,
        registers,
        frames: Vec::new(),
    })
}

fn top_of_stack(thread: &Thread) -> Option<Range<u64>> {
    let top = crate::bytes::little_endian(thread.registers.get(arch::STACK_POINTER_NAME)?);
    Some(top.saturating_sub(RED_ZONE)..top.saturating_add(NEAR))
}
