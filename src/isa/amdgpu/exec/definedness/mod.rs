//! Follows the bits that come from memory which nothing has written, until they make a difference.
//!
//! Copies of such bits are everywhere in correct code: padding, spills, the unused end of a tile.
//! So are computations on them whose results are thrown away. Registers count as defined at a wave's
//! start, since compilers copy them at will.

mod memories;
mod registers;
mod shade;

use std::sync::Arc;

use super::bus::{AccessKind, DataAccess};
use super::memory::{accesses, stack_base};
use super::rehearsal::{Rehearsal, SCC, slots};
use super::rows::{field, join, mask, ones};
use super::wave::Wave;
use crate::isa::amdgpu::decode::{
    Atomic, Condition, Instruction, Op, Operand, Program, Segment, Select, Transfer, Width, scalar,
};
use crate::isa::{Lane, LaneMask, Space};
pub use memories::GlobalShades;
use memories::{Memories, PrivateShades, SharedShades, remade};
use registers::Registers;
pub use shade::Source;
use shade::{Shade, Trace};

/// The register in which functions have their stack pointer.
const STACK_POINTER: u16 = 32;

/// How undefined bits make a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Branch,
    Address,
    /// An atomic operation has them, in memory or as its argument.
    Update,
    /// Something that was computed from them goes to global memory.
    Result,
}

pub struct Use {
    pub usage: Usage,
    pub lane: Lane,
    pub source: Arc<Source>,
}

#[derive(Default)]
struct WaveShades {
    registers: Registers,
    private: PrivateShades,
    /// The stack pointer counts the bytes of all lanes together.
    has_wide_stack: bool,
}

/// The undefined bits of one block.
pub struct Definedness {
    waves: Vec<WaveShades>,
    shared: SharedShades,
    rehearsal: Rehearsal,
}

/// One wave's next instruction.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub it: &'a Instruction,
    pub wave: &'a Wave,
    /// The wave's place in its block.
    pub index: usize,
    /// Whether the uses of what comes from a source are let through.
    pub is_excused: &'a dyn Fn(&Source) -> bool,
}

impl Step<'_> {
    fn check(&self, usage: Usage, shade: &Shade, lanes: u64) -> Result<(), Use> {
        match (&shade.trace, LaneMask(shade.lanes & lanes).first()) {
            (Some(Trace { source, .. }), Some(lane)) if !(self.is_excused)(source) => {
                Err(Use { usage, lane, source: Arc::clone(source) })
            }
            _ => Ok(()),
        }
    }

    /// Gives a trace to those of a load's shades that are straight from unwritten memory.
    fn trace(&self, shades: &mut [Shade], access: &DataAccess<'_>) {
        let fresh = shades.iter().filter(|shade| shade.trace.is_none());
        let lanes = access.lanes.0 & fresh.fold(0, |lanes, shade| lanes | shade.lanes);
        if lanes != 0 {
            let source = Arc::new(Source {
                space: Some(access.space),
                call_stack: self.wave.call_stack().collect(),
                wave: self.index,
                lanes: LaneMask(lanes),
                addresses: (access.space != Space::Private).then(|| Box::new(*access.addresses)),
            });
            for shade in shades {
                shade
                    .trace
                    .get_or_insert(Trace { source: Arc::clone(&source), is_computed: false });
            }
        }
    }
}

impl Definedness {
    pub fn new(waves: usize, shared_size: usize) -> Self {
        let waves = std::iter::repeat_with(WaveShades::default).take(waves).collect();
        Self { waves, shared: SharedShades::new(shared_size), rehearsal: Rehearsal::default() }
    }

    /// Until this holds for a wave, only those of its instructions that
    /// [`is_checked`](super::Prepared::is_checked) need be followed.
    #[inline]
    pub fn has_reached_registers(&self, index: usize) -> bool {
        !self.waves[index].registers.is_untouched()
    }

