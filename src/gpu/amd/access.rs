//! The access that a wave has just made, worked out from the instruction and its registers.
//!
//! The hardware tells neither the address nor the lanes of a fault or a watchpoint.

use super::code::Code;
use super::state::StoppedWave;
use crate::gpu::Result;
use crate::isa::amdgpu::decode::{self, Instruction, Op, Operand, Segment, Transfer};
use crate::isa::{self, Lane, Space, WaveState};

/// The length of every instruction that can be decoded and that reaches global memory.
const LENGTH: usize = 8;

pub struct MemoryAccess {
    /// The instruction's address.
    pub pc: u64,
    pub writes: bool,
    /// How many bytes each lane touched.
    pub size: u64,
    /// Each active lane's address. `None` if the addresses cannot be known, as after a load that
    /// has overwritten its own.
    pub addresses: Option<Vec<(Lane, Space, u64)>>,
}

impl MemoryAccess {
    /// The access because of which a GPU with precise memory has stopped this wave.
    pub fn last(state: &mut StoppedWave<'_>, code: &Code) -> Result<Option<Self>> {
        let wave = state.wave;
        let pc = wave.pc.wrapping_sub(LENGTH as u64);
        let bytes = code.read(state.process, pc, LENGTH)?;
        let target = wave.architecture.target.with_wave_size(wave.info.width.into());
        let Ok(instruction) = target.and_then(|target| decode::decode(target, &bytes)) else {
            return Ok(None);
        };
        let Op::Memory(segment, transfer) = instruction.op else { return Ok(None) };
        let size = match transfer {
            Transfer::Load(width) | Transfer::Store(width) => width.bytes() as u64,
            Transfer::Atomic(_, of) => u64::from(of.bits()) / 8,
            _ => return Ok(None),
        };
        let is_input = |register| {
            instruction
                .address()
                .registers()
                .chain(instruction.base().registers())
                .any(|r| r == register)
        };
        let is_knowable = matches!(segment, Segment::Flat | Segment::Global)
            && !instruction.writes().any(is_input);

        let addresses = is_knowable.then(|| addresses(&instruction, segment, state).ok()).flatten();
        Ok(Some(Self { pc, writes: !matches!(transfer, Transfer::Load(_)), size, addresses }))
    }
}

fn addresses(
    instruction: &Instruction,
    segment: Segment,
    wave: &mut dyn WaveState,
) -> isa::Result<Vec<(Lane, Space, u64)>> {
    let (apertures, active) = (wave.apertures()?, wave.exec()?);
    let mut value = |operand: Operand, lane| {
        let words = operand.registers().zip([0, 32]);
        words
            .map(|(register, shift)| Ok(u64::from(wave.register(register, lane)?) << shift))
            .sum::<isa::Result<u64>>()
    };
    let place = |lane| {
        let pointer =
            value(instruction.base(), lane)?.wrapping_add(value(instruction.address(), lane)?);
        let (space, address) = if segment == Segment::Flat {
            apertures.resolve(pointer)
        } else {
            (Space::Global, pointer)
        };
        Ok((lane, space, address.wrapping_add_signed(instruction.immediate.into())))
    };
    active.iter().map(place).collect()
}
