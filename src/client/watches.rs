//! gdb's watchpoints in a process with a GPU: where each really is, and whose turn it is at a hit.
//!
//! gdb tests a watchpoint's condition in the one lane that reports, and only if the value differs
//! from the one that it saw last. To have it test the next lane of the same access, the server first
//! reports a hit that shows it the old value again. That is in the lane which has just failed the
//! condition, and the condition reads true values, so gdb passes over it.

use std::collections::HashMap;

use crate::debugger::{Debugger, Gpu, Watchpoint};
use crate::gpu::Access;
use crate::host::Pid;
use crate::isa::{Lane, LaneMask, WaveId};
use crate::shadow::address_map::Owner;

/// The lanes are not taken in turn for a watched value that is longer than this.
const MAX_VALUE: u64 = 1 << 12;

#[derive(Debug)]
struct Watch {
    pid: Pid,
    /// The watchpoint as gdb has set it.
    asked: Watchpoint,
    /// The watchpoint as the debugger has it.
    meant: Watchpoint,
    owner: Option<Owner>,
    /// gdb has found the address through a lane's variable, as for `out[i]`.
    depends_on_lane: bool,
    /// The value when gdb last resumed anything, if several lanes can reach it.
    value: Vec<u8>,
}

/// An access by several lanes, which gdb is testing one by one.
#[derive(Debug)]
struct Turns {
    watchpoint: Watchpoint,
    /// The value before the access.
    old: Vec<u8>,
    /// The lanes that have not had their turn.
    rest: LaneMask,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Testing,
    /// gdb's next read of the value gets the old one.
    Rewinding,
    Rewound,
}

#[derive(Debug, Default)]
pub struct Watches {
    set: Vec<Watch>,
    /// The owners of the copies that were watched when gdb last resumed anything.
    owners: Vec<Owner>,
    turns: HashMap<(Pid, WaveId), Turns>,
    /// Where each slot of a shared variable has led last, and where in the blocks that are watched.
    shared_slots: HashMap<(Pid, u64), Vec<u64>>,
}

impl Watches {
    pub fn add(
        &mut self,
        pid: Pid,
        asked: Watchpoint,
        meant: Watchpoint,
        owner: Option<Owner>,
        depends_on_lane: bool,
    ) {
        self.set.push(Watch { pid, asked, meant, owner, depends_on_lane, value: Vec::new() });
    }

    /// Returns the watchpoint that the debugger has for this one of gdb's.
    pub fn remove(&mut self, pid: Pid, asked: Watchpoint) -> Watchpoint {
        let index = self.set.iter().position(|watch| (watch.pid, watch.asked) == (pid, asked));
        index.map_or(asked, |index| self.set.remove(index).meant)
    }

    pub fn forget_process(&mut self, pid: Pid) {
        self.set.retain(|watch| watch.pid != pid);
        self.turns.retain(|(of, _), _| *of != pid);
        self.shared_slots.retain(|(of, _), _| *of != pid);
    }

    /// The address at which gdb believes a watchpoint to be.
    pub fn asked_address(&self, pid: Pid, meant: u64) -> u64 {
        let watch = self.set.iter().find(|watch| (watch.pid, watch.meant.address) == (pid, meant));
        watch.map_or(meant, |watch| watch.asked.address)
    }

    pub fn is_watching(&self, wave: WaveId, lane: Lane) -> bool {
        self.owners.contains(&Owner::Lane(wave, lane))
    }

    pub fn is_watching_any_lane(&self, wave: WaveId) -> bool {
        let mut owners =
            self.set.iter().filter_map(|watch| watch.owner).chain(self.owners.iter().copied());
        owners.any(|owner| matches!(owner, Owner::Lane(of, _) if of == wave))
    }

    pub fn note_shared_slot(&mut self, gpu: &Gpu, slot: u64, target: u64) {
        let targets = self.shared_slots.entry((gpu.inspector.pid, slot)).or_default();
        targets.retain(|old| *old != target && is_in_copy_of(&self.owners, gpu, *old));
        targets.push(target);
    }

