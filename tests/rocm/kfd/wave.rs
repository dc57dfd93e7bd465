//! Waves as hardware has them: the interpreter's state, the trap registers, and what a trap does.

use std::collections::{BTreeMap, HashMap};

use wavestub::isa::amdgpu::decode::{self, Instruction};
use wavestub::isa::amdgpu::exec::FaultKind;
use wavestub::isa::amdgpu::exec::{self, AccessKind, DataAccess, Flow, Launch};
use wavestub::isa::amdgpu::target::{Target, special};
use wavestub::isa::{Lane, Space};

use super::ioctl::{exception, halves};
use super::memory::{Allocation, Memory};
use super::topology::Model;

pub const STATUS_HALT: u32 = 1 << 13;
/// The trap handler sets this bit too, which is otherwise of no use to compute waves.
pub const STATUS_SKIP_EXPORT: u32 = 1 << 18;
/// The bits of the mode register that ask for traps.
pub const MODE_TRAPS: u32 = 0xff800;
const MODE_SINGLE_STEP: u32 = 1 << 11;
const MODE_FIRST_EXCEPTION: u32 = 12;
const MODE_WATCH: u32 = 1 << 19;
const TRAP_MEMORY_VIOLATION: u32 = 1 << 28 | 1 << 8;
const TRAP_ILLEGAL_INSTRUCTION: u32 = 1 << 11;
/// Only a gfx942 tells that a step has caused the trap.
const TRAP_AFTER_STEP: u32 = 1 << 25;
const TRAP_WATCHES: [u32; 4] = [1 << 7, 1 << 12, 1 << 13, 1 << 14];
const ABORT_TRAP_ID: u8 = 2;
const DEBUG_TRAP_ID: u8 = 3;
/// How many instructions a wave runs before the next has its turn.
const TURN: usize = 200;

#[derive(Clone, Copy)]
pub struct Watch {
    pub address: u64,
    /// The bits of an address that are compared.
    pub mask: u64,
    /// Reads, all other accesses, atomic ones, or all.
    pub mode: u32,
}

/// What a debugger has asked of all the waves of its process.
#[derive(Default)]
pub struct Settings {
    pub traps: u32,
    pub halts_launches: bool,
    pub watches: [Option<Watch>; 4],
}

pub struct Surroundings<'a> {
    pub model: Model,
    pub memory: &'a Memory,
    pub allocations: &'a BTreeMap<u64, Allocation>,
    pub trap_handler: u64,
    /// `None` with no debugger.
    pub settings: Option<&'a Settings>,
    /// The exceptions that waves have raised.
    pub raised: u64,
}

/// A queue's memory for private variables, of which each wave has a slot.
#[derive(Clone, Copy, Default)]
pub struct Scratch {
    pub start: u64,
    pub wave_size: u64,
}

impl Scratch {
    pub fn of(self, slot: u32) -> u64 {
        self.start + u64::from(slot) * self.wave_size
    }
}

/// The instruction cache, which only a preemption empties.
pub type Code = HashMap<u64, Option<Instruction>>;

pub struct Wave {
    pub state: exec::Wave,
    target: Target,
    pub slot: u32,
    pub ttmps: [u32; 16],
    /// The bits of the status and mode registers that the interpreter lacks.
    pub status: u32,
    pub mode: u32,
    pub trap_status: u32,
    pub is_at_barrier: bool,
    /// The wave has stepped into a barrier, and traps when that opens.
    owes_trap: bool,
}

pub struct Block {
    pub shared: Vec<u8>,
    pub waves: Vec<Wave>,
}

