//! The libraries of a process as gdb should see them: the loader's own, then the shadows.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::description::{InWave, RegisterInfo};
use super::gpu::{Gpu, PC, is_wave, solib_thread_id};
use super::{Action, Debugger, Result, ResumeKind, Selector, StopEvent, StopReason};
use crate::host::elf::Elf;
use crate::host::libraries::{self, Library, LinkMaps, layout};
use crate::host::{Pid, ThreadId};
use crate::shadow;

/// Where made-up `link_map`s live: addresses that no program or window has.
const MADE_UP: u64 = 0x0fec_0000_0000_0000;
/// Each has its fields, then its name.
const ENTRY_SIZE: usize = 0x1100;
const NAME_OFFSET: u64 = 0x40;

#[derive(Clone, Debug, Default)]
pub struct LibraryList {
    /// The program's own `link_map`.
    pub main: Option<u64>,
    /// Where the program points to the loader's `r_debug`.
    pub debug_pointer: Option<u64>,
    pub libraries: Vec<Library>,
}

impl Debugger {
    pub fn list_libraries(&mut self, pid: Pid) -> Result<LibraryList> {
        let (maps, added) = self.survey_libraries(pid)?;
        // gdb then looks for the list in its own ways, as when the loader is run as a program.
        if maps.debug_pointer.is_none() && added.is_empty() {
            return super::refuse("the program does not point to a list of libraries");
        }
        self.process_mut(pid)?.gpu.iter_mut().for_each(Gpu::code_was_listed);
        let libraries = [maps.libraries, added].concat();
        Ok(LibraryList { main: maps.main, debug_pointer: maps.debug_pointer, libraries })
    }

    /// Makes sure that the GPU code in the program's files is known, without telling the client.
    pub(super) fn list_libraries_quietly(&mut self, pid: Pid) {
        let _ = self.survey_libraries(pid);
    }

    /// The loader's list, and what must be added to it.
    fn survey_libraries(&mut self, pid: Pid) -> Result<(LinkMaps, Vec<Library>)> {
        let (process, host) = self.process_and_host(pid)?;
        let maps = libraries::read(host, pid)?;
        let Some(gpu) = &mut process.gpu else { return Ok((maps, Vec::new())) };
        let program = (host.executable(pid)?, maps.bias);
        let files = maps.libraries.iter().map(|library| (library.name.clone(), library.bias));
        gpu.scan_files(&host.root(pid), &files.chain([program]).collect::<Vec<_>>());

        // Until the loader has a list, gdb puts the program in namespace 0, and looks for a
        // symbol only within one namespace.
        let namespace = if maps.main.is_some() { maps.namespace } else { 0 };
        let shadow = |(name, bias): (&str, u64)| {
            // The prefix makes gdb fetch the file from us, whatever its sysroot is.
            let name = format!("target:{name}").into();
            Library { name, link_map: 0, bias, dynamic: bias, namespace }
        };
        let mut added: Vec<_> = gpu.shadows().map(shadow).collect();
        // gdb assumes the loader only while the list is empty, which ours now never is.
        if maps.libraries.is_empty() && !added.is_empty() {
            added.splice(..0, maps.loader.clone().map(|loader| Library { namespace, ..loader }));
        }
        for (index, library) in added.iter_mut().enumerate() {
            library.link_map = entry_address(index + 1);
        }
        Ok((maps, added))
    }

    /// The contents of `/wavestub/PID/symbols`, which is the program with mended debug information.
    fn program_symbols(&self, name: &Path) -> Option<Arc<shadow::File>> {
        let pid = name.to_str()?.strip_prefix("/wavestub/")?.strip_suffix("/symbols")?;
        let pid = Pid::from_raw(pid.parse().ok()?);
        let gpu = self.process(pid).ok()?.gpu.as_ref()?;
        Some(Arc::new(gpu.program_symbols(&self.host.executable(pid).ok()?)?.into()))
    }

