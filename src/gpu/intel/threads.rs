//! The threads that have been seen stopped. The driver lists no others, and tells of no end.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::abi::Slot;
use super::grid::{Grid, Identity};
use super::loader::AttachedGpu;
use super::modules::Modules;
use super::registers::Registers;
use crate::gpu::driver::resume::Goal;
use crate::isa::intel::registers::Base;
use crate::isa::{LaneMask, Result, WaveId, WaveInfo};

/// A GPU's index, and a slot of that GPU.
pub type Position = (usize, Slot);

/// What a thread was last told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    Stopped,
    Running,
    /// The thread executes one instruction.
    Stepping,
    /// The thread runs through a chain of instructions, to a temporary breakpoint at this address.
    Crossing(u64),
}

pub struct Thread {
    pub info: WaveInfo,
    pub position: Position,
    identity: Identity,
    pub goal: Goal,
    pub state: ThreadState,
    /// The thread's PC, in the form of address that its module has.
    pub pc: u64,
    /// What to add to `pc` for the form of address in which the client knows the thread's place.
    pub form: u64,
    pub passes_breakpoint: bool,
    pub registers: Registers,
}

impl Thread {
    pub fn shown_pc(&self) -> u64 {
        self.pc.wrapping_add(self.form)
    }

    pub fn is_stopped(&self) -> bool {
        self.state == ThreadState::Stopped
    }
}

#[derive(Default)]
pub struct Threads {
    pub all: BTreeMap<WaveId, Thread>,
    positions: HashMap<Position, WaveId>,
    /// The number of each launch that has a thread here, by its GPU, payload and grid.
    launches: HashMap<(usize, u64, Option<Grid>), u64>,
    count: u64,
}

impl Threads {
    pub fn at(&self, position: Position) -> Option<&Thread> {
        self.all.get(self.positions.get(&position)?)
    }

    /// Whether the thread that has stopped in a slot is the one that was last seen there.
    pub fn is_same(
        &self,
        gpu: &AttachedGpu,
        position: Position,
        registers: &mut Registers,
    ) -> Result<bool> {
        Ok(match self.at(position) {
            Some(thread) if thread.state == ThreadState::Running => {
                thread.identity == Identity::read(gpu, position.1, registers)?
            }
            known => known.is_some(),
        })
    }

    pub fn unused_id(&mut self) -> WaveId {
        self.count += 1;
        WaveId(self.count)
    }

    /// Takes in a thread that has stopped in a free slot.
    pub fn add(
        &mut self,
        gpu: &AttachedGpu,
        position: Position,
        mut registers: Registers,
        pc: u64,
        modules: &Modules,
    ) -> Result<&mut Thread> {
        let identity = Identity::read(gpu, position.1, &mut registers)?;
        let Identity { payload, grid, first, dispatched, .. } = identity;
        // In a function that all kernels share, only the thread's first address tells its kernel.
        let kernel =
            modules.kernel_at(position.0, pc).filter(|kernel| !kernel.is_library()).or_else(|| {
                let base = registers.base(gpu, Base::Instruction).ok()?;
                modules.kernel_at(position.0, base.wrapping_add(first?.into()))
            });
        let width = kernel.and_then(|kernel| kernel.width);
        let mut info = WaveInfo::unplaced(self.unused_id(), width.unwrap_or(32));
        info.lanes = LaneMask(info.lanes.0 & u64::from(dispatched));
        info.entry = kernel.map_or(pc, |kernel| kernel.start);
        info.launch = *self.launches.entry((position.0, payload, grid)).or_insert(self.count);
        let placed = grid.filter(|_| width.is_some()).and_then(|it| it.place(gpu, &identity, info));
        self.positions.insert(position, info.id);
        let thread = Thread {
            info: placed.unwrap_or(info),
            position,
            identity,
            goal: Goal::Stay,
            state: ThreadState::Stopped,
            pc,
            form: 0,
            passes_breakpoint: false,
            registers,
        };
        Ok(self.all.entry(info.id).or_insert(thread))
    }

    pub fn remove(&mut self, id: WaveId) -> Option<Thread> {
        let thread = self.all.remove(&id)?;
        self.positions.remove(&thread.position);
        Some(thread)
    }

    /// Forgets the launches that have no thread left, whose memory another may take.
    pub fn forget_ended_launches(&mut self) {
        let alive: HashSet<_> = self.all.values().map(|t| t.info.launch).collect();
        self.launches.retain(|_, launch| alive.contains(launch));
    }

    pub fn which(&self, wanted: impl Fn(&Thread) -> bool) -> Vec<WaveId> {
        self.all.values().filter(|thread| wanted(thread)).map(|thread| thread.info.id).collect()
    }
}