impl Block {
    pub fn start(
        launch: &Launch,
        place: [u32; 3],
        packet_index: u32,
        shared_size: u32,
        slots: impl Iterator<Item = u32>,
        &Surroundings { model, settings, .. }: &Surroundings,
    ) -> Self {
        let wave = |(index, slot)| {
            let mut ttmps = [0; 16];

            ttmps[8..12].copy_from_slice(&[place[0], place[1], place[2], index]);
            match model {
                Model::Gfx942 => ttmps[11] |= packet_index << 6,
                Model::Gfx90a | Model::Gfx1030 => ttmps[6] = packet_index,
            }
            Wave {
                state: exec::Wave::start(launch, place.into(), index).unwrap(),
                target: launch.target,
                slot,
                ttmps,
                status: if settings.is_some_and(|it| it.halts_launches) { STATUS_HALT } else { 0 },
                mode: settings.map_or(0, |it| it.traps << MODE_FIRST_EXCEPTION & MODE_TRAPS),
                trap_status: 0,
                is_at_barrier: false,
                owes_trap: false,
            }
        };
        let waves = (0..launch.block_dim.count().div_ceil(launch.target.wave_size().into()) as u32)
            .zip(slots)
            .map(wave)
            .collect();
        Self { shared: vec![0; shared_size as usize], waves }
    }

    /// Gives each wave a turn. Returns whether any has moved.
    pub fn run(
        &mut self,
        surroundings: &mut Surroundings,
        code: &mut Code,
        scratch: Scratch,
    ) -> bool {
        let mut has_moved = false;
        self.waves.retain_mut(|wave| {
            for _ in 0..TURN {
                if wave.status & STATUS_HALT != 0 || wave.is_at_barrier {
                    break;
                }
                has_moved = true;
                match wave.step(surroundings, code, &mut self.shared, scratch) {
                    Flow::End => return false,
                    Flow::Sleep => break,
                    _ => {}
                }
            }
            true
        });
        if self.waves.iter().all(|wave| wave.is_at_barrier) {
            self.waves.iter_mut().for_each(|wave| wave.is_at_barrier = false);
        }
        has_moved
    }
}

impl Wave {
    /// Sets `flat_scratch`, which the interpreter has no use for, but a debugger checks.
    pub fn point_at(&mut self, scratch: Scratch) {
        let registers = [special::FLAT_SCRATCH_LO, special::FLAT_SCRATCH_HI];
        for (register, half) in registers.into_iter().zip(halves(scratch.of(self.slot))) {
            self.state.set_register(register, Lane(0), half).unwrap();
        }
    }
    fn step(
        &mut self,
        surroundings: &mut Surroundings,
        code: &mut Code,
        shared: &mut [u8],
        scratch: Scratch,
    ) -> Flow {
        let (pc, target) = (self.state.pc(), self.target);
        let is_stepping = self.mode & MODE_SINGLE_STEP != 0;
        let step =
            if is_stepping && surroundings.model == Model::Gfx942 { TRAP_AFTER_STEP } else { 0 };
        let fetch = || {
            let bytes = surroundings.memory.bytes::<{ decode::MAX_LENGTH }>(pc);
            decode::decode(target, &bytes).ok()
        };
        if std::mem::take(&mut self.owes_trap) {
            return self.trap(surroundings, 0, step);
        }
        let Some(instruction) = code.entry(pc).or_insert_with(fetch) else {
            return self.trap(surroundings, 0, TRAP_ILLEGAL_INSTRUCTION);
        };
        let watches = surroundings.settings.filter(|_| self.mode & MODE_WATCH != 0);
        let watches = watches.map(|it| it.watches).unwrap_or_default();
        let mut bus = Bus {
            surroundings,
            watches,
            scratch: scratch.of(self.slot),
            row_size: 4 * u64::from(target.wave_size()),
            hits: 0,
        };
        let (result, hits) =
            (exec::execute(instruction, &mut self.state, shared, &mut bus), bus.hits);
        match result {
            Err(fault) if fault.kind == FaultKind::BadAccess => {
                self.state.set_pc(pc + u64::from(instruction.length));
                self.trap(surroundings, 0, TRAP_MEMORY_VIOLATION)
            }
            Err(_) | Ok(Flow::GridBarrier(_)) => {
                self.trap(surroundings, 0, TRAP_ILLEGAL_INSTRUCTION)
            }
            Ok(Flow::Trap(id)) => {
                self.state.set_pc(pc + 4);
                let is_ignored = id == DEBUG_TRAP_ID && surroundings.settings.is_none();
                if is_ignored { Flow::Next } else { self.trap(surroundings, id, 0) }
            }
            Ok(Flow::Barrier) => {
                (self.is_at_barrier, self.owes_trap) = (true, is_stepping);
                Flow::Barrier
            }
            Ok(flow) if flow == Flow::End || (hits == 0 && !is_stepping) => flow,
            Ok(_) => self.trap(surroundings, 0, hits | step),
        }
    }

