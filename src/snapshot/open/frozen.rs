//! A stored device behind the traits of a live one. It refuses all that would change it.

use std::collections::VecDeque;

use super::FROZEN;
use crate::diagnosis::Finding;
use crate::gpu::{
    Backend, Device, Error, Event, Launch, Launcher, LoadedCode, Result, Resume, Stop,
    StoredDevice, Wakeups,
};
use crate::host::Pid;
use crate::isa::{Apertures, Bundle, Image, Isa, WaveId, WaveInfo, WaveState};

pub fn backend(device: Box<dyn StoredDevice>) -> Box<dyn Backend> {
    Box::new(Holder { isa: device.isa(), targets: device.targets(), device: Some(device) })
}

struct Holder {
    isa: &'static dyn Isa,
    targets: Vec<String>,
    /// Until the one process has it.
    device: Option<Box<dyn StoredDevice>>,
}

struct Frozen {
    stored: Box<dyn StoredDevice>,
    /// What the debugger has yet to hear of.
    code: VecDeque<LoadedCode>,
}

fn refusal() -> Error {
    Error::Request(FROZEN.into())
}

impl Backend for Holder {
    fn isa(&self) -> &'static dyn Isa {
        self.isa
    }

    fn check(&mut self) -> Vec<Finding> {
        Vec::new()
    }

    fn targets(&self) -> Vec<String> {
        self.targets.clone()
    }

    fn open(&mut self, _: Pid) -> Result<Box<dyn Device>> {
        let mut stored = self.device.take().ok_or_else(refusal)?;
        Ok(Box::new(Frozen { code: stored.take_code().into(), stored }))
    }
}

impl Device for Frozen {
    fn name(&self) -> String {
        self.stored.name()
    }

    fn apertures(&self) -> Option<Apertures> {
        self.stored.apertures()
    }

    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        let was_loaded = |image: &Image| self.stored.targets().contains(&image.target);
        bundle.images.iter().rposition(was_loaded).or(bundle.images.len().checked_sub(1))
    }

    fn wakeups<'a>(&'a self, _: &mut Wakeups<'a>) {}

    fn poll(&mut self) -> Result<Option<Event>> {
        Ok(self.code.pop_front().map(Event::CodeLoaded))
    }

    fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        Ok(Vec::new())
    }

    fn resume(&mut self, _: &Resume) -> Result<()> {
        Err(refusal())
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        Ok(self.stored.waves())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        self.stored.wave(id).ok_or_else(|| Error::Request("the snapshot has no such wave".into()))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        Ok(self.stored.launches())
    }

    fn launcher(&self, launch: u64) -> Launcher {
        self.stored.launcher(launch)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.stored.read(address, buffer)
    }

    fn write(&mut self, _: u64, _: &[u8]) -> Result<usize> {
        Err(refusal())
    }

    fn insert_breakpoint(&mut self, _: u64) -> Result<()> {
        Err(refusal())
    }

    fn remove_breakpoint(&mut self, _: u64) -> Result<()> {
        Ok(())
    }

    fn detach(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
