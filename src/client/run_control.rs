//! Hands gdb's resumes and breakpoints to the debugger, and the debugger's stops to gdb.

use super::intent::{Event, Intent, ShownStop};
use super::solib_event::SolibEventThread;
use super::waves::{WaveThread, WaveThreads, is_wave, solib_event_thread};
use super::{Client, history};
use crate::debugger::{
    Action, Breakpoint, Debugger, Gpu, Report, Result, ResumeKind, Resumption, Selector, StopEvent,
    StopReason, ThreadRef,
};
use crate::gpu::Direction;
use crate::host::{Pid, ThreadId};
use crate::shadow::window;

impl Client {
    pub fn set_non_stop(&mut self, debugger: &mut Debugger, enabled: bool) {
        debugger.set_non_stop(enabled);
        self.intent.observe(&Event::NonStop(enabled));
        if let Some(refusal) = self.refusal_of_lanes(debugger) {
            debugger.notify(refusal);
        }
    }

    pub fn set_thread_events(&mut self, debugger: &mut Debugger, enabled: bool) {
        debugger.settings_mut().thread_events = enabled;
        self.intent.observe(&Event::ThreadEvents(enabled));
    }

    /// Inserting again replaces the conditions and commands.
    pub fn insert_breakpoint(
        &mut self,
        debugger: &mut Debugger,
        address: u64,
        hardware: bool,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        if window::is_stack(address) {
            // A call in a wave returns here.
            return Ok(());
        }
        let pid = self.selected(debugger)?.pid;
        debugger.insert_breakpoint(pid, address, hardware, breakpoint)?;
        if let Some(gpu) = debugger.gpu_mut(pid).filter(|gpu| gpu.owns_code(address)) {
            self.conditions.apply(gpu, address);
        }
        self.intent.observe(&Event::BreakpointInserted(pid, address));
        Ok(())
    }

    pub fn remove_breakpoint(
        &mut self,
        debugger: &mut Debugger,
        address: u64,
        hardware: bool,
    ) -> Result<()> {
        if window::is_stack(address) {
            return Ok(());
        }
        let pid = self.selected(debugger)?.pid;
        self.intent.observe(&Event::BreakpointRemoved(pid, address));
        let removal = self.intent.removal(debugger.has_resumed_threads());
        debugger.remove_breakpoint(pid, address, hardware, removal)
    }

    pub fn interrupt(&mut self, debugger: &mut Debugger) {
        self.intent.observe(&Event::Interrupt);
        debugger.interrupt();
    }

    /// The thread whose stop has been sent, and has yet to be received.
    pub(super) fn stop_in_flight(&self, debugger: &Debugger) -> Option<ThreadId> {
        match debugger.stop_in_flight()? {
            ThreadRef::Host(id) => Some(id),
            ThreadRef::Wave(pid, wave) => self.waves.id_of(pid, wave),
        }
    }

    /// Answers a request to resume that is part of a call in a wave, for which nothing runs.
    pub fn resume_in_call(
        &mut self,
        debugger: &mut Debugger,
        actions: &[Action],
    ) -> Option<StopEvent> {
        let call = self.call.as_mut()?;
        let stop = call.answer(debugger, actions)?;
        if !call.is_under_way() {
            self.intent.observe(&Event::Calling(None));
        }
        if !debugger.is_non_stop() {
            self.selection.set_thread(stop.thread);
        }
        Some(stop)
    }

    /// Comes before each resume. Returns the stop with which to answer it, if nothing is to run.
    pub fn turn(
        &mut self,
        debugger: &mut Debugger,
        actions: &[Action],
        direction: Direction,
    ) -> Result<Option<StopEvent>> {
        self.stepped_in_place = None;
        let is_in_past = |gpu: &mut Gpu| gpu.control.is_in_past().then_some(gpu.inspector.pid);
        let traveller = debugger.gpus_mut().find_map(is_in_past);
        let pid = match (direction, traveller) {
            (Direction::Forward, None) => return Ok(None),
            (Direction::Forward, Some(pid)) => pid,
            (Direction::Backward, _) => self.selected(debugger)?.pid,
        };
        history::check_can_reverse(debugger, pid)?;
        let steps_host = |action: &Action| match action.threads {
            Selector::Thread(id) if action.goal.is_step() && !is_wave(id) => Some(id),
            _ => None,
        };
        let Some(thread) = actions.iter().find_map(steps_host) else {
            if debugger.turn(pid, direction) {
                if traveller.is_none() {
                    debugger.notify("only the GPU goes back; host threads stay where they are");
                }
                return Ok(None);
            }
            let thread = self.selected(debugger)?;
            return Ok(Some(StopEvent { thread, reason: StopReason::HistoryStart }));
        };
        if debugger.host().pc(thread).is_ok_and(|pc| self.intent.is_out(thread.pid, pc)) {
            self.stepped_in_place = Some(thread);
            return Ok(Some(StopEvent { thread, reason: StopReason::Stepped }));
        } else if direction == Direction::Backward {
            debugger.notify(
                "a host thread cannot run backwards; select a wave, or use `reverse-continue`",
            );
            return Ok(Some(StopEvent { thread, reason: StopReason::HistoryStart }));
        }
        debugger.notify("a step of a host thread takes the GPU back to the present");
        debugger.gpus_mut().for_each(Gpu::return_to_present);
        Ok(None)
    }

