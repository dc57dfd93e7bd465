//! The files that gdb would fetch: the program, its libraries and their debug information.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::skeleton;
use super::store::{Need, Store};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::libraries::{self, LinkMaps, layout};
use crate::host::maps::{self, Mapping};
use crate::host::{Host, ThreadId, relative};
use crate::snapshot::index::{BlobId, Name};
use crate::snapshot::{Error, Result};

/// gdb finds the vDSO and answers `info proc` from these.
const IN_PROC: [&str; 4] = ["maps", "status", "stat", "cmdline"];
/// The bytes kept of each of the loader's records: more than the public part of an `r_debug` or
/// `link_map`, and than a library's usual name.
const RECORD: u64 = 1024;
/// A library is large if it would take more than one part in so many of the room that is left.
const LARGE_PARTS: u64 = 8;

pub struct Files<'a> {
    host: &'a dyn Host,
    thread: ThreadId,
    root: Root,
    program: PathBuf,
    links: LinkMaps,
    /// The name that gdb knows a library by, and the one that its mappings have.
    libraries: Vec<(PathBuf, PathBuf)>,
    stored: BTreeMap<PathBuf, BlobId>,
    /// The libraries of which only a skeleton is stored.
    skeletons: BTreeMap<PathBuf, BlobId>,
    left_out: BTreeSet<PathBuf>,
}

impl<'a> Files<'a> {
    pub fn list(host: &'a dyn Host, thread: ThreadId, mappings: &[Mapping]) -> Self {
        let pid = thread.pid;
        let links = libraries::read(host, pid).unwrap_or_default();
        let names = |library: &libraries::Library| {
            let mapping = mappings.iter().find(|it| it.range.contains(&library.dynamic))?;
            let name = if library.name.is_absolute() {
                library.name.clone()
            } else {
                relative::beside(&library.name, &mapping.name)
            };
            mapping.name.is_absolute().then(|| (name, mapping.name.clone()))
        };
        Self {
            host,
            thread,
            root: host.root(pid),
            program: host.executable(pid).unwrap_or_default(),
            libraries: links.loader.iter().chain(&links.libraries).filter_map(names).collect(),
            links,
            stored: BTreeMap::new(),
            skeletons: BTreeMap::new(),
            left_out: BTreeSet::new(),
        }
    }

    /// The memory from which the list of libraries is read.
    pub fn loader_data(&self) -> Vec<Range<u64>> {
        let (links, pid) = (&self.links, self.thread.pid);
        let libraries = || links.libraries.iter();
        let entries = || libraries().map(|library| library.link_map).chain(links.main);
        let name = |entry: u64| self.host.read_u64(pid, entry.wrapping_add(layout::L_NAME)).ok();
        let starts = entries()
            .chain(entries().filter_map(name))
            .chain(libraries().map(|library| library.namespace))
            .chain(libraries::program_headers(self.host, pid).ok());
        let dynamic = links.debug_pointer.map(|at| at.saturating_sub(RECORD)..at + RECORD);
        starts.map(|start| start..start.saturating_add(RECORD)).chain(dynamic).collect()
    }

    /// Opens the file that was mapped, though another may have its name by now.
    fn open(&self, mapped: &Path) -> Option<File> {
        maps::open(self.thread.tid, &self.root, mapped)
    }

    /// The blob of the file that is mapped here, and that file.
    pub fn behind(&self, mapping: &Mapping) -> Option<(BlobId, File)> {
        Some((*self.stored.get(&mapping.name)?, self.open(&mapping.name)?))
    }

    fn store(&mut self, store: &mut Store, name: &Path, file: &File, need: Need) -> Result<()> {
        let size = match file.metadata() {
            Ok(metadata) if metadata.is_file() && !self.stored.contains_key(name) => metadata.len(),
            _ => return Ok(()),
        };
        let fill = |offset: u64, buffer: &mut [u8]| {
            let count = buffer.len().min(size.saturating_sub(offset) as usize);
            file.read_exact_at(&mut buffer[..count], offset).ok().map(|()| count)
        };
        let is_tried = need == Need::Required || store.may_fit(size);
        match if is_tried { store.add_all(need, fill)? } else { None } {
            Some(blob) => drop(self.stored.insert(name.into(), blob)),
            None => drop(self.left_out.insert(name.into())),
        }
        Ok(())
    }

