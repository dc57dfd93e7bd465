//! A snapshot's threads, memory and files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::sys::eventfd::EventFd;

use super::{Contents, FROZEN};
use crate::bytes::little_endian;
use crate::host::files::{Archive, Root};
use crate::host::{
    Effect, Error, Event, HardwarePoint, Host, Launch, Memory, Pid, Result, ResumeMode, Signal,
    ThreadDetails, ThreadId, arch,
};
use crate::snapshot::index::{BlobId, Name, Thread};
use crate::tdesc::Feature;

pub struct Stored {
    contents: Rc<Contents>,
    /// The register features of the machine that the snapshot was taken on.
    features: Vec<Feature>,
    /// The names of the features' registers, in order.
    names: Vec<String>,
    files: Rc<Files>,
    /// A descriptor that never becomes readable.
    notifier: EventFd,
}

impl Stored {
    pub(super) fn new(contents: Rc<Contents>) -> crate::snapshot::Result<Self> {
        let registers = &contents.index.threads[0].registers;
        let is_there = |feature: &Feature| {
            feature.registers.iter().all(|spec| registers.contains_key(&spec.name))
        };
        let all = arch::all_features();
        if !all[..arch::ASSUMED_FEATURES].iter().all(is_there) {
            return Err(contents.reader.damaged("it lacks the registers of an x86-64 thread"));
        }
        let features: Vec<_> = all.into_iter().filter(is_there).collect();
        let names =
            features.iter().flat_map(|it| &it.registers).map(|it| it.name.clone()).collect();
        let notifier = EventFd::new().map_err(|errno| {
            crate::snapshot::Error(format!("cannot open the snapshot: {}", errno.desc()))
        })?;
        let files = Rc::new(Files { contents: Rc::clone(&contents), unpacked: RefCell::default() });
        Ok(Self { contents, features, names, files, notifier })
    }

    fn thread(&self, id: ThreadId) -> Result<&Thread> {
        let found = self.contents.index.threads.iter().find(|it| it.tid == id.tid.as_raw());
        found.ok_or_else(|| Error::request(format!("the snapshot has no thread {id}")))
    }

    fn register(&self, id: ThreadId, name: &str) -> Result<&[u8]> {
        let value = self.thread(id)?.registers.get(name).map(Vec::as_slice);
        value.ok_or_else(|| Error::request(format!("the snapshot lacks {name}")))
    }
}

fn frozen<T>() -> Result<T> {
    Err(Error::request(FROZEN))
}

impl Memory for Stored {
    fn read(&self, _: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
        match self.contents.read(&self.contents.index.memory, address, buffer) {
            Ok(0) if !buffer.is_empty() => {
                Err(Error::request(format!("the snapshot has no memory at {address:#x}")))
            }
            result => result.map_err(|error| Error::request(error.to_string())),
        }
    }
}

impl Host for Stored {
    fn features(&self) -> &[Feature] {
        &self.features
    }

