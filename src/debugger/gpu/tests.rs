//! Run control of waves, over a fake device.

use std::rc::Rc;

use super::{Cause, Gpu, Life, Removal};
use crate::debugger::{
    Action, Breakpoint, Description, Expression, Resumption, Selector, StopReason, WaveResume,
};
use crate::gpu::fake::FakeDevice;
use crate::gpu::{Event, Reason, Step, Waves};
use crate::host::fake::{Fake, PID};
use crate::host::{Host, Signal};
use crate::isa::{Lane, WaveId};
use crate::shadow::window::Window;

const AT: u64 = 0x100;
const HIT: StopReason = StopReason::Breakpoint { hardware: false };
/// The two waves of block 0, and one of block 1.
const FIRST: WaveId = WaveId(0);
const MATE: WaveId = WaveId(1);
const STRANGER: WaveId = WaveId(2);

struct Rig {
    device: FakeDevice,
    host: Fake,
    gpu: Gpu,
    non_stop: bool,
}

/// `threadIdx.x == value`
fn thread_is(value: u8) -> Expression {
    let slot = Window::BuiltinsSlot.address().to_be_bytes();
    Expression([&[0x25][..], &slot, &[0x1a, 0x19, 0x22, value, 0x13, 0x27]].concat().into())
}

impl Rig {
    /// Three waves of four lanes, resumed, with one breakpoint that has these conditions.
    fn new(non_stop: bool, threads: &[u8]) -> Self {
        let (device, host) = (FakeDevice::new(3), Fake::new(&[]));
        let description = Rc::new(Description::new(host.features(), Some(device.isa())));
        let mut gpu = Gpu::new(PID, device.isa(), Box::new(device.clone()), description);
        let conditions = threads.iter().copied().map(thread_is).collect();
        gpu.insert_breakpoint(AT, Breakpoint { conditions, ..Breakpoint::default() }).unwrap();
        gpu.take_messages();
        let mut rig = Self { device, host, gpu, non_stop };
        assert_eq!(rig.resume(true, None), None);
        rig
    }

    /// The next report, with the lane in focus. If there is none, the device is set going.
    fn next(&mut self) -> Option<(WaveId, u8, StopReason)> {
        self.gpu.poll();
        let Some((wave, reason)) = self.gpu.take_report(&self.host) else {
            self.gpu.start();
            return None;
        };
        if !self.non_stop {
            self.gpu.stop();
        }
        Some((wave, self.gpu.control.waves().get(wave)?.lane.0, reason))
    }

    fn resume(
        &mut self,
        all: bool,
        wave: Option<(WaveId, WaveResume)>,
    ) -> Option<(WaveId, u8, StopReason)> {
        let actions = Vec::from_iter(all.then(|| Action::continuing(Selector::All, None)));
        let waves = Vec::from_iter(wave.map(|(wave, resume)| (PID, wave, resume)));
        self.gpu.resume(
            &Resumption { actions, waves, ..Resumption::default() },
            self.non_stop,
            None,
        );
        self.next()
    }

    fn hit(&mut self, waves: &[WaveId]) -> Option<(WaveId, u8, StopReason)> {
        self.device.stop(waves, AT, &Reason::Breakpoint);
        self.next()
    }

    fn step_over(&mut self, wave: WaveId) -> Option<(WaveId, u8, StopReason)> {
        self.resume(false, Some((wave, WaveResume::StepOver(AT))))
    }

    fn stall_at_barrier(&mut self) -> Option<(WaveId, u8, StopReason)> {
        self.device.raise(Event::Stalled { at_barrier: true });
        self.next()
    }

    fn running(&self) -> Option<Waves> {
        self.device.running().map(|resume| resume.waves)
    }
}

#[test]
fn a_hit_that_is_passed_over_comes_again_in_each_lane() {
    let mut rig = Rig::new(false, &[]);
    assert_eq!(rig.hit(&[FIRST]), Some((FIRST, 0, HIT)));
    rig.gpu.control.breakpoints.remove(AT, Removal::Provisional);
    for lane in 1..4 {
        assert_eq!(rig.step_over(FIRST), Some((FIRST, lane, HIT)));
    }
    assert_eq!(rig.step_over(FIRST), None);
    assert_eq!(rig.device.running().unwrap().steps, [(FIRST, Step::Instruction)]);
    rig.device.stop(&[FIRST], AT + 4, &Reason::Stepped);
    assert_eq!(rig.next(), Some((FIRST, 0, StopReason::Stepped)), "the focus returns");
}

#[test]
fn a_stop_that_was_seen_leaves_the_other_breakpoints_lanes_due() {
    let mut rig = Rig::new(false, &[1, 3]);
    assert_eq!(rig.hit(&[FIRST]), Some((FIRST, 1, HIT)));
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    assert_eq!(rig.step_over(FIRST), Some((FIRST, 3, HIT)));
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    assert_eq!(rig.step_over(FIRST), None);
}

