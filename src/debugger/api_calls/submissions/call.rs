//! One thread's call that gives work to a device, from its first instruction until the work is done.
//!
//! The thread is made to call the driver itself, to wait for the work or to queue a callback behind
//! it. While there is work that was not followed, it does the same before its call.

use std::time::Duration;

use super::functions::Function;
use super::ledger::{Ledger, MAX_WAIT, TICK};
use crate::debugger::callers::OwnCaller;
use crate::debugger::gpu::{Change, Gpu, Work};
use crate::gpu::{Argument, Completion, Extent, Naming, WorkKind};
use crate::host::arch::{self, Detour};
use crate::host::{Host, ThreadId};

/// The room on the stack for a name or a value, and before that for a word that a function fills in.
const BUFFER_SIZE: u64 = 1 << 12;
const WORD_SIZE: u64 = 16;

pub struct Context<'a> {
    pub host: &'a mut dyn Host,
    pub gpu: &'a mut Gpu,
    pub thread: ThreadId,
    /// The client steps the thread, and must see no call of ours.
    pub is_stepping: bool,
}

/// What a thread at a trap is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Go on as at any trap of the debugger's own.
    Pass,
    /// Run from where it stands now.
    Run,
    /// Stay at the trap, and be asked about again.
    Park,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    IsRecording,
    Enqueue,
    Wait,
    /// Of this one of the watched values. That is far quicker than to suspend the device for a read.
    Copy(usize),
    /// By this one of the ways.
    Name(usize),
}

#[derive(Debug)]
enum Stage {
    /// Parked at the function's start, until no other thread's work could get in between.
    AwaitsTurn,
    Inside,
    Asking(Question, Detour),
    /// Parked until the callback has come.
    AwaitsCallback,
    /// On the way to the program's own code, where the thread will stop for the change.
    Leaving,
    Done,
}

/// How a wait has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Finished,
    /// The work is done and no other is queued, but the memory has not been compared.
    Idle,
    /// The work has yet to be done, and has a callback behind it.
    Queued,
    Unknown,
}

pub struct Call {
    function: Function,
    /// The PC and the stack pointer at the function's start, and where the thread is awaited after it.
    start: (u64, u64),
    pub end: (u64, u64),
    queue: u64,
    kernel: Option<u64>,
    work: Work,
    stage: Stage,
    has_waited_before: bool,
    has_returned: bool,
    outcome: Outcome,
    deadline: Duration,
    /// The wait is not cut short by earlier work on the same queue.
    is_patient: bool,
    /// Of the callback that is awaited.
    pub token: Option<u64>,
    pub change: Option<Change>,
    /// Nothing is watched any more, so the thread only has to be put back.
    pub is_abandoned: bool,
}

impl Call {
    /// The thread is at the function's first instruction.
    pub fn new(
        cx: &mut Context,
        function: &Function,
        end: (u64, u64),
        stack: Option<usize>,
    ) -> Option<Self> {
        let submission = function.submission;
        let mut argument = |index| arch::argument(cx.host, cx.thread, index).ok();
        let kernel = submission.kernel.and_then(&mut argument);
        let queue = match submission.queue {
            Argument::Absent => 0,
            Argument::Word(index) => argument(index)?,
            Argument::Field(index, offset) => {
                let address = argument(index)?.wrapping_add(offset);
                cx.host.read_u64(cx.thread.pid, address).ok()?
            }
        };
        Some(Self {
            function: function.clone(),
            start: arch::place(cx.host, cx.thread).ok()?,
            end,
            queue: if queue == 0 { submission.default_queue } else { queue },
            kernel,
            work: Work { kind: submission.kind, stack, kernel: None },
            stage: Stage::AwaitsTurn,
            has_waited_before: false,
            has_returned: false,
            outcome: Outcome::Unknown,
            deadline: Duration::ZERO,
            is_patient: true,
            token: None,
            change: None,
            is_abandoned: false,
        })
    }