    /// The contents of a shadow, by the name that the list of libraries gave it.
    pub fn shadow_file(&self, name: &Path) -> Option<Arc<shadow::File>> {
        if let Some(file) = self.program_symbols(name) {
            return Some(file);
        }
        let mut gpus = self.processes.values().filter_map(|process| process.gpu.as_ref());
        gpus.find_map(|gpu| gpu.shadow_file(name.to_str()?, self.settings.knows_bfloat16))
    }

    /// Lets a gdb without XML, which walks the loader's list in memory, find the true names there
    /// and the shadows at its end. Call it at each stop, since the list may have changed.
    pub fn refresh_fake_link_map(&mut self, pid: Pid) {
        let is_wanted = !self.settings.reads_xml;
        let Ok(process) = self.process_mut(pid) else { return };
        process.fake_link_map = FakeLinkMap { is_due: is_wanted, ..FakeLinkMap::default() };
        if is_wanted && process.gpu.is_some() {
            self.make_fake_link_map(pid);
        }
    }

    /// With no shadows to list, the overlay waits for a read that could be of a `link_map`, so
    /// that stops stay cheap.
    pub(super) fn prepare_fake_link_map(&mut self, pid: Pid, length: usize) {
        let is_due = |process: &super::Process| process.fake_link_map.is_due;
        if length == layout::LINK_MAP_SIZE && self.process(pid).is_ok_and(is_due) {
            self.make_fake_link_map(pid);
        }
    }

    fn make_fake_link_map(&mut self, pid: Pid) {
        let Ok((maps, added)) = self.survey_libraries(pid) else { return };
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        process.fake_link_map = FakeLinkMap::new(&maps, &added);
        for library in maps.libraries.iter().filter(|it| libraries::is_renamed(host, pid, it)) {
            process.fake_link_map.rename(library);
        }
        if let Some(gpu) = &mut process.gpu {
            gpu.code_was_listed();
        }
    }

    /// A host thread that can tell the client of a change in the GPU's code, if one is due.
    pub(super) fn library_messenger(&self) -> Option<ThreadId> {
        let changed =
            |process: &super::Process| process.gpu.as_ref().is_some_and(Gpu::has_new_code);
        let pid = *self.processes.iter().find(|(_, process)| changed(process))?.0;
        // gdb must not be disturbed while it has a breakpoint out to step over it.
        let single_step = |action: &Action| action.goal == ResumeKind::Step;
        if !self.settings.non_stop && self.resume_state.actions.iter().all(single_step) {
            return None;
        }
        let is_free = |thread: &super::Thread| {
            !thread.has_pending_stop
                && match thread.goal {
                    Some(ResumeKind::Continue | ResumeKind::RangeStep(_)) => true,
                    Some(ResumeKind::Step) => !self.settings.non_stop,
                    Some(ResumeKind::Stop(_)) | None => false,
                }
        };
        let mut threads = self.host_threads().filter(|(id, _)| id.pid == pid && !is_wave(*id));
        threads.find(|(_, thread)| is_free(thread)).map(|(id, _)| id)
    }

    /// The report that makes the client read the list of libraries again, if that is due.
    pub(super) fn announce_libraries(&mut self) -> Option<StopEvent> {
        let mut thread = self.library_messenger()?;
        self.solib_thread =
            if self.settings.ignores_probes { None } else { self.make_solib_thread(thread.pid) };
        match &self.solib_thread {
            Some(solib_thread) => thread = solib_thread.thread,
            None => {
                self.pause(Selector::Thread(thread));
                self.thread(thread).filter(|thread| !thread.has_pending_stop)?;
            }
        }
        self.process_mut(thread.pid).ok()?.gpu.as_mut()?.code_was_announced(thread);
        Some(StopEvent { thread, reason: StopReason::Libraries })
    }

    fn make_solib_thread(&mut self, pid: Pid) -> Option<SolibEventThread> {
        let maps = libraries::read(self.host.as_ref(), pid).ok()?;
        let loader = maps.loader?;
        let probe =
            Elf::open(&self.host.root(pid), &loader.name)?.probe("rtld", "unmap_complete")?;
        Some(SolibEventThread {
            thread: solib_thread_id(pid),
            pc: probe.wrapping_add(loader.bias),
            namespace: maps.namespace,
        })
    }
}

