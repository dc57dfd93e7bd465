//! Gets the stand-in into programs, and knows which processes have it.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::wire::SOCKET_VARIABLE;
use crate::gpu::Wakeups;
use crate::host::procfs::{environment, is_dead};
use crate::host::{Pid, namespace};

macro_rules! built {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))),*]
    };
}

/// What `build.rs` made. The loader looks for no file whose soname it has already loaded, so these
/// take the real library's place wherever that is, or is not.
static LIBRARIES: [(&str, &[u8]); 3] =
    built!["libwavestub-hip.so", "libamdhip64.so.5", "libamdhip64.so.6"];

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";
/// How often to wake while the server stays only for processes that have not connected.
const HEIR_CHECK: Duration = Duration::from_millis(200);

pub struct Preload {
    files: Vec<File>,
    socket: String,
    /// Processes that were found to have our environment.
    descendants: RefCell<Vec<Pid>>,
}

impl Preload {
    pub fn new(socket: &str) -> io::Result<Self> {
        let files = LIBRARIES.iter().map(|(name, bytes)| sealed_file(name, bytes));
        let files = files.collect::<io::Result<_>>()?;
        Ok(Self { files, socket: socket.into(), descendants: RefCell::default() })
    }

    /// The user's own preloads stay first, so that those which wrap HIP calls still see them.
    pub fn environment(&self, inherited: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
        let theirs = inherited.iter().rfind(|(name, _)| name == PRELOAD_VARIABLE);
        let mut list = theirs.map(|(_, value)| value.clone()).unwrap_or_default();
        for file in &self.files {
            if !list.is_empty() {
                list.push(":");
            }
            // Not `/proc/self`: gdb opens these too, and children need inherit no descriptor.
            list.push(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
        }
        vec![(PRELOAD_VARIABLE.into(), list), (SOCKET_VARIABLE.into(), self.socket.clone().into())]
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
        environment(pid)
            .iter()
            .any(|(name, value)| name == SOCKET_VARIABLE && *value == *self.socket)
    }
}

fn sealed_file(name: &str, bytes: &[u8]) -> io::Result<File> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(memfd_create(name, flags)?);
    file.write_all(bytes)?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(file)
}