    pub fn store_program(&mut self, store: &mut Store) -> Result<()> {
        let (ThreadId { pid, tid }, name) = (self.thread, self.program.clone());
        let file = File::open(format!("/proc/{tid}/exe")).map_err(|error| {
            Error(format!("cannot read {} for the snapshot: {error}", name.display()))
        })?;
        self.store(store, &name, &file, Need::Required)?;
        for name in IN_PROC {
            let text = std::fs::read(format!("/proc/{tid}/{name}")).unwrap_or_default();
            let paths = [format!("/proc/{pid}/{name}"), format!("/proc/{pid}/task/{pid}/{name}")];
            if let Some(blob) = store.add(&text, Need::Required)? {
                self.stored.extend(paths.map(|path| (path.into(), blob)));
            }
        }
        Ok(())
    }

    /// Stores the libraries that stacks go through, and of the large ones what it takes to unwind.
    pub fn store_for_stacks(&mut self, store: &mut Store, used: &BTreeSet<PathBuf>) -> Result<()> {
        for (name, mapped) in self.libraries.clone().into_iter().filter(|it| used.contains(&it.1)) {
            let Some(file) = self.open(&mapped) else { continue };
            let most = store.room() / LARGE_PARTS;
            match Elf::map(&file).filter(|it| it.bytes().len() as u64 > most) {
                Some(large) => {
                    let skeleton = skeleton::for_stacks(large.bytes(), most);
                    self.store_skeleton(store, name, skeleton, Need::Wanted)?;
                }
                None => self.store(store, &mapped, &file, Need::Wanted)?,
            }
        }
        Ok(())
    }

    fn store_skeleton(
        &mut self,
        store: &mut Store,
        name: PathBuf,
        bytes: Option<Vec<u8>>,
        need: Need,
    ) -> Result<()> {
        let bytes = bytes.filter(|it| need == Need::Required || store.may_fit(it.len() as u64));
        let blob = bytes.map(|it| store.add(&it, need)).transpose()?.flatten();
        self.skeletons.extend(blob.map(|blob| (name, blob)));
        Ok(())
    }

    /// Stores the mere outline of each library that has been left out.
    pub fn store_outlines(&mut self, store: &mut Store) -> Result<()> {
        for (name, mapped) in self.libraries.clone() {
            if !self.stored.contains_key(&name) && !self.skeletons.contains_key(&name) {
                let file = self.open(&mapped).as_ref().and_then(Elf::map);
                let outline = file.and_then(|it| skeleton::with(it.bytes(), &[]));
                self.store_skeleton(store, name, outline, Need::Required)?;
            }
        }
        Ok(())
    }

    /// Stores the libraries in the loader's order, in which those that the program itself names
    /// come early.
    pub fn store_libraries(&mut self, store: &mut Store) -> Result<()> {
        for (name, mapped) in self.libraries.clone() {
            if let Some(file) = self.open(&mapped) {
                self.store(store, &mapped, &file, Need::Wanted)?;
            }
            if let Some(&blob) = self.stored.get(&mapped) {
                self.stored.entry(name).or_insert(blob);
            }
        }
        Ok(())
    }

    pub fn store_debug_files(&mut self, store: &mut Store) -> Result<()> {
        let program = (self.program.clone(), self.program.clone());
        for (name, mapped) in [program].into_iter().chain(self.libraries.clone()) {
            let file = self.open(&mapped).filter(|_| self.stored.contains_key(&mapped));
            let places = file.as_ref().and_then(Elf::map).map(|elf| elf.debug_files(&name));
            let open = |place: PathBuf| Some((self.root.open_to_read(&place).ok()?, place));
            if let Some((file, place)) = places.into_iter().flatten().find_map(open) {
                self.store(store, &place, &file, Need::Wanted)?;
            }
        }
        Ok(())
    }

    pub fn left_out(&self) -> Option<String> {
        let count = self.left_out.iter().filter(|name| !self.stored.contains_key(*name)).count();
        (count > 0).then(|| format!("{count} library or debug files"))
    }

    pub fn finish(self) -> BTreeMap<Name, BlobId> {
        self.skeletons
            .iter()
            .chain(&self.stored)
            .map(|(path, blob)| (Name::of_file(path), *blob))
            .collect()
    }
}
