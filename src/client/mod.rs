//! All that lasts for one connection, and all that is done only for the sake of gdb's ways.
//!
//! A [`Client`] stands between the packets and the debugger. It gives waves the ids of threads, lists
//! shadows as libraries, and works out in `intent` what the user means. The next connection gets a new
//! one, so nothing of a client outlasts it but what [`Client::disconnect`] leaves in the program.

mod access;
mod conditions;
mod history;
mod intent;
mod libraries;
mod link_map;
mod monitor;
mod recovery;
mod run_control;
mod selection;
mod solib_event;
pub mod survey;
mod watches;
mod wave_call;
mod waves;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub use conditions::{Described, Location};
pub use intent::lldb::TELLTALE_PACKET;
pub use intent::{Census, Hint};
pub use libraries::LibraryList;
pub use monitor::GpuCommand;

use crate::debugger::{Debugger, Result, Selector, ThreadRef, refuse};
use crate::host::{Pid, ThreadDetails, ThreadId};
use crate::shadow;
use crate::snapshot::Summary;
use conditions::Conditions;
use intent::{Event, IntentTracker};
use link_map::FakeLinkMaps;
use recovery::Recovery;
use selection::Selection;
use solib_event::SolibEventThread;
use survey::{Progress, Survey};
use watches::Watches;
use wave_call::WaveCall;
use waves::{Listing, WaveThreads, is_wave};

/// What one client can and cannot do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// The client reads target descriptions and XML lists.
    pub reads_xml: bool,
    /// The client tells bfloat16 from half in debug information.
    pub knows_bfloat16: bool,
    /// lldb does not say whose memory it means, so it is shown only the wave that has just stopped.
    /// It reads the list of libraries whenever it is told to, whatever probes the loader has.
    pub is_lldb: bool,
    /// Whether lldb keeps the memory that it has read even after it has written a register, once
    /// that is known.
    keeps_memory: Option<bool>,
}

/// A thread as the client lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadEntry {
    pub id: ThreadId,
    pub name: Option<String>,
    pub core: Option<u32>,
    /// The thread's `pthread_t`.
    pub handle: Option<u64>,
    /// More to say, shown after the name.
    pub remark: Option<String>,
}

/// Threads go by the ids that the client knows, which for waves are made up.
#[derive(Debug, Default)]
pub struct Client {
    pub quirks: Quirks,
    pub conditions: Conditions,
    intent: IntentTracker,
    selection: Selection,
    /// The thread of the last stop that was reported.
    last_stop: Option<ThreadId>,
    waves: WaveThreads,
    /// The user wants the lanes of one wave as threads.
    lists_lanes: bool,
    watches: Watches,
    /// The latest call in a wave that has not run since.
    call: Option<WaveCall>,
    /// The host thread that gdb believes it has stepped off a breakpoint, while only a GPU moves.
    stepped_in_place: Option<ThreadId>,
    survey: Option<Survey>,
    recovery: Recovery,
    link_maps: FakeLinkMaps,
    solib_thread: Option<SolibEventThread>,
}

impl Client {
    pub fn new(lists_lanes: bool) -> Self {
        Self { lists_lanes, ..Self::default() }
    }

    /// The client has connected, to a debugger that may be in either mode.
    pub fn greet(&mut self, debugger: &mut Debugger) {
        debugger.settings_mut().calls.launches = debugger.refusal_to_run().is_none();
        if !self.quirks.is_lldb {
            debugger.settings_mut().library_thread = Some(SolibEventThread::id_for);
        }
        self.intent.observe(&Event::NonStop(debugger.is_non_stop()));
    }

    /// Finishes what the client has begun in host threads, and takes out of all processes
    /// what it has put in. Threads stay stopped or running as they are.
    pub fn disconnect(mut self, debugger: &mut Debugger) {
        debugger.remove_client(&mut |controller, pid| self.recovery.roll_back(controller, pid));
    }

    /// Finishes what the client has begun in the threads of the processes that will outlive the server.
    pub fn roll_back(&mut self, debugger: &mut Debugger) {
        for pid in debugger.processes() {
            if debugger.was_attached(pid) == Ok(true) {
                self.recovery.roll_back(debugger.controller(), pid);
            }
        }
    }

    pub fn note_lldb(&mut self, debugger: &mut Debugger) {
        self.quirks.is_lldb = true;
        self.intent.observe(&Event::KeepsBreakpoints);
        debugger.settings_mut().library_thread = None;
    }

    pub fn note_hint(&mut self, hint: Hint) {
        log::debug!(target: intent::LOG_TARGET, "the script says {hint:x?}");
        self.intent.observe(&Event::Hint(hint));
    }

    /// The client reads the list of threads: the host's, then the waves worth listing, process by
    /// process.
    pub fn list_threads(&mut self, debugger: &mut Debugger) -> Vec<ThreadEntry> {
        self.intent.observe(&Event::ThreadList { in_flight: self.stop_in_flight(debugger) });
        for gpu in debugger.gpus_mut() {
            gpu.control.end_question();
        }
        self.threads(debugger)
    }

    pub fn threads(&mut self, debugger: &mut Debugger) -> Vec<ThreadEntry> {
        let non_stop = debugger.is_non_stop();
        let is_watching = |wave, lane| self.watches.is_watching(wave, lane);
        let lists_lanes = self.lists_lanes && !non_stop && !self.quirks.is_lldb;
        self.waves.expand_last_stop();
        let mut entries = Vec::new();
        for pid in debugger.processes() {
            for id in debugger.host_threads(pid) {
                let ThreadDetails { name, core, handle } = debugger.host().describe(id);
                entries.push(ThreadEntry { id, name, core, handle, remark: None });
            }
            let Some(gpu) = debugger.gpu_mut(pid) else { continue };
            for Listing { id, name, remark } in
                self.waves.list(gpu, non_stop, lists_lanes.then_some(&is_watching))
            {
                if !self.quirks.is_lldb || Some(id) == self.last_stop {
                    entries.push(ThreadEntry {
                        id,
                        name: Some(name),
                        core: None,
                        handle: None,
                        remark,
                    });
                }
            }
        }
        entries
    }

