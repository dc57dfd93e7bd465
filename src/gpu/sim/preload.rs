//! Gets the stand-in into programs, and knows which processes have it.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::files::{CODE, NAMES, PLACEHOLDER, SOCKET_PLACEHOLDER};
use crate::gpu::Wakeups;
use crate::host::elf::Elf;
use crate::host::procfs::{environment, is_dead};
use crate::host::{Pid, maps, namespace};

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// What `build.rs` has made for each of [`NAMES`]. The loader looks for no file whose soname it has
/// already loaded, so these take the real library's place wherever that is, or is not.
static LIBRARIES: [&[u8]; NAMES.len()] = [
    built!("libwavestub-hip.so"),
    built!("libamdhip64.so.5"),
    built!("libamdhip64.so.6"),
    built!("libamdhip64.so.7"),
    built!("libamdhip64.so"),
];

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";
/// AddressSanitizer refuses to run unless it is the first library, lest another take its functions'
/// place. The stand-in has none of them.
const SANITIZER_OPTION: (&str, &str) = ("ASAN_OPTIONS", "verify_asan_link_order=0");
/// How often to wake while the server stays only for processes that have not connected.
const HEIR_CHECK: Duration = Duration::from_millis(200);

pub struct Preload {
    /// Programs open these by their paths, for as long as the server has them.
    files: Vec<File>,
    /// Their paths, by the id that this process had when it made them.
    paths: Vec<String>,
    /// Processes that were found to have our environment.
    descendants: RefCell<Vec<Pid>>,
}

impl Preload {
    pub fn new(socket: &str) -> io::Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let files = NAMES.iter().map(|name| memfd_create(*name, flags).map(File::from));
        let files = files.collect::<nix::Result<Vec<_>>>()?;
        let paths = Vec::from_iter(files.iter().map(path_of));
        for (mut file, bytes) in files.iter().zip(LIBRARIES) {
            let mut bytes = bytes.to_vec();
            fill_in(&mut bytes, &SOCKET_PLACEHOLDER, &[socket.into()]);
            fill_in(&mut bytes, &PLACEHOLDER, &paths);
            file.write_all(&bytes)?;
            let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
            fcntl(file, FcntlArg::F_ADD_SEALS(seals))?;
        }
        Ok(Self { files, paths, descendants: RefCell::default() })
    }

    /// The user's own preloads stay first, so that those which wrap HIP calls still see them.
    pub fn environment(&self, inherited: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
        let append = |(name, ours): (&str, &str)| {
            let theirs = inherited.iter().rfind(|(other, _)| other == name);
            let mut list = theirs.map(|(_, value)| value.clone()).unwrap_or_default();
            if !list.to_string_lossy().contains(ours) {
                list.extend([if list.is_empty() { "" } else { ":" }, ours].map(OsStr::new));
            }
            (name.into(), list)
        };
        [(PRELOAD_VARIABLE, &*self.paths.join(":")), SANITIZER_OPTION].map(append).into()
    }

    /// Whether a process could load the libraries, and then call on the server.
    pub fn reaches(&self, pid: Pid) -> bool {
        let inode = |file: io::Result<std::fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        let is_shared =
            |kind| namespace::identity(pid, kind) == namespace::identity(Pid::this(), kind);
        let seen = std::fs::metadata(format!("/proc/{pid}/root{}", self.paths[CODE]));
        // A 32-bit program is not mapped.
        let is_other_kind = File::open(format!("/proc/{pid}/exe"))
            .is_ok_and(|file| Elf::map(&file).is_none())
            || maps::read(pid)
                .iter()
                .any(|mapping| mapping.name.to_string_lossy().contains("musl"));
        inode(seen) == inode(self.files[CODE].metadata())
            && namespace::owner(pid) == namespace::owner(Pid::this())
            && ["user", "net"].into_iter().all(is_shared)
            && !is_other_kind
    }

    /// Whether a process lives that has our environment, and so may yet call on us.
    pub fn has_descendants(&self) -> bool {
        let mut descendants = self.descendants.borrow_mut();
        // Known ones are not read again, since an environment reads as empty during `exec`.
        descendants.retain(|&pid| !is_dead(pid));
        if descendants.is_empty() {
            descendants.extend(namespace::processes().filter(|&pid| self.is_descendant(pid)));
        }
        !descendants.is_empty()
    }

    pub fn wakeups(&self, wakeups: &mut Wakeups<'_>) {
        let mut descendants = self.descendants.borrow_mut();
        if !descendants.is_empty() {
            wakeups.no_later_than(HEIR_CHECK);
            descendants.retain(|&pid| !is_dead(pid));
        }
    }

    fn is_descendant(&self, pid: Pid) -> bool {
        let lists = environment(pid).into_iter().filter(|(name, _)| name == PRELOAD_VARIABLE);
        let mut files = lists.flat_map(|(_, list)| Vec::from_iter(std::env::split_paths(&list)));
        files.any(|file| file.as_os_str() == self.paths[CODE].as_str())
    }
}

/// Not under `/proc/self`: gdb opens these too, and children need inherit no descriptor.
fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// Replaces the placeholders in a built file with these C strings in turn.
fn fill_in(file: &mut [u8], placeholder: &[u8], texts: &[String]) {
    for (at, text) in
        Vec::from_iter(memchr::memmem::find_iter(file, placeholder)).into_iter().zip(texts)
    {
        let place = &mut file[at..][..placeholder.len()];
        place.fill(0);
        place[..text.len()].copy_from_slice(text.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::super::files::alias_for;
    use super::*;

    #[test]
    fn each_name_of_the_runtime_leads_to_the_alias_of_its_version() {
        let alias = |name: &str| alias_for(name.as_bytes()).map(|index| NAMES[index]);
        assert_eq!(alias("libamdhip64.so.5.2.21153"), Some("libamdhip64.so.5"));
        assert_eq!(alias("libamdhip64-0ab1c2.so.7"), Some("libamdhip64.so.7"));
        assert_eq!(alias("libamdhip64.so.60"), Some("libamdhip64.so"));
        assert_eq!([alias("libamdhip64.a"), alias("libamd_comgr.so")], [None; 2]);
    }
}