    /// Where a shared variable's slot leads for a thread that has no such variable, if a block's copy
    /// is being watched. gdb would drop the watchpoint if it could not evaluate it in that thread.
    pub fn watched_shared_slot(&self, gpu: &Gpu, slot: u64) -> Option<u64> {
        let targets = self.shared_slots.get(&(gpu.inspector.pid, slot))?;
        targets.iter().copied().find(|target| is_in_copy_of(&self.owners, gpu, *target))
    }

    /// Changes what gdb has just read, if it must see the value from before an access again.
    pub fn patch(&mut self, wave: (Pid, WaveId), address: u64, bytes: &mut [u8]) {
        if let Some(turns) = self.turns.get_mut(&wave).filter(|it| it.stage == Stage::Rewinding)
            && let Some(offset) = turns.watchpoint.address.checked_sub(address)
            && let Some(part) =
                bytes.get_mut(offset as usize..).and_then(|it| it.get_mut(..turns.old.len()))
        {
            part.copy_from_slice(&turns.old);
            turns.stage = Stage::Rewound;
        }
    }

    /// The user has seen a wave's stop, so the watchpoint is done with that access.
    pub fn end_turns(&mut self, pid: Pid, wave: WaveId) {
        self.turns.remove(&(pid, wave));
    }

    /// gdb resumes threads. `failed` are the waves whose stops it has passed over for the lane's own
    /// reasons.
    pub fn resume(&mut self, debugger: &mut Debugger, failed: &[(Pid, WaveId)]) {
        for wave in failed {
            let next = self.turns.remove(wave).or_else(|| self.begin_turns(debugger, *wave));
            if let Some(next) = next.and_then(|it| it.advance(debugger, *wave)) {
                self.turns.insert(*wave, next);
            }
        }
        self.owners = self.set.iter().filter_map(|watch| watch.owner).collect();
        for watch in &mut self.set {
            let is_shared =
                !matches!(watch.owner, Some(Owner::Lane(..))) && debugger.gpu(watch.pid).is_some();
            if is_shared && watch.meant.access == Access::Write && watch.meant.length <= MAX_VALUE {
                watch.value = value_of(debugger, watch.pid, watch.meant);
            }
        }
    }

    fn begin_turns(&self, debugger: &mut Debugger, (pid, wave): (Pid, WaveId)) -> Option<Turns> {
        let tracked = debugger.gpu(pid)?.control.waves().get(wave)?;
        let (watchpoint, lanes) = tracked.watch_hit?;
        let rest = lanes.without(tracked.lane);
        let is_hit = |watch: &&Watch| (watch.pid, watch.meant) == (pid, watchpoint);
        let old =
            self.set.iter().find(is_hit).filter(|watch| !watch.depends_on_lane)?.value.clone();
        let is_tested = watchpoint.access != Access::Write
            || (!old.is_empty() && old != value_of(debugger, pid, watchpoint));
        is_tested.then_some(Turns { watchpoint, old, rest, stage: Stage::Testing })
    }
}

impl Turns {
    /// Has the wave report its hit again, if any lane is left.
    fn advance(mut self, debugger: &mut Debugger, (pid, wave): (Pid, WaveId)) -> Option<Self> {
        let control = &mut debugger.gpu_mut(pid)?.control;
        let next = self.rest.first()?;
        let lane = if self.stage == Stage::Testing && self.watchpoint.access == Access::Write {
            self.stage = Stage::Rewinding;
            control.waves().get(wave)?.lane
        } else {
            self.stage = Stage::Testing;
            self.rest = self.rest.without(next);
            next
        };
        control.repeat_watch_hit(wave, self.watchpoint, LaneMask::only(lane));
        Some(self)
    }
}

fn is_in_copy_of(owners: &[Owner], gpu: &Gpu, address: u64) -> bool {
    gpu.inspector.region_at(address).is_some_and(|(region, _)| owners.contains(&region.owner))
}

/// Empty if the value cannot be read.
fn value_of(debugger: &mut Debugger, pid: Pid, watchpoint: Watchpoint) -> Vec<u8> {
    let mut value = vec![0; watchpoint.length as usize];
    let count = debugger.read_memory(pid, None, watchpoint.address, &mut value);
    if count == Ok(value.len()) { value } else { Vec::new() }
}