    /// Lists as threads the lanes of the selected wave, and then of each wave that stops.
    pub fn list_lanes(&mut self, enabled: bool) {
        self.lists_lanes = enabled;
        if let Some(thread) = self.selection.thread() {
            self.waves.expand(thread);
        }
    }

    /// Why lanes are no threads although the user wants that. In non-stop mode gdb would take
    /// them for running threads, and could resume one without the others.
    pub fn refusal_of_lanes(&self, debugger: &Debugger) -> Option<&'static str> {
        (self.lists_lanes && debugger.is_non_stop()).then_some(
            "lanes are listed as threads only in all-stop mode; use `set non-stop off`, or pick a \
             lane with `set $lane`",
        )
    }

    pub fn is_alive(&self, debugger: &mut Debugger, id: ThreadId) -> bool {
        if is_wave(id) {
            return debugger.gpu_mut(id.pid).is_some_and(|gpu| self.waves.is_alive(gpu, id));
        }
        debugger.has_thread(id) || self.solib_thread.as_ref().is_some_and(|it| it.id() == id)
    }

    /// Picks the thread that later requests are about, and keeps the present one if it will do.
    pub fn select(&mut self, debugger: &mut Debugger, wanted: Selector) -> Result<()> {
        let found = self.selection.candidate(wanted).filter(|id| self.is_alive(debugger, *id));
        self.selection.select(debugger, wanted, found)
    }

    /// The selected thread. It may have ended since, which still names its process.
    pub fn selected(&mut self, debugger: &Debugger) -> Result<ThreadId> {
        self.selection.resolve(debugger)
    }

    /// The process of a thread that a client without multiprocess support has named.
    pub fn process_of(&mut self, debugger: &Debugger, tid: Pid) -> Option<Pid> {
        let host_thread = debugger.find_thread(|id| id.tid == tid);
        host_thread.or_else(|| self.selected(debugger).ok()).map(|id| id.pid)
    }

    /// The loader's libraries and the shadows, which the client counts as knowing from now on.
    pub fn list_libraries(&mut self, debugger: &mut Debugger, pid: Pid) -> Result<LibraryList> {
        self.intent.observe(&Event::LibraryList);
        libraries::list(debugger, pid)
    }

    /// The contents of a shadow, by the name that the list of libraries gave it.
    pub fn shadow_file(&self, debugger: &mut Debugger, name: &Path) -> Option<Arc<shadow::File>> {
        libraries::shadow_file(debugger, name, self.quirks.knows_bfloat16)
    }

    /// Carries out one of the user's commands about the selected process's GPU.
    pub fn gpu_command(&mut self, debugger: &mut Debugger, command: &GpuCommand) -> Result<String> {
        let thread = self.selected(debugger)?;
        // The GPU code in the program's files is found along with its libraries.
        let _ = debugger.libraries(thread.pid);
        let Some(gpu) = debugger.gpu_mut(thread.pid) else {
            return refuse(
                "no GPU is being debugged in this process; if the program loads its GPU code at \
                 run time, name the back end with --gpu",
            );
        };
        let selected = self.waves.get(thread).map(|wave| (wave.wave, wave.lane(gpu, thread)));
        monitor::run(gpu, command, selected)
    }

    /// Begins a survey from the selected thread, in place of any other.
    pub fn begin_survey(
        &mut self,
        debugger: &mut Debugger,
        request: survey::Request,
    ) -> Result<()> {
        self.end_survey();
        let (thread, viewer) = self.viewpoint(debugger)?;
        self.survey = Some(Survey::new(debugger, thread.pid, viewer, request)?);
        Ok(())
    }

    pub fn advance_survey(
        &mut self,
        debugger: &mut Debugger,
        deadline: Option<Instant>,
    ) -> Result<Progress> {
        let Some(mut survey) = self.survey.take() else { return refuse("no survey has begun") };
        let progress = survey.advance(debugger, deadline)?;
        self.survey = matches!(progress, Progress::Partly(..)).then_some(survey);
        Ok(progress)
    }

    pub fn end_survey(&mut self) {
        self.survey = None;
    }

    /// Writes a snapshot that will open in the selected thread.
    pub fn snapshot(
        &mut self,
        debugger: &mut Debugger,
        path: &Path,
        limit: Option<u64>,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Summary> {
        let id = self.selected(debugger)?;
        let (thread, lane) = match self.waves.get(id).zip(debugger.gpu(id.pid)) {
            Some((wave, gpu)) => (ThreadRef::Wave(id.pid, wave.wave), wave.lane(gpu, id)),
            None => (ThreadRef::Host(id), None),
        };
        debugger.snapshot(thread, lane, path, limit, progress)
    }

    /// The stacks of the selected process's host threads.
    pub fn stacks(&mut self, debugger: &mut Debugger) -> Result<String> {
        let pid = self.selected(debugger)?.pid;
        Ok(match debugger.host_stacks(pid).in_full(pid) {
            text if text.is_empty() => {
                "This file has no Python frames. `thread apply all backtrace` shows the others.\n"
                    .into()
            }
            text => text,
        })
    }
}