    pub fn resume(&mut self, debugger: &mut Debugger, actions: &[Action]) {
        if self.call.take_if(|call| !call.outlasts(actions)).is_some() {
            self.intent.observe(&Event::Calling(None));
        }
        let in_flight = self.stop_in_flight(debugger);
        let intent = self.intent.resume(actions, in_flight, &mut |thread| {
            let wave = self.waves.get(thread)?.wave;
            debugger.gpu_mut(thread.pid)?.inspector.pc(wave).ok()
        });
        self.settle_stops(debugger, &intent);
        self.follow_command(debugger, &intent);
        self.solib_thread.take_if(|thread| Some(thread.id()) != in_flight);
        for gpu in debugger.gpus_mut() {
            let for_all =
                intent.actions.iter().find(|it| it.threads.covers_all_of(gpu.inspector.pid));
            if for_all.is_some_and(|action| matches!(action.goal, ResumeKind::Stop(_))) {
                WaveThreads::track_some(gpu);
            }
        }
        let waves = self.waves.resume(debugger, &intent, &mut self.intent, in_flight);
        let is_of_host =
            |action: &&Action| !matches!(action.threads, Selector::Thread(id) if is_wave(id));
        let actions = Vec::from_iter(intent.actions.iter().filter(is_of_host).cloned());
        self.recovery.note_resume(debugger.controller(), &actions, in_flight);
        debugger.resume_with(Resumption {
            actions,
            waves,
            withholds_exits: intent.is_own_halt,
            defers_library_stops: intent.may_be_step_over(),
        });
    }

    /// Tells the debugger what has come of the stops that a resume leaves behind.
    fn settle_stops(&mut self, debugger: &mut Debugger, intent: &Intent) {
        if intent.cancels_interrupt {
            debugger.cancel_interrupt();
        }
        for &ShownStop { thread, cause } in &intent.shown {
            if let Some((wave, gpu)) = self.waves.get(thread).zip(debugger.gpu_mut(thread.pid)) {
                gpu.control.accept_stop(wave.wave, cause);
                if is_at_watch_hit(gpu, wave) && !intent.failed_in_lane.contains(&thread) {
                    self.watches.end_turns(thread.pid, wave.wave);
                }
            }
        }
        // gdb would count a breakpoint that the wave stands on again at each further hit.
        let is_free = |thread: &&ThreadId| !intent.steps_over_breakpoint(**thread);
        let failed = intent.failed_in_lane.iter().filter(is_free);
        let failed = Vec::from_iter(failed.filter_map(|thread| {
            let (wave, gpu) = self.waves.get(*thread).zip(debugger.gpu(thread.pid))?;
            is_at_watch_hit(gpu, wave).then_some((thread.pid, wave.wave))
        }));
        self.watches.resume(debugger, &failed);
    }

    /// Tells the debugger which wave the user's command is about.
    fn follow_command(&mut self, debugger: &mut Debugger, intent: &Intent) {
        let is_in_kernel = |(pid, address): &&(Pid, u64)| {
            debugger.gpu(*pid).is_some_and(|it| it.owns_code(*address))
        };
        let new = Vec::from_iter(intent.new_breakpoints.iter().filter(is_in_kernel).copied());
        let selected = self.selection.thread().map(|id| self.viewing_thread(id));
        if intent.is_new_command {
            self.waves
                .begin_command(debugger, intent.setter.or(selected.filter(|_| !new.is_empty())));
        }
        let non_stop = debugger.is_non_stop();
        for gpu in debugger.gpus_mut().filter(|_| !non_stop) {
            let pid = gpu.inspector.pid;
            if intent.is_new_command {
                let subject = selected.filter(|id| id.pid == pid).and_then(|id| self.waves.get(id));
                gpu.control.begin_command(subject.map(|thread| thread.wave));
            }
            let addresses =
                Vec::from_iter(new.iter().filter(|(of, _)| *of == pid).map(|(_, at)| *at));
            gpu.control.run_to(&mut gpu.inspector, self.waves.followed_lane(), &addresses);
        }
    }

    /// Gives a report the thread id by which gdb knows it, and records it as sent.
    pub fn report(
        &mut self,
        debugger: &mut Debugger,
        Report { thread, mut reason }: Report,
    ) -> StopEvent {
        let (pid, non_stop) = (thread.pid(), debugger.is_non_stop());
        let (mut id, mut pc) = (ThreadId::leader(pid), None);
        match (thread, debugger.gpu_mut(pid)) {
            (ThreadRef::Host(host), _) => id = host,
            (ThreadRef::Wave(_, wave), Some(gpu)) => {
                id = self.waves.report(gpu, wave, &reason, non_stop).unwrap_or(id);
                pc = gpu.inspector.pc(wave).ok();
            }
            (ThreadRef::Wave(..), None) => {}
        }
        match &mut reason {
            StopReason::Watch { address, .. } => {
                *address = self.watches.asked_address(pid, *address)
            }
            StopReason::Libraries if id == solib_event_thread(pid) => {
                self.solib_thread = SolibEventThread::new(debugger.host(), pid);
            }
            StopReason::Exec(_) | StopReason::Exited(_) => {
                self.waves.forget_process(pid);
                self.watches.forget_process(pid);
                self.intent.observe(&Event::ProgramEnded(pid));
            }
            _ => {}
        }
        self.intent.observe(&Event::Stopped { thread: id, reason: reason.clone(), pc });
        self.last_stop = Some(id);
        // In all-stop mode gdb takes it that a stop selects its thread.
        if !non_stop && self.is_alive(debugger, id) {
            self.selection.set_thread(id);
        }
        if !self.quirks.reads_xml {
            self.link_maps.refresh(debugger, pid);
        }
        StopEvent { thread: id, reason }
    }
}

fn is_at_watch_hit(gpu: &Gpu, wave: &WaveThread) -> bool {
    wave.tracked(gpu).is_some_and(|tracked| tracked.watch_hit.is_some())
}
