//! How gdb is made to read the list of libraries again when the GPU's code has changed.

use super::intent::LastResume;
use crate::debugger::controller::Controller;
use crate::debugger::description::{InWave, RegisterInfo};
use crate::debugger::events::ResumeKind;
use crate::debugger::gpu::{Gpu, PC, solib_thread_id};
use crate::debugger::thread::Thread;
use crate::host::elf::Elf;
use crate::host::{Host, Pid, ThreadId, libraries};

/// A host thread that can tell the client of a change in its GPU's code, if one is due.
pub fn library_messenger(
    controller: &Controller,
    last_resume: &LastResume,
    non_stop: bool,
) -> Option<ThreadId> {
    let mut processes = controller.processes().iter();
    let process = processes.find(|it| it.gpu.as_ref().is_some_and(Gpu::has_new_code))?;
    // gdb must not be disturbed while it has a breakpoint out.
    if !non_stop && last_resume.may_be_step_over() {
        return None;
    }
    let is_free = |(id, thread): &(ThreadId, &Thread)| {
        let may_stop = match thread.resume_kind() {
            Some(ResumeKind::Continue | ResumeKind::RangeStep(_)) => true,
            Some(ResumeKind::Step) => !non_stop,
            Some(ResumeKind::Stop(_)) | None => false,
        };
        may_stop && !controller.pending_stops().has_stop_of(*id)
    };
    process.threads().find(is_free).map(|(id, _)| id)
}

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
        Some(Self { id: solib_thread_id(pid), pc, namespace: maps.namespace })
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