    /// Does to the shades what an instruction is about to do, or else changes nothing and returns its
    /// use of undefined bits. Global memory is all defined unless `global` is given.
    #[inline]
    pub fn follow(
        &mut self,
        step: &Step<'_>,
        global: Option<&mut (dyn GlobalShades + '_)>,
    ) -> Result<(), Use> {
        let Step { it, wave, index, .. } = *step;
        let own = &mut self.waves[index];
        match it.op {
            Op::Memory(segment, transfer) => {
                own.has_wide_stack |= segment == Segment::Buffer;
                let (registers, private) = (&mut own.registers, &mut own.private);
                let memories = Memories { private, shared: &mut self.shared, global };
                follow_transfer(step, segment, transfer, registers, memories)
            }
            Op::Program(op) => follow_control(step, op, own),
            _ if own.registers.follow_quickly(it, wave) => Ok(()),
            _ => {
                let changes = own.registers.changes(it, (wave, index), &mut self.rehearsal);
                let exec = slots(it.exec());
                for (slot, shade, _) in changes.iter().filter(|(slot, ..)| exec.contains(slot)) {
                    let lanes = u64::from(shade.bits(0)) << (32 * (slot - exec.start));
                    step.check(Usage::Branch, shade, lanes)?;
                }
                for (slot, shade, lanes) in changes.iter().filter(|it| !exec.contains(&it.0)) {
                    own.registers.set(*slot, shade, *lanes);
                }
                Ok(())
            }
        }
    }
}

fn follow_control(step: &Step<'_>, op: Program, own: &mut WaveShades) -> Result<(), Use> {
    let (Step { it, wave, .. }, registers) = (*step, &mut own.registers);
    let lanes = wave.exec().0;
    match op {
        Program::Branch(Condition::SccClear | Condition::SccSet) => {
            step.check(Usage::Branch, registers.get(SCC), lanes)?;
        }
        Program::Branch(Condition::VccZero | Condition::VccNonZero) => {
            let halves = [0, 1].map(|half| registers.get(usize::from(scalar::VCC) + half));
            let bits = join(halves[0].bits(0), halves[1].bits(0)) & ones(wave.width() as u32);
            if wave.vcc() & !bits == 0 {
                halves.iter().try_for_each(|half| step.check(Usage::Branch, half, bits))?;
            }
        }
        Program::SetPc | Program::SwapPc => {
            if let Some(shade) = registers.undefined(it.src[0], lanes) {
                step.check(Usage::Branch, shade, lanes)?;
            }
            if op == Program::SetPc && wave.returns().last() == Some(&wave.uniform(it.src[0])) {
                let scale = if own.has_wide_stack { wave.width() as u32 } else { 1 };
                own.private.forget_from(wave.scalar(STACK_POINTER) / scale);
            }
        }
        _ => {}
    }
    registers.define(it.dst, lanes);
    Ok(())
}

fn follow_transfer(
    step: &Step<'_>,
    segment: Segment,
    transfer: Transfer,
    registers: &mut Registers,
    mut memories: Memories<'_, '_>,
) -> Result<(), Use> {
    let Step { it, wave, .. } = *step;
    let exec = wave.exec().0;
    if !registers.is_untouched() {
        let base = if segment == Segment::Shared { Operand::None } else { it.base() };
        for operand in [it.address(), base, it.scalar_offset()] {
            let shade = registers.undefined(operand, exec);
            shade.map_or(Ok(()), |shade| step.check(Usage::Address, shade, exec))?;
        }
    }
    let is_all_defined = match segment {
        Segment::Shared => memories.shared.is_all_defined(),
        Segment::Global | Segment::Scalar => memories.global.is_none(),
        _ => false,
    };
    let data = [it.data(), it.second_data()];
    if is_all_defined && data.iter().all(|data| registers.undefined(*data, exec).is_none()) {
        registers.define(it.dst, exec);
        return Ok(());
    }
    if follow_spill(it, segment, transfer, wave, registers, memories.private) {
        return Ok(());
    }
    let is_pair = matches!(transfer, Transfer::LoadPair(_) | Transfer::StorePair(_));
    let (mut loaded, mut half) = (Vec::new(), 0);
    // A flat store's global lanes come first, so nothing has changed when those are refused.
    let refusal = accesses(it, wave, |access| {
        let limit = u64::from(wave.private_limit);
        if access.space == Space::Private && !access.outside(0, limit).is_empty() {
            return None;
        }
        let data = if half == 0 { it.data() } else { it.second_data() };
        let first = slots(it.dst).start + half * access.size / 4;
        half += usize::from(is_pair);
        if access.kind == AccessKind::Write {
            return follow_store(step, transfer, access, data, registers, &mut memories).err();
        }
        let mut shades = memories.read(access).unwrap_or_default();
        step.trace(&mut shades, access);
        if access.kind == AccessKind::Update
            && let Err(it) =
                follow_update(step, transfer, access, &shades, registers, &mut memories)
        {
            return Some(it);
        }
        let taken = (first..slots(it.dst).end).zip(shades);
        loaded.extend(taken.map(|(slot, shade)| (slot, shade, access.lanes.0)));
        None
    });
    if let Some(refusal) = refusal {
        return Err(refusal);
    }
    if let Transfer::Load(Width::Narrow { bytes, signed, part }) = transfer {
        let (slot, (low, size)) = (slots(it.dst).start, part.field());
        let written = (ones(size) << low) as u32;
        let old = registers.get(slot).clone();
        if part != Select::Whole && old.lanes & exec != 0 {
            loaded.insert(0, (slot, remade(&old, |_, _| 0), exec));
        }
        for (_, shade, _) in &mut loaded {
            *shade = remade(shade, |lane, bits| {
                let value = field(bits.into(), 0, 8 * u32::from(bytes), signed) as u32;
                value << low & written | old.bits(lane) & !written
            });
        }
    }
    registers.define(it.dst, exec);
    loaded.iter().for_each(|(slot, shade, lanes)| registers.set(*slot, shade, *lanes));
    Ok(())
}

/// Follows the usual access to a stack slot, which is most of what unoptimized code does.
#[inline]
fn follow_spill(
    it: &Instruction,
    segment: Segment,
    transfer: Transfer,
    wave: &Wave,
    registers: &mut Registers,
    private: &mut PrivateShades,
) -> bool {
    let base = stack_base(it, segment, wave).filter(|_| !it.address().is_some());
    let address = base.map(|base| base.wrapping_add_signed(it.immediate));
    let Some(address) = address.filter(|at| at.is_multiple_of(4) && *at < wave.private_limit)
    else {
        return false;
    };
    let (word, exec) = (address as usize / 4, wave.exec().0);
    match transfer {
        Transfer::Store(Width::Words(1)) => {
            private.word_mut(word).take(registers.get(slots(it.data()).start), exec);
        }
        Transfer::Load(Width::Words(1)) => match private.word(word) {
            shade if shade.lanes & exec != 0 && shade.trace.is_none() => return false,
            shade => registers.set(slots(it.dst).start, shade, exec),
        },
        _ => return false,
    }
    true
}

fn follow_store(
    step: &Step<'_>,
    transfer: Transfer,
    access: &DataAccess<'_>,
    data: Operand,
    registers: &Registers,
    memories: &mut Memories<'_, '_>,
) -> Result<(), Use> {
    let first = slots(data).start;
    let mut shades: [_; 4] = std::array::from_fn(|word| registers.get(first + word));
    let narrowed;
    if let Transfer::Store(Width::Narrow { bytes, part, .. }) = transfer
        && shades[0].lanes != 0
    {
        let (low, kept) = (part.field().0, ones(8 * u32::from(bytes)) as u32);
        narrowed = remade(shades[0], |_, bits| bits >> low & kept);
        shades[0] = &narrowed;
    }
    let mut shades = &shades[..access.size.div_ceil(4).min(4)];
    let is_computed = |shade: &&&Shade| {
        shade.lanes & access.lanes.0 != 0 && shade.trace.as_ref().is_some_and(|it| it.is_computed)
    };
    if access.space == Space::Global
        && let Some(shade) = shades.iter().find(is_computed)
    {
        step.check(Usage::Result, shade, access.lanes.0)?;
        // Whatever uses the result would only repeat that report.
        shades = &[];
    }
    memories.write(access, shades);
    Ok(())
}

/// `old` are the shades in memory. An exchange only copies, and so does adding zero.
fn follow_update(
    step: &Step<'_>,
    transfer: Transfer,
    access: &DataAccess<'_>,
    old: &[Shade],
    registers: &Registers,
    memories: &mut Memories<'_, '_>,
) -> Result<(), Use> {
    let (data, lanes) = (step.it.data(), access.lanes.0);
    let argument = registers.undefined(data, lanes);
    let is_zero = |word: u8| {
        let row = step.wave.row(data, word.into());
        lanes & mask(|lane| row[lane] != 0) == 0
    };
    match transfer {
        Transfer::Atomic(Atomic::Swap, _) => {
            return follow_store(step, transfer, access, data, registers, memories);
        }
        Transfer::Atomic(Atomic::Add | Atomic::Or, _)
            if argument.is_none() && (0..data.count()).all(is_zero) =>
        {
            return Ok(());
        }
        Transfer::Atomic(..) => {
            old.iter().chain(argument).try_for_each(|it| step.check(Usage::Update, it, lanes))?
        }
        _ => {}
    }
    memories.define(access);
    Ok(())
}
