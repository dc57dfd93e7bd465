//! A made-up continuation of the loader's list in memory.
//!
//! A gdb without XML walks the loader's list itself. This lets it find the libraries' true names
//! there, and the shadows at the end.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::libraries::{ENTRY_SIZE, entry_address, with_shadows};
use crate::debugger::Debugger;
use crate::host::Pid;
use crate::host::libraries::{self, Library, LinkMaps, layout};
use crate::shadow::address_map::LINK_MAPS;

/// Where in a made-up entry its name starts.
const NAME_OFFSET: u64 = 0x40;

/// The fake link map of each process that has had a stop reported.
#[derive(Debug, Default)]
pub struct FakeLinkMaps(BTreeMap<Pid, Option<FakeLinkMap>>);

impl FakeLinkMaps {
    /// Makes a process's map anew. Call it at each stop, since the loader's list may have changed.
    ///
    /// With no shadows to list, the work waits for [`FakeLinkMaps::prepare`], so that stops stay
    /// cheap.
    pub fn refresh(&mut self, debugger: &mut Debugger, pid: Pid) {
        self.0.retain(|pid, _| debugger.origin(*pid).is_some());
        if debugger.origin(pid).is_some() {
            let map =
                if debugger.gpu(pid).is_some() { FakeLinkMap::of(debugger, pid) } else { None };
            self.0.insert(pid, map);
        }
    }

    /// Makes a map that is still due, if a read of this length could be of a `link_map`.
    pub fn prepare(&mut self, debugger: &mut Debugger, pid: Pid, length: usize) {
        if length == layout::LINK_MAP_SIZE
            && let Some(map @ None) = self.0.get_mut(&pid)
        {
            *map = FakeLinkMap::of(debugger, pid);
        }
    }

    /// Returns how many bytes were read, or `None` unless the address is in a made-up entry.
    pub fn read(&self, pid: Pid, address: u64, buffer: &mut [u8]) -> Option<usize> {
        self.0.get(&pid)?.as_ref()?.read(address, buffer)
    }

    /// Makes bytes that were read from real memory lead to the made-up entries.
    pub fn patch(&self, pid: Pid, address: u64, bytes: &mut [u8]) {
        if let Some(Some(map)) = self.0.get(&pid) {
            map.patch(address, bytes);
        }
    }
}

/// Made-up `link_map`s and names, and the words of real memory that appear to lead to them.
#[derive(Debug, Default)]
struct FakeLinkMap {
    entries: Vec<u8>,
    patches: HashMap<u64, u64>,
}

impl FakeLinkMap {
    fn of(debugger: &mut Debugger, pid: Pid) -> Option<Self> {
        let (maps, added) = with_shadows(debugger, pid).ok()?;
        let mut map = Self::new(&maps, &added);
        let host = &*debugger.host();
        let is_renamed = |library: &&Library| libraries::is_renamed(host, pid, library);
        for library in maps.libraries.iter().filter(is_renamed) {
            map.rename(library);
        }
        if let Some(gpu) = debugger.gpu_mut(pid) {
            gpu.code_was_listed();
        }
        Some(map)
    }

    fn new(maps: &LinkMaps, added: &[Library]) -> Self {
        let mut map = Self::default();
        let Some(first) = added.first() else { return map };
        // Entry 0 stands in for the program itself until the loader has a list of its own.
        map.entries = vec![0; ENTRY_SIZE * (added.len() + 1)];
        map.set(entry_address(0), layout::L_NAME, entry_address(0) + NAME_OFFSET);
        map.set(entry_address(0), layout::L_NEXT, first.link_map);
        match maps.last {
            Some(last) => map.patches.extend([(last + layout::L_NEXT, first.link_map)]),
            None => {
                map.patches.extend(maps.debug_pointer.map(|at| (at, maps.namespace)));
                map.patches.insert(maps.namespace + layout::R_MAP, entry_address(0));
            }
        }
        let mut previous = maps.last.unwrap_or(entry_address(0));
        for (index, library) in added.iter().enumerate() {
            let at = library.link_map;
            map.set(at, layout::L_ADDR, library.bias);
            map.set(at, layout::L_NAME, at + NAME_OFFSET);
            map.set(at, layout::L_LD, library.dynamic);
            map.set(at, layout::L_NEXT, added.get(index + 1).map_or(0, |next| next.link_map));
            map.set(at, layout::L_PREV, std::mem::replace(&mut previous, at));
            let name = library.name.as_os_str().as_bytes();
            map.entries[(at + NAME_OFFSET - LINK_MAPS.start) as usize..][..name.len()]
                .copy_from_slice(name);
        }
        map
    }

    /// Gives one of the loader's own entries this library's name.
    fn rename(&mut self, library: &Library) {
        let name = LINK_MAPS.start + self.entries.len() as u64;
        self.entries.extend(library.name.as_os_str().as_bytes());
        self.entries.resize((self.entries.len() + 1).next_multiple_of(ENTRY_SIZE), 0);
        self.patches.insert(library.link_map.wrapping_add(layout::L_NAME), name);
    }

    fn set(&mut self, entry: u64, field: u64, value: u64) {
        self.entries[(entry + field - LINK_MAPS.start) as usize..][..8]
            .copy_from_slice(&value.to_le_bytes());
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let rest = self.entries.get(address.checked_sub(LINK_MAPS.start)? as usize..)?;
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        (count > 0).then_some(count)
    }

    fn patch(&self, address: u64, bytes: &mut [u8]) {
        let read: Range<u64> = address..address.saturating_add(bytes.len() as u64);
        for (word, value) in &self.patches {
            for (at, byte) in (*word..).zip(value.to_le_bytes()).filter(|(at, _)| read.contains(at))
            {
                bytes[(at - address) as usize] = byte;
            }
        }
    }
}