#[test]
fn an_interrupt_between_two_lanes_loses_neither() {
    let mut rig = Rig::new(false, &[]);
    rig.hit(&[FIRST]);
    let waves = vec![(PID, FIRST, WaveResume::StepOver(AT))];
    rig.gpu.resume(&Resumption { waves, ..Resumption::default() }, false, None);
    assert!(rig.gpu.has_report(&rig.host));
    assert_eq!(rig.gpu.interrupt(), Some(FIRST));
    rig.gpu.stop();
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    assert_eq!(rig.step_over(FIRST), Some((FIRST, 1, HIT)));
}

#[test]
fn a_step_that_ends_on_a_breakpoint_leaves_the_other_lanes_due() {
    let mut rig = Rig::new(false, &[2]);
    let info = rig.gpu.control.refresh_waves(&mut rig.gpu.inspector)[0];
    rig.gpu.control.track(&mut rig.gpu.inspector, info);
    rig.gpu.stop();
    assert_eq!(rig.resume(true, Some((FIRST, WaveResume::Step(0..AT)))), None);
    assert_eq!(rig.running(), Some(Waves::Only(vec![FIRST])), "the stepped wave runs alone");
    rig.device.stop(&[FIRST], AT, &Reason::Stepped);
    assert_eq!(rig.next(), Some((FIRST, 0, StopReason::Stepped)));
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    assert_eq!(rig.step_over(FIRST), Some((FIRST, 2, HIT)));
}

#[test]
fn a_deleted_breakpoints_pending_hits_are_dropped() {
    let mut rig = Rig::new(false, &[]);
    rig.hit(&[FIRST, MATE, STRANGER]);
    rig.gpu.control.breakpoints.remove(AT, Removal::Provisional);
    assert_eq!(rig.resume(true, None), None);
    assert_eq!(rig.running(), Some(Waves::AllBut(Vec::new())));
}

/// The first wave has stopped for the user, and is stepped into a barrier that its mate has not reached.
fn step_into_barrier(threads: &[u8], resumes_all: bool) -> (Rig, Option<(WaveId, u8, StopReason)>) {
    let mut rig = Rig::new(false, threads);
    rig.hit(&[FIRST, MATE]);
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    rig.gpu.control.begin_command(Some(FIRST));
    assert_eq!(rig.resume(resumes_all, Some((FIRST, WaveResume::Step(AT..AT + 8)))), None);
    assert_eq!(rig.stall_at_barrier(), None);
    let report = rig.stall_at_barrier();
    (rig, report)
}

#[test]
fn a_barrier_lets_the_block_past_the_breakpoint_that_was_seen() {
    let (mut rig, report) = step_into_barrier(&[], true);
    assert_eq!((report, rig.running()), (None, Some(Waves::Only(vec![FIRST, MATE]))));
    rig.gpu.stop();
    assert!(rig.gpu.take_messages()[0].starts_with("1 wave of this block ran past"));
}

#[test]
fn a_barrier_loses_no_hit_of_another_breakpoint() {
    assert_eq!(step_into_barrier(&[1, 6], true).1, Some((MATE, 2, HIT)));
    let (mut rig, report) = step_into_barrier(&[1, 6], false);
    assert_eq!(report, Some((FIRST, 1, StopReason::Halted)));
    rig.gpu.control.begin_command(Some(FIRST));
    assert_eq!(rig.resume(true, None), Some((MATE, 2, HIT)));
}

#[test]
fn a_hit_that_cannot_be_read_is_reported() {
    let mut rig = Rig::new(false, &[1]);
    rig.device.make_unreadable(MATE);
    assert_eq!(rig.hit(&[MATE]), Some((MATE, 0, StopReason::Signal(Signal::TRAP))));
    assert!(rig.gpu.take_messages()[0].starts_with("cannot examine a stopped wave"));
}

#[test]
fn in_non_stop_mode_the_other_waves_go_on_and_hits_come_one_at_a_time() {
    let mut rig = Rig::new(true, &[]);
    assert_eq!(rig.hit(&[FIRST, MATE]), Some((FIRST, 0, HIT)));
    assert_eq!(rig.next(), None);
    assert_eq!(rig.running(), Some(Waves::AllBut(vec![FIRST, MATE])));
    rig.gpu.control.end_question();
    assert_eq!(rig.next(), Some((MATE, 0, HIT)));
}

#[test]
fn a_lost_device_ends_the_step_that_the_client_waits_for() {
    let mut rig = Rig::new(false, &[]);
    rig.hit(&[FIRST]);
    rig.gpu.control.accept_stop(FIRST, Cause::Breakpoint);
    rig.gpu.control.set_focus(FIRST, Lane(3));
    assert_eq!(rig.step_over(FIRST), None);
    rig.device.lose();
    assert_eq!(rig.next(), Some((FIRST, 3, StopReason::Stepped)));
    assert_eq!(rig.gpu.control.waves().get(FIRST).unwrap().life, Life::OnTombstone);
    assert!(rig.gpu.take_messages()[0].starts_with("the GPU is lost"));
}

#[test]
fn a_write_that_no_memory_would_keep_is_refused() {
    let mut rig = Rig::new(false, &[]);
    let hidden = 1 << 40;
    assert!(rig.gpu.inspector.read(&rig.host, None, hidden, &mut [0]).is_err());
    assert!(rig.gpu.inspector.write(&rig.host, None, hidden, &[0]).is_err());
}
