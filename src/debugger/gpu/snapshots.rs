//! What a snapshot needs to know of a GPU, and the threads that an opened one begins with.

use super::Gpu;
use super::catalog::State;
use super::findings::Kind;
use super::queue::Ticket;
use super::roster::Life;
use crate::debugger::description::InWave;
use crate::gpu::{CodeId, LoadedCode};
use crate::host::{Host, ThreadId};
use crate::isa::{Lane, WaveId};
use crate::snapshot::{self, Listed};

impl Gpu {
    /// `None` unless the thread is a wave that is still there.
    pub fn wave_of(&mut self, thread: ThreadId) -> Option<WaveId> {
        self.roster.find(thread).ok().filter(|it| it.life == Life::Alive).map(|it| it.info.id)
    }

    pub fn last_fault(&self) -> Option<String> {
        self.last_fault.as_ref().map(|fault| fault.text.clone())
    }

    pub fn survives_last_fault(&self) -> bool {
        self.last_fault.as_ref().is_some_and(|fault| fault.is_survived)
    }

    /// Suspends the device. `None` if it is lost. `thread` keeps the lane that it shows.
    pub fn for_snapshot(&mut self, host: &dyn Host, thread: ThreadId) -> Option<snapshot::Gpu<'_>> {
        self.survey();
        let (on_host, managed): (Vec<_>, Vec<_>) = (self.managed_variables(host).into_iter())
            .partition(|variable| self.device.read(variable.start, &mut [0]) == Ok(0));
        let entries = || self.catalog.entries.iter().filter(|it| it.state != State::Placeholder);
        let code = entries().zip(0..).map(|(entry, id)| {
            let (shadow, bias) = (&entry.placed.shadow, entry.placed.bias);
            (LoadedCode { id: CodeId(id), image: shadow.image(), bias }, shadow.target().into())
        });
        let variables = entries().filter(|entry| entry.is_on_device()).flat_map(|entry| {
            let variables = entry.placed.shadow.variables().iter();
            variables.map(|variable| variable.address.wrapping_add(entry.placed.bias))
        });
        let registers = self.description.registers.iter().filter_map(|it| match it.in_wave {
            InWave::Words(file, first) => Some((first..).take(it.size / 4).map(file)),
            _ => None,
        });
        let findings = self.findings.from(Ticket::MIN).map(|(_, finding)| finding);
        let unreported = findings.filter(|it| matches!(it.kind, Kind::Fault(_))).map(|it| it.wave);
        let reported = self.last_fault.iter().flat_map(|fault| fault.waves.iter().copied());
        let mut listed: Vec<_> = self.roster.iter().filter(|it| it.life == Life::Alive).collect();
        listed.sort_by_key(|listed| listed.thread);
        let listed =
            listed.iter().map(|it| Listed { wave: it.info.id.0, lane: it.lane_of(thread).0 });
        (!self.is_lost).then_some(snapshot::Gpu {
            isa: self.isa,
            code: code.collect(),
            variables: variables.chain(managed.iter().map(|it| it.start)).collect(),
            managed_on_host: on_host,
            doubles: self.catalog.copies(),
            registers: registers.flatten().collect(),
            faulting: reported.chain(unreported).collect(),
            listed: listed.collect(),
            device: self.device.as_mut(),
        })
    }

    /// Makes a wave a thread, with this lane in focus.
    pub fn enlist_stored(&mut self, Listed { wave, lane }: Listed) -> Option<ThreadId> {
        let info = self.device.wave(WaveId(wave)).ok()?.info();
        let listed = self.enlist(info);
        listed.lane = Some(Lane(lane)).filter(|lane| info.lanes.contains(*lane))?;
        Some(listed.thread)
    }
}
