//! How gdb is made to read the list of libraries again when the GPU's code has changed.

use super::waves::{PC, solib_event_thread};
use crate::debugger::{InWave, RegisterInfo};
use crate::host::elf::Elf;
use crate::host::{Host, Pid, ThreadId, libraries};

/// A thread that exists only to report a change in the shadows.
///
/// With a loader that has SystemTap probes, gdb 16 and later keep their old list of libraries
/// unless the event comes from one of those probes. This thread stands on the probe after which
/// gdb rereads everything, with the probe's argument in whichever register it may be read from.
#[derive(Debug)]
pub struct SolibEventThread {
    id: ThreadId,
    pc: u64,
    namespace: u64,
}

impl SolibEventThread {
    /// `None` if the process's loader has no probes.
    pub fn new(host: &dyn Host, pid: Pid) -> Option<Self> {
        let maps = libraries::read(host, pid).ok()?;
        let loader = maps.loader?;
        let probe = Elf::open(&host.root(pid), &loader.name)?.probe("rtld", "unmap_complete")?;
        let pc = probe.wrapping_add(loader.bias);
        Some(Self { id: solib_event_thread(pid), pc, namespace: maps.namespace })
    }

    /// The id of the thread that [`Self::new`] would make.
    pub fn id_for(host: &dyn Host, pid: Pid) -> Option<ThreadId> {
        Self::new(host, pid).map(|thread| thread.id)
    }

    pub fn id(&self) -> ThreadId {
        self.id
    }

    pub fn register(&self, register: &RegisterInfo) -> Option<Vec<u8>> {
        match register.in_wave {
            InWave::Disguise(PC) => Some(self.pc.to_le_bytes().into()),
            InWave::Disguise(..PC) => Some(self.namespace.to_le_bytes().into()),
            _ => None,
        }
    }
}
