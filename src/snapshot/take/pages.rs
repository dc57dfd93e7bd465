//! Which of a process's pages have never been used. Reading those would take long, and for shared
//! memory would make the kernel allocate them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use nix::unistd::{Whence, lseek};

use crate::host::maps::{self, Flags, Mapping};
use crate::host::{Host, ThreadId};

const PAGE: u64 = 4096;
/// The bits of an entry of `pagemap` that say that the page is present, or swapped out.
const IN_USE: u64 = 3 << 62;
/// How the names of mappings of shared memory begin.
const SHARED_MEMORY: [&str; 4] = ["/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"];
/// Shared memory of up to this size is simply read.
const LITTLE: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The page is in use, or not known to be anything else.
    Used,
    Blank,
    /// This process has not touched the page, but another may have.
    Unknown,
}

pub struct Pages<'a> {
    host: &'a dyn Host,
    thread: ThreadId,
    map: Option<File>,
    flags: Flags,
}

impl<'a> Pages<'a> {
    pub fn new(host: &'a dyn Host, thread: ThreadId, flags: Flags) -> Self {
        let map = File::open(format!("/proc/{}/pagemap", thread.tid)).ok();
        let mut pages = Self { host, thread, map, flags };
        // A sandbox may say of every page that it is absent.
        let read = crate::host::libraries::program_headers(host, thread.pid).ok();
        let read = read.filter(|at| host.read_u64(thread.pid, *at).is_ok());
        if read.is_none_or(|at| pages.are_absent(&(at..at + 1))) {
            pages.map = None;
        }
        pages
    }

    fn are_absent(&self, range: &Range<u64>) -> bool {
        let first = range.start / PAGE;
        let mut entries = vec![0; 8 * (range.end.div_ceil(PAGE) - first) as usize];
        self.map.as_ref().is_some_and(|map| map.read_exact_at(&mut entries, 8 * first).is_ok())
            && entries.as_chunks().0.iter().all(|entry| u64::from_le_bytes(*entry) & IN_USE == 0)
    }

    /// Tells the use of parts of a mapping.
    pub fn of(&self, mapping: &Mapping) -> impl Fn(&Range<u64>) -> Use {
        let (Range { start, end }, name) = (mapping.range.clone(), mapping.name.to_string_lossy());
        let is_own =
            name.is_empty() || ["[heap", "[stack", "[anon:"].iter().any(|it| name.starts_with(it));
        // With userfaultfd the program supplies absent pages by itself.
        let is_own = is_own && !mapping.is_shared && !self.flags.has(mapping, "um");
        let is_shared = mapping.is_shared
            && end - start > LITTLE
            && SHARED_MEMORY.iter().any(|prefix| name.starts_with(prefix));
        let open = || maps::open(self.thread.tid, &self.host.root(self.thread.pid), &mapping.name);
        let is_it = |file: &File| file.metadata().is_ok_and(|it| it.ino() == mapping.inode);
        let file = is_shared.then(open).flatten().filter(is_it);
        move |part| {
            let offset = |address: u64| (mapping.offset + (address - start)) as i64;
            match file.as_ref().map(|file| lseek(file, offset(part.start), Whence::SeekData)) {
                Some(Ok(data)) if data >= offset(part.end) => Use::Blank,
                Some(Err(nix::Error::ENXIO)) => Use::Blank,
                None if is_own && self.are_absent(part) => Use::Blank,
                None if is_shared && self.are_absent(part) => Use::Unknown,
                _ => Use::Used,
            }
        }
    }
}