    fn refusal_to_run(&self) -> Option<&'static str> {
        Some(FROZEN)
    }

    fn launch(&mut self, _: &Launch) -> Result<Pid> {
        frozen()
    }

    fn environment(&self, _: Pid) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    fn set_environment(&mut self, _: Pid, _: &[(OsString, OsString)]) -> Result<()> {
        frozen()
    }

    fn attach(&mut self, pid: Pid) -> Result<Vec<(ThreadId, Event)>> {
        if pid.as_raw() != self.contents.index.pid {
            return frozen();
        }
        let stop = |it: &Thread| (ThreadId { pid, tid: Pid::from_raw(it.tid) }, Event::Paused);
        Ok(self.contents.index.threads.iter().map(stop).collect())
    }

    fn detach(&mut self, _: Pid, _: &[(ThreadId, Signal)]) -> Result<()> {
        Ok(())
    }

    fn kill(&mut self, _: Pid) -> Result<()> {
        Ok(())
    }

    fn resume(&mut self, _: ThreadId, _: ResumeMode, _: Option<Signal>) -> Result<()> {
        frozen()
    }

    fn run_in_range(&mut self, _: ThreadId, _: u64, _: &[u8]) -> bool {
        false
    }

    fn emulate_instruction(&mut self, _: ThreadId, _: &[u8]) -> bool {
        false
    }

    fn park(&mut self, _: ThreadId) -> bool {
        false
    }

    fn send(&mut self, _: ThreadId, _: Signal) {}

    fn pause(&mut self, _: ThreadId) {}

    fn notifier(&self) -> BorrowedFd<'_> {
        self.notifier.as_fd()
    }

    fn next_event(&mut self, _: bool) -> Option<(ThreadId, Event)> {
        None
    }

    fn event_of(&mut self, _: ThreadId) -> Option<(ThreadId, Event)> {
        None
    }

    fn pc(&mut self, id: ThreadId) -> Result<u64> {
        self.register(id, arch::PC_NAME).map(little_endian)
    }

    fn set_pc(&mut self, _: ThreadId, _: u64) -> Result<()> {
        frozen()
    }

    fn thread_pointer(&mut self, id: ThreadId) -> Result<u64> {
        self.register(id, arch::THREAD_POINTER_NAME).map(little_endian)
    }

    fn read_register(&mut self, id: ThreadId, number: usize, value: &mut [u8]) -> Result<()> {
        let stored = self.register(id, self.names.get(number).map_or("a register", |name| name))?;
        let fits = stored.len() == value.len();
        fits.then(|| value.copy_from_slice(stored))
            .ok_or_else(|| Error::request("the snapshot has a register of a wrong size"))
    }

    fn write_register(&mut self, _: ThreadId, _: usize, _: &[u8]) -> Result<()> {
        frozen()
    }

    fn write(&mut self, _: Pid, _: u64, _: &[u8]) -> Result<()> {
        frozen()
    }

    fn can_access(&self, pid: Pid, address: u64) -> bool {
        self.read(pid, address, &mut [0]).is_ok()
    }

    fn set_hardware_points(&mut self, _: Pid, _: &[HardwarePoint]) -> Result<()> {
        frozen()
    }

    fn effect_of(&mut self, _: ThreadId, _: &[u8]) -> Effect {
        Effect::Writes(Vec::new())
    }

    fn signal_info(&mut self, id: ThreadId) -> Result<Vec<u8>> {
        let info = self.thread(id)?.signal_info.clone();
        info.ok_or_else(|| Error::request(format!("thread {id} had no signal")))
    }

    fn set_signal_info(&mut self, _: ThreadId, _: &[u8]) -> Result<()> {
        frozen()
    }

    fn auxiliary_vector(&self, _: Pid) -> Result<Vec<u8>> {
        Ok(self.contents.index.auxiliary_vector.clone())
    }

    fn executable(&self, _: Pid) -> Result<PathBuf> {
        Ok(self.contents.index.program.path())
    }

    fn describe(&mut self, id: ThreadId) -> ThreadDetails {
        let details =
            |it: &Thread| ThreadDetails { name: it.name.clone(), core: it.core, handle: it.handle };
        self.thread(id).map(details).unwrap_or_default()
    }

    fn root(&self, _: Pid) -> Root {
        self.own_root()
    }

    /// The snapshot's own files. This machine's files and processes have nothing to do with them.
    fn own_root(&self) -> Root {
        Root::Archive(self.files.clone())
    }
}

/// A snapshot's files. Each is unpacked when it is first opened, into a file with no name.
#[derive(Debug)]
struct Files {
    contents: Rc<Contents>,
    unpacked: RefCell<HashMap<BlobId, File>>,
}

impl Files {
    fn unpack(&self, id: BlobId) -> io::Result<File> {
        let file = tempfile::tempfile()?;
        let blob = self.contents.blob(id).map_err(io::Error::other)?;
        for chunk in self.contents.reader.chunks(blob).map_err(io::Error::other)? {
            let (offset, chunk) = chunk.map_err(io::Error::other)?;
            file.write_all_at(&chunk, offset)?;
        }
        file.set_len(blob.size)?;
        Ok(file)
    }
}

impl Archive for Files {
    fn open(&self, path: &Path) -> io::Result<File> {
        let id = *self.contents.index.files.get(&Name::of_file(path)).ok_or(nix::Error::ENOENT)?;
        let mut unpacked = self.unpacked.borrow_mut();
        if let Some(file) = unpacked.get(&id) {
            return file.try_clone();
        }
        let file = self.unpack(id).inspect_err(|error| {
            let text = format!("cannot unpack {path:?} into the directory TMPDIR names: {error}");
            crate::logging::tell(&crate::logging::printable(&format!("wavestub: {text}\n")));
        })?;
        unpacked.entry(id).or_insert(file).try_clone()
    }
}