    /// Where the thread must be for [`Self::advance`].
    pub fn awaited_place(&self) -> (u64, u64) {
        match &self.stage {
            Stage::Asking(_, detour) => detour.end,
            Stage::AwaitsTurn | Stage::AwaitsCallback if !self.has_returned => self.start,
            _ => self.end,
        }
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.stage, Stage::Asking(..))
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Leaving)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub fn is_overdue(&self, ledger: &Ledger) -> bool {
        self.deadline <= ledger.clock
    }

    /// Whether other threads' work must wait, so that none gets between this and its comparison.
    pub fn has_turn(&self, ledger: &Ledger) -> bool {
        matches!(self.stage, Stage::Inside | Stage::Asking(..) | Stage::AwaitsCallback)
            && self.will_compare(ledger)
    }

    /// Whether the memory will soon be compared for this call, which could then be named for a change.
    pub fn will_compare(&self, ledger: &Ledger) -> bool {
        self.work.kind != WorkKind::Earlier && !self.is_overdue(ledger)
    }

    /// Takes in that the callback has come, and what the comparison has shown.
    pub fn note_callback(&mut self, change: Option<Change>) {
        (self.token, self.outcome, self.change) = (None, Outcome::Finished, change);
    }

    /// Takes in that the callback has come, with no other work anywhere.
    pub fn note_idle(&mut self, ledger: &Ledger) {
        (self.token, self.outcome, self.deadline) = (None, Outcome::Idle, ledger.clock + MAX_WAIT);
    }

    /// `may_enter` says that no other thread has the turn, and that no change waits to be reported.
    pub fn advance(&mut self, cx: &mut Context, ledger: &mut Ledger, may_enter: bool) -> Verdict {
        let only_waits = self.work.kind == WorkKind::Earlier;
        match std::mem::replace(&mut self.stage, Stage::Done) {
            Stage::AwaitsTurn if !may_enter && !only_waits && !cx.is_stepping => {
                self.stage = Stage::AwaitsTurn;
                Verdict::Park
            }
            Stage::AwaitsTurn => {
                let is_needed = (cx.gpu.control.watchpoints.comparisons.has_unfollowed_work()
                    || !ledger.backlog.is_over_on(self.queue))
                    && !only_waits
                    && !ledger.is_busy(self.queue);
                if !std::mem::replace(&mut self.has_waited_before, true) && is_needed {
                    return self.begin_wait(cx, ledger);
                }
                (self.stage, self.deadline) = (Stage::Inside, ledger.clock + MAX_WAIT);
                Verdict::Pass
            }
            Stage::Inside if status(cx) != Some(0) => Verdict::Pass,
            Stage::Inside => {
                self.has_returned = true;
                if only_waits { self.finish_wait(cx, ledger) } else { self.begin_wait(cx, ledger) }
            }
            Stage::Asking(question, detour) => self.take_answer(cx, ledger, question, detour),
            Stage::AwaitsCallback => self.await_callback(cx, ledger),
            Stage::Leaving | Stage::Done => self.report(cx.gpu, cx.thread),
        }
    }

    fn begin_wait(&mut self, cx: &mut Context, ledger: &mut Ledger) -> Verdict {
        self.is_patient = !ledger.is_busy(self.queue);
        self.deadline = if self.is_patient { ledger.deadline(&self.work) } else { ledger.clock };
        let first = match self.function.submission.completion {
            Completion::Callback { never_records, .. }
                if never_records == self.queue || !ledger.backlog.may_record() =>
            {
                return self.enqueue(cx, ledger);
            }
            Completion::Callback { .. } => Question::IsRecording,
            Completion::Wait { .. } => Question::Wait,
        };
        self.ask_or_give_up(cx, ledger, first)
    }

    fn enqueue(&mut self, cx: &mut Context, ledger: &mut Ledger) -> Verdict {
        let earlier = Work { kind: WorkKind::Earlier, ..self.work.clone() };
        let work = if self.has_returned { self.work.clone() } else { earlier };
        self.token = Some(ledger.add(self.queue, work));
        self.ask_or_give_up(cx, ledger, Question::Enqueue)
    }

    fn ask_or_give_up(&mut self, cx: &mut Context, ledger: &mut Ledger, it: Question) -> Verdict {
        self.ask(cx, it).unwrap_or_else(|| self.give_up(cx, ledger))
    }

    /// Has the thread call the driver.
    fn ask(&mut self, cx: &mut Context, question: Question) -> Option<Verdict> {
        let word = Detour::scratch(self.end, scratch_size(question));
        let (name, arguments) = match (question, self.function.submission.completion) {
            _ if cx.is_stepping => return None,
            (Question::IsRecording, Completion::Callback { is_recording, .. }) => {
                (is_recording, vec![self.queue, word])
            }
            (Question::Enqueue, Completion::Callback { enqueue, .. }) => {
                (enqueue, vec![self.queue, self.function.callback()?, self.token?])
            }
            (Question::Wait, Completion::Wait { function, .. }) => {
                (function, vec![self.queue, TICK.as_nanos() as u64])
            }
            (Question::Copy(index), Completion::Callback { copy, .. }) => {
                let (address, old) = cx.gpu.control.watchpoints.comparisons.value(index)?;
                let size =
                    Some(old.len() as u64).filter(|size| (1..=BUFFER_SIZE).contains(size))?;
                (copy, vec![word, address, size, self.queue])
            }
            (Question::Name(way), _) => match naming(cx.gpu, way)? {
                Naming::Pointer(function) => (function, vec![word, self.kernel?]),
                Naming::Buffer(function) => {
                    cx.host.write(cx.thread.pid, word, &BUFFER_SIZE.to_le_bytes()).ok()?;
                    (function, vec![self.kernel?, word, word + WORD_SIZE])
                }
            },
            _ => return None,
        };
        let (function, size) = (*self.function.neighbours.get(name)?, scratch_size(question));
        let detour = Detour::begin(cx.host, cx.thread, self.end, function, &arguments, size);
        self.stage = Stage::Asking(question, detour.ok()?);
        Some(Verdict::Run)
    }

    fn take_answer(
        &mut self,
        cx: &mut Context,
        ledger: &mut Ledger,
        question: Question,
        detour: Detour,
    ) -> Verdict {
        let (status, word) = (status(cx), Detour::scratch(self.end, scratch_size(question)));
        if detour.finish(cx.host, cx.thread).is_err() || self.is_abandoned {
            return Verdict::Run;
        }
        let read_word = |cx: &mut Context| cx.host.read_u64(cx.thread.pid, word).ok();
        let is_not_ready = matches!(self.function.submission.completion,
            Completion::Wait { not_ready, .. } if status == Some(not_ready));
        match (question, status == Some(0)) {
            (Question::IsRecording, true) if read_word(cx).is_some_and(|it| it as u32 == 0) => {
                self.enqueue(cx, ledger)
            }
            (Question::Enqueue, true) => self.await_callback(cx, ledger),
            (Question::Enqueue, false) => self.give_up(cx, ledger),
            (Question::Wait, true) => self.finish_wait(cx, ledger),
            (Question::Wait, false) if is_not_ready && !self.is_overdue(ledger) => {
                self.ask_or_give_up(cx, ledger, Question::Wait)
            }
            (Question::Wait, false) if is_not_ready => {
                ledger.note_slow(&self.work);
                self.give_up(cx, ledger)
            }
            // The queue only records, or has failed.
            (Question::IsRecording | Question::Wait, _) => {
                self.outcome = Outcome::Finished;
                self.conclude(cx, ledger, 0)
            }
            (Question::Copy(index), is_good) => {
                let old = cx.gpu.control.watchpoints.comparisons.value(index).map(|(_, old)| old);
                let mut new = vec![0; old.map_or(0, <[u8]>::len)];
                let is_read = is_good && cx.host.read_exact(cx.thread.pid, word, &mut new).is_ok();
                match is_read && old == Some(&new) {
                    true => self.check_values(cx, ledger, index + 1),
                    false => self.finish_wait(cx, ledger),
                }
            }
            (Question::Name(way), is_good) => {
                let text = match naming(cx.gpu, way).filter(|_| is_good) {
                    Some(Naming::Pointer(_)) => read_word(cx),
                    Some(Naming::Buffer(_)) => Some(word + WORD_SIZE),
                    None => None,
                };
                self.work.kernel = text.map(|address| read_name(cx, address));
                self.conclude(cx, ledger, way + 1)
            }
        }
    }

    fn await_callback(&mut self, cx: &mut Context, ledger: &mut Ledger) -> Verdict {
        if self.token.is_some() {
            if !self.is_overdue(ledger) && !cx.is_stepping {
                self.stage = Stage::AwaitsCallback;
                return Verdict::Park;
            }
            if self.is_patient {
                ledger.note_slow(&self.work);
            }
            self.outcome = Outcome::Queued;
        }
        match self.outcome {
            Outcome::Idle => self.check_values(cx, ledger, 0),
            _ => self.conclude(cx, ledger, 0),
        }
    }

    /// Has the thread copy the watched values from this one on, to see that none has changed.
    fn check_values(&mut self, cx: &mut Context, ledger: &mut Ledger, index: usize) -> Verdict {
        if cx.gpu.control.watchpoints.comparisons.value(index).is_some() {
            return self
                .ask(cx, Question::Copy(index))
                .unwrap_or_else(|| self.finish_wait(cx, ledger));
        }
        self.outcome = Outcome::Finished;
        self.conclude(cx, ledger, 0)
    }

    fn finish_wait(&mut self, cx: &mut Context, ledger: &mut Ledger) -> Verdict {
        self.outcome = Outcome::Finished;
        self.change = match self.function.submission.extent {
            Extent::Queue => compare_after_wait(cx, ledger, Some(self.queue)),
            Extent::Device => compare_after_wait(cx, ledger, None),
            Extent::Part => cx.gpu.compare(cx.host, ledger.running(None)),
        };
        self.conclude(cx, ledger, 0)
    }

    /// The end of the work will not be seen. It may be over all the same.
    fn give_up(&mut self, cx: &mut Context, ledger: &mut Ledger) -> Verdict {
        self.token.take().and_then(|token| ledger.remove(token));
        self.outcome = Outcome::Unknown;
        self.change = cx.gpu.compare(cx.host, ledger.running(None));
        self.conclude(cx, ledger, 0)
    }

    /// Ends a wait. The kernel's name is asked for only if it may be needed, from this way on.
    fn conclude(&mut self, cx: &mut Context, ledger: &mut Ledger, first_way: usize) -> Verdict {
        if !self.has_returned {
            let has_change = self.change.is_some();
            self.report(cx.gpu, cx.thread);
            (self.token, self.stage) = (None, Stage::AwaitsTurn);
            return self.advance(cx, ledger, !has_change);
        }
        if self.outcome == Outcome::Idle {
            return self.finish_wait(cx, ledger);
        }
        let is_suspect = self.change.is_some() || self.outcome != Outcome::Finished;
        let ways = first_way..cx.gpu.queues().map_or(0, |queues| queues.naming.len());
        if is_suspect
            && self.work.kernel.is_none()
            && let Some(verdict) =
                ways.into_iter().find_map(|way| self.ask(cx, Question::Name(way)))
        {
            return verdict;
        }
        if let Some(work) = self.token.and_then(|token| ledger.work_mut(token)) {
            work.clone_from(&self.work);
        } else if self.outcome == Outcome::Unknown {
            cx.gpu.control.watchpoints.comparisons.note_unfollowed(self.work.clone());
            ledger.backlog.note_busy(self.queue);
        }
        if self.change.is_none() {
            return Verdict::Pass;
        }
        match OwnCaller::find(cx.host, cx.thread).filter(|it| it.depth > 0 && !cx.is_stepping) {
            Some(OwnCaller { place, .. }) => {
                (self.stage, self.end, self.deadline) =
                    (Stage::Leaving, place, ledger.clock + MAX_WAIT);
                Verdict::Pass
            }
            None => self.report(cx.gpu, cx.thread),
        }
    }

    /// Has the thread stop for the change, wherever it is.
    pub fn report(&mut self, gpu: &mut Gpu, thread: ThreadId) -> Verdict {
        if let Some(mut change) = self.change.take() {
            let has_given_work = self.has_returned && self.work.kind != WorkKind::Earlier;
            change.work.splice(..0, has_given_work.then(|| self.work.clone()));
            gpu.report_change(change, Some(thread.tid));
        }
        self.stage = Stage::Done;
        Verdict::Run
    }
}