    /// Does what the runtime's trap handler does. A gfx90a cannot halt at the end of a kernel, so the
    /// wave is parked in the handler, with its PC in ttmps.
    fn trap(&mut self, surroundings: &mut Surroundings, id: u8, causes: u32) -> Flow {
        const IS_STOPPED: u32 = 1 << 30;
        const HAS_SET_UP_TTMPS: u32 = 1 << 31;
        let pc = self.state.pc();
        self.ttmps[6] = self.ttmps[6] & !(31 << 25) | u32::from(id.min(15)) << 25 | IS_STOPPED;
        match surroundings.model {
            Model::Gfx90a => {
                self.ttmps[7] = pc as u32;
                self.ttmps[11] = self.ttmps[11] & !(0xffff << 7) | ((pc >> 32) as u32) << 7;
                self.state.set_pc(surroundings.trap_handler);
            }
            Model::Gfx942 => self.ttmps[11] |= HAS_SET_UP_TTMPS,
            Model::Gfx1030 => {}
        }
        self.status |= STATUS_HALT | STATUS_SKIP_EXPORT;
        self.trap_status |= causes;
        surroundings.raised |= match (causes, id) {
            (TRAP_MEMORY_VIOLATION, _) => exception::WAVE_MEMORY_VIOLATION,
            (TRAP_ILLEGAL_INSTRUCTION, _) => exception::WAVE_ILLEGAL_INSTRUCTION,
            (_, ABORT_TRAP_ID) => exception::WAVE_ABORT,
            _ => exception::WAVE_TRAP,
        };
        Flow::Trap(id)
    }
}

/// One instruction's way to global memory.
struct Bus<'a> {
    surroundings: &'a Surroundings<'a>,
    watches: [Option<Watch>; 4],
    scratch: u64,
    /// The bytes of scratch memory that hold one word of each lane.
    row_size: u64,
    /// The watchpoints' bits of the trap status.
    hits: u32,
}

impl Bus<'_> {
    /// The host's address for some of the GPU's, if those are mapped.
    fn translate(&self, address: u64, size: usize) -> Option<u64> {
        let of = |at: u64| {
            let found =
                self.surroundings.allocations.values().rfind(|it| it.range.contains(&at))?;
            Some(found.host + (at - found.range.start))
        };
        of(address).filter(|start| of(address + size as u64 - 1) == Some(start + size as u64 - 1))
    }
}

impl exec::Memory for Bus<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        let start = self.translate(address, buffer.len());
        start.is_some_and(|start| self.surroundings.memory.read(start, buffer) == buffer.len())
    }

    fn is_writable(&mut self, address: u64, size: usize) -> bool {
        self.translate(address, size).is_some()
    }

    fn write(&mut self, address: u64, data: &[u8]) {
        self.surroundings.memory.write(self.translate(address, data.len()).unwrap(), data);
    }

    fn is_observed(&self) -> bool {
        self.watches.iter().any(Option::is_some)
    }

    fn observe(&mut self, access: &DataAccess<'_>) {
        for (lane, start) in access.iter() {
            let touched = (start..start + access.size as u64).filter_map(|at| match access.space {
                Space::Global => Some(at),
                Space::Private => {
                    Some(self.scratch + at / 4 * self.row_size + 4 * u64::from(lane.0) + at % 4)
                }
                _ => None,
            });
            let is_read = access.kind == AccessKind::Read;
            let modes = [is_read, !is_read, access.kind == AccessKind::Update, true];
            for (watch, bit) in self.watches.iter().zip(TRAP_WATCHES) {
                let Some(watch) = watch.filter(|it| modes[it.mode as usize]) else { continue };
                if touched.clone().any(|at| (at ^ watch.address) & watch.mask == 0) {
                    self.hits |= bit;
                }
            }
        }
    }
}