/// A thread that exists only to report a change in the shadows.
///
/// With a loader that has SystemTap probes, gdb 16 and later keep their old list of libraries
/// unless the event comes from one of those probes. This thread stands on the probe after which
/// gdb rereads everything, with the probe's argument in whichever register it may be read from.
#[derive(Debug)]
pub(super) struct SolibEventThread {
    pub thread: ThreadId,
    pc: u64,
    namespace: u64,
}

impl SolibEventThread {
    pub fn register(&self, register: &RegisterInfo) -> Option<Vec<u8>> {
        match register.in_wave {
            InWave::Disguise(PC) => Some(self.pc.to_le_bytes().into()),
            InWave::Disguise(..PC) => Some(self.namespace.to_le_bytes().into()),
            _ => None,
        }
    }
}

/// Made-up `link_map`s and names, and the words of real memory that appear to lead to them.
#[derive(Debug, Default)]
pub(super) struct FakeLinkMap {
    entries: Vec<u8>,
    patches: HashMap<u64, u64>,
    /// The client needs an overlay, and none has been made since the last stop.
    is_due: bool,
}

fn entry_address(index: usize) -> u64 {
    MADE_UP + (index * ENTRY_SIZE) as u64
}

impl FakeLinkMap {
    fn new(maps: &LinkMaps, added: &[Library]) -> Self {
        let mut fake_link_map = Self::default();
        let Some(first) = added.first() else { return fake_link_map };
        // Entry 0 stands in for the program itself until the loader has a list of its own.
        fake_link_map.entries = vec![0; ENTRY_SIZE * (added.len() + 1)];
        fake_link_map.set(entry_address(0), layout::L_NAME, entry_address(0) + NAME_OFFSET);
        fake_link_map.set(entry_address(0), layout::L_NEXT, first.link_map);
        match maps.last {
            Some(last) => fake_link_map.patches.extend([(last + layout::L_NEXT, first.link_map)]),
            None => {
                fake_link_map.patches.extend(maps.debug_pointer.map(|at| (at, maps.namespace)));
                fake_link_map.patches.insert(maps.namespace + layout::R_MAP, entry_address(0));
            }
        }
        let mut previous = maps.last.unwrap_or(entry_address(0));
        for (index, library) in added.iter().enumerate() {
            let at = library.link_map;
            fake_link_map.set(at, layout::L_ADDR, library.bias);
            fake_link_map.set(at, layout::L_NAME, at + NAME_OFFSET);
            fake_link_map.set(at, layout::L_LD, library.dynamic);
            fake_link_map.set(
                at,
                layout::L_NEXT,
                added.get(index + 1).map_or(0, |next| next.link_map),
            );
            fake_link_map.set(at, layout::L_PREV, std::mem::replace(&mut previous, at));
            let name = library.name.as_os_str().as_bytes();
            fake_link_map.entries[(at + NAME_OFFSET - MADE_UP) as usize..][..name.len()]
                .copy_from_slice(name);
        }
        fake_link_map
    }

    /// Gives one of the loader's own entries this library's name.
    fn rename(&mut self, library: &Library) {
        let name = MADE_UP + self.entries.len() as u64;
        self.entries.extend(library.name.as_os_str().as_bytes());
        self.entries.resize((self.entries.len() + 1).next_multiple_of(ENTRY_SIZE), 0);
        self.patches.insert(library.link_map.wrapping_add(layout::L_NAME), name);
    }

    fn set(&mut self, entry: u64, field: u64, value: u64) {
        self.entries[(entry + field - MADE_UP) as usize..][..8]
            .copy_from_slice(&value.to_le_bytes());
    }

    /// `None` unless the address is in a made-up entry.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let rest = self.entries.get(address.checked_sub(MADE_UP)? as usize..)?;
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        (count > 0).then_some(count)
    }

    pub fn patch(&self, address: u64, bytes: &mut [u8]) {
        let read: Range<u64> = address..address.saturating_add(bytes.len() as u64);
        for (word, value) in &self.patches {
            for (at, byte) in (*word..).zip(value.to_le_bytes()).filter(|(at, _)| read.contains(at))
            {
                bytes[(at - address) as usize] = byte;
            }
        }
    }
}
