//! A process as a GPU's driver sees it, while no thread may be started for the driver's sake.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::gpu::{self, Program};
use crate::host::elf::Elf;
use crate::host::{Host, Pid, libraries};

/// Gives a driver the libraries and memory of a process. A driver that is met as it loads needs
/// nothing more.
pub struct ProgramAccess<'a> {
    host: &'a mut dyn Host,
    pid: Pid,
}

impl<'a> ProgramAccess<'a> {
    pub fn new(host: &'a mut dyn Host, pid: Pid) -> Self {
        Self { host, pid }
    }
}

pub fn failed(error: impl ToString) -> gpu::Error {
    gpu::Error::Request(error.to_string())
}

impl Program for ProgramAccess<'_> {
    fn files(&mut self) -> Vec<(PathBuf, u64)> {
        let Ok(maps) = libraries::read(self.host, self.pid) else { return Vec::new() };
        let program = self.host.executable(self.pid).ok().map(|path| (path, maps.bias));
        maps.libraries.into_iter().map(|it| (it.name, it.bias)).chain(program).collect()
    }

    fn open(&mut self, file: &Path) -> Option<Elf> {
        Elf::open(&self.host.root(self.pid), file)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> gpu::Result<()> {
        self.host.read_exact(self.pid, address, buffer).map_err(failed)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> gpu::Result<()> {
        self.host.write(self.pid, address, data).map_err(failed)
    }

    fn call(&mut self, _: u64) -> gpu::Result<()> {
        Err(failed("a driver's function can be called only at a late attach and at a detach"))
    }

    fn run_until(&mut self, _: Duration, is_done: &mut dyn FnMut() -> bool) -> bool {
        is_done()
    }
}