/// Compares the memory now that a queue, or with `None` every queue, has done all its work.
pub fn compare_after_wait(
    cx: &mut Context,
    ledger: &mut Ledger,
    queue: Option<u64>,
) -> Option<Change> {
    let running = ledger.running(queue);
    let change = match ledger.backlog.is_busy_beside(queue) {
        true => cx.gpu.compare(cx.host, running),
        false => cx.gpu.compare_after_work(cx.host, running),
    };
    ledger.backlog.note_drained(queue, cx.gpu.queues()?.built_in);
    change
}

fn status(cx: &mut Context) -> Option<u32> {
    arch::result(cx.host, cx.thread).ok().map(|status| status as u32)
}

fn naming(gpu: &Gpu, way: usize) -> Option<Naming> {
    gpu.queues()?.naming.get(way).copied()
}

fn scratch_size(question: Question) -> u64 {
    match question {
        Question::IsRecording => WORD_SIZE,
        Question::Copy(_) | Question::Name(_) => WORD_SIZE + BUFFER_SIZE,
        Question::Enqueue | Question::Wait => 0,
    }
}

fn read_name(cx: &mut Context, address: u64) -> String {
    let mut bytes = vec![0; BUFFER_SIZE as usize];
    let _ = cx.host.read(cx.thread.pid, address, &mut bytes);
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}
