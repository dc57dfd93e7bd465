//! Follows undefined bits through the scalar and the vector unit.
//!
//! No instruction's meaning is written a second time here. One with an undefined operand is rehearsed
//! with several values in those bits, and what differs among the results is undefined.

use std::sync::Arc;

use super::super::LANES;
use super::super::mode::Mode;
use super::super::rehearsal::{self, Rehearsal, SCC, SLOTS, Slot, VECTORS, slots};
use super::super::rows::{Row, each, mask};
use super::super::wave::Wave;
use super::shade::{Shade, Source, Trace};
use crate::isa::LaneMask;
use crate::isa::amdgpu::decode::{
    Encoding, Instruction, Logic, Op, Operand, Scalar, Select, Shuffle, Type, Vector,
};

/// As numbers of any type: zero, negative or NaN, large, and of no particular kind.
const FILLERS: [u32; 4] = [0, u32::MAX, 0x7f7f_7f7f, 0x9e37_79b9];

static DEFINED: Shade = Shade::DEFINED;

/// A wave's registers. They take no room until one has been undefined.
#[derive(Default)]
pub struct Registers(Vec<Shade>);

/// A register's new shade, in some lanes.
pub type Change = (Slot, Shade, u64);

impl Registers {
    #[inline]
    pub fn is_untouched(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &Shade {
        self.0.get(slot).unwrap_or(&DEFINED)
    }

    /// A scalar takes no notice of `lanes`.
    #[inline]
    pub fn set(&mut self, slot: Slot, shade: &Shade, lanes: u64) {
        let lanes = if slot < VECTORS { u64::MAX } else { lanes };
        if self.0.is_empty() && shade.lanes & lanes != 0 {
            self.0.resize(SLOTS, Shade::DEFINED);
        }
        if let Some(old) = self.0.get_mut(slot) {
            old.take(shade, lanes);
        }
    }

    #[inline]
    pub fn define(&mut self, operand: Operand, lanes: u64) {
        slots(operand).for_each(|slot| self.set(slot, &DEFINED, lanes));
    }

    /// The first of an operand's registers that is undefined in any of these lanes.
    #[inline]
    pub fn undefined(&self, operand: Operand, lanes: u64) -> Option<&Shade> {
        slots(operand).map(|slot| self.get(slot)).find(|shade| shade.lanes & lanes != 0)
    }

    /// Follows an instruction if it is one of the simple ones, which most are.
    #[inline]
    pub fn follow_quickly(&mut self, it: &Instruction, wave: &Wave) -> bool {
        let exec = wave.exec().0;
        let lane = || wave.uniform(it.src[1]) as usize & (wave.width() - 1);
        let first = |operand| slots(operand).next();
        match it.op {
            // Which registers these touch shows only now, so all get the benefit of the doubt.
            _ if wave.mode & Mode::INDEXING != 0 => self.0.clear(),
            Op::MoveIndexed { .. }
            | Op::Scalar(Scalar::MoveFromIndexed | Scalar::MoveToIndexed) => self.0.clear(),
            Op::Shuffle(_) | Op::Dual(_) => return false,
            Op::ReadLane | Op::ReadFirstLane => {
                let lane = if it.op == Op::ReadLane { lane() } else { exec.trailing_zeros() as _ };
                let from = first(it.src[0]).map_or(&DEFINED, |slot| self.get(slot));
                let shade = match from.bits(lane % LANES) {
                    0 => Shade::DEFINED,
                    bits => Shade::of(&[bits; LANES], from.trace.clone()),
                };
                slots(it.dst).for_each(|slot| self.set(slot, &shade, u64::MAX));
            }
            Op::WriteLane => self.copy(it.dst, it.src[0], 1 << lane()),
            Op::Vector(Vector::Move) if it.dst_type == Type::U32 && is_plain(it) => {
                self.copy(it.dst, it.src[0], exec);
            }
            _ => {
                let is_across = matches!(it.op, Op::Matrix(_) | Op::WaveMatrix(..));
                let seen = if is_across || !is_vector(it) || !is_plain(it) { !0 } else { exec };
                let kept = if keeps_destination(it) { it.dst } else { Operand::None };
                let operands = it.src.into_iter().chain([kept, implicit_source(it)]);
                if operands.into_iter().any(|operand| self.undefined(operand, seen).is_some()) {
                    return false;
                }
                it.written().into_iter().for_each(|operand| self.define(operand, exec));
            }
        }
        true
    }

    #[inline]
    fn copy(&mut self, to: Operand, from: Operand, lanes: u64) {
        match self.undefined(from, lanes).cloned() {
            Some(shade) => self.set(slots(to).start, &shade, lanes),
            None => self.define(to, lanes),
        }
    }

    /// What any instruction does. `index` is the wave's place in its block.
    pub fn changes(
        &self,
        it: &Instruction,
        (wave, index): (&Wave, usize),
        rehearsal: &mut Rehearsal,
    ) -> Vec<Change> {
        let (operations, exec) = (it.operations(), wave.exec().0);
        let sources = operations.iter().flat_map(|one| one.src).chain([implicit_source(it)]);
        let kept = keeps_destination(it).then_some(it.dst);
        let inputs = sources.chain(kept).flat_map(slots).filter(|slot| self.get(*slot).lanes != 0);
        let inputs: Vec<_> = inputs.map(|slot| (slot, self.get(slot).row())).collect();
        let outputs: Vec<_> = it.written().into_iter().flat_map(slots).collect();

        let mut results = |filler: &dyn Fn(Slot) -> Row| {
            let changed = inputs.iter().map(|(slot, bits)| {
                let (real, filler) = (rehearsal::get(wave, *slot), filler(*slot));
                (*slot, each(|lane| real[lane] & !bits[lane] | filler[lane] & bits[lane]))
            });
            let copy = rehearsal.run(it, wave, changed)?;
            Some(outputs.iter().map(|slot| rehearsal::get(copy, *slot)).collect::<Vec<_>>())
        };
        let mut differences = vec![[0; LANES]; outputs.len()];
        if !inputs.is_empty()
            && let Some(real) = results(&|slot| rehearsal::get(wave, slot))
        {
            let mut try_with = |filler: &dyn Fn(Slot) -> Row| {
                let other = results(filler).unwrap_or_default();
                for (sum, (real, other)) in differences.iter_mut().zip(real.iter().zip(other)) {
                    *sum = each(|lane| sum[lane] | real[lane] ^ other[lane]);
                }
            };
            for filler in FILLERS {
                // Two undefined operands must not always be equal.
                let turn = |slot: Slot| if filler == FILLERS[3] { slot as u32 } else { 0 };
                try_with(&|slot| [filler.rotate_left(turn(slot)); LANES]);
            }
            if is_comparison(it) {
                try_with(&|slot| other_side(it, wave, slot));
            }
        }

        let moves_bits = operations.iter().all(moves_bits);
        let is_copy = moves_bits && operations.iter().all(|one| self.keeps_bytes(one, wave));
        let shades = || inputs.iter().map(|(slot, _)| self.get(*slot));
        let telling = shades().filter(|shade| shade.lanes & exec != 0).chain(shades());
        let trace = telling.filter_map(|shade| shade.trace.clone()).next();
        let trace = trace.map(|it| Trace { is_computed: it.is_computed || !is_copy, ..it });
        let change = |(slot, bits): (Slot, Row)| {
            let is_number = !moves_bits && slots(it.dst).contains(&slot);
            let bits = if is_number { each(|lane| filled_in(bits[lane])) } else { bits };
            (slot, Shade::of(&bits, trace.clone()), exec)
        };
        let mut changes: Vec<_> = outputs.iter().copied().zip(differences).map(change).collect();
        changes.extend(from_absent_lanes(it, (wave, index), rehearsal));
        changes
    }

    /// For an instruction that [`moves_bits`]: whether bytes come out as they went in.
    fn keeps_bytes(&self, it: &Instruction, wave: &Wave) -> bool {
        let lane = wave.exec().0.trailing_zeros() as usize % LANES;
        let by_bytes = |at: usize| wave.lane(it.src[at], lane).is_multiple_of(8);
        match it.op {
            Op::Vector(Vector::ShiftLeft | Vector::ShiftRight) => by_bytes(0),
            Op::Scalar(Scalar::ShiftLeft | Scalar::ShiftRight) => by_bytes(1),
            Op::Vector(Vector::Select) => self.undefined(it.src[2], u64::MAX).is_none(),
            Op::Scalar(Scalar::Select | Scalar::MoveIf) => self.get(SCC).lanes == 0,
            Op::Vector(Vector::Xor | Vector::Not) => false,
            Op::Scalar(Scalar::Logic(logic)) => logic != Logic::Xor,
            _ => true,
        }
    }
}

/// The lanes of a shuffle that take from a lane that is not active. They get zero.
fn from_absent_lanes(
    it: &Instruction,
    (wave, index): (&Wave, usize),
    rehearsal: &mut Rehearsal,
) -> Option<Change> {
    let data = match it.op {
        Op::Shuffle(Shuffle::Pull) if it.data() != it.src[0] => it.data(),
        Op::Shuffle(Shuffle::Swizzle) => it.src[0],
        _ => return None,
    };
    let (to, exec) = (slots(it.dst).next()?, wave.exec().0);
    let copy = rehearsal.run(it, wave, [(slots(data).next()?, [1; LANES])])?;
    let taken = rehearsal::get(copy, to);
    let lanes = Some(exec & mask(|lane| taken[lane] == 0)).filter(|lanes| *lanes != 0)?;
    let call_stack = wave.call_stack().collect();
    let source =
        Source { space: None, call_stack, wave: index, lanes: LaneMask(lanes), addresses: None };
    let mut shade = Shade::UNWRITTEN;
    shade.trace = Some(Trace { source: Arc::new(source), is_computed: true });
    Some((to, shade, lanes))
}

/// What a register of one side of a comparison is compared with.
fn other_side(it: &Instruction, wave: &Wave, slot: Slot) -> Row {
    let side = usize::from(!slots(it.src[0]).contains(&slot));
    wave.row(it.src[1 - side], slot.wrapping_sub(slots(it.src[side]).start) % 2)
}

/// With the bits between the lowest and the highest, which a few samples may leave alone by chance.
fn filled_in(bits: u32) -> u32 {
    if bits == 0 { 0 } else { u32::MAX >> bits.leading_zeros() & u32::MAX << bits.trailing_zeros() }
}

#[inline]
fn is_vector(it: &Instruction) -> bool {
    !matches!(it.op, Op::Scalar(_))
}

fn is_comparison(it: &Instruction) -> bool {
    matches!(it.op, Op::Compare(_) | Op::CompareExec(_) | Op::Scalar(Scalar::Compare(_)))
}

#[inline]
fn is_plain(it: &Instruction) -> bool {
    it.encoding != Encoding::Sdwa && it.modifiers.dpp.is_none()
}

/// Whether some of the destination's old bits may stay in an active lane.
#[inline]
fn keeps_destination(it: &Instruction) -> bool {
    it.modifiers.result.select != Select::Whole
        || it.modifiers.dpp.is_some()
        || matches!(it.op, Op::Swap | Op::Scalar(Scalar::MoveIf | Scalar::SetBit(_)))
}

#[inline]
fn implicit_source(it: &Instruction) -> Operand {
    use Scalar::*;
    match it.op {
        Op::Scalar(Select | MoveIf | AddCarry | SubBorrow) => Operand::Computed(SCC as u16),
        _ => Operand::None,
    }
}

/// Whether each bit of the result comes from one place in each source.
fn moves_bits(it: &Instruction) -> bool {
    use {Scalar as S, Vector as V};
    match it.op {
        Op::Vector(op) | Op::Packed(op) | Op::Dual(op) => {
            matches!(op, V::Move | V::Select | V::Permute | V::PackHalves | V::AlignByte)
                || matches!(op, V::And | V::Or | V::Xor | V::Not | V::Or3 | V::AndOr | V::ShiftOr)
                || matches!(op, V::ShiftLeft | V::ShiftRight | V::AlignBit)
                || matches!(op, V::FieldExtract | V::FieldInsert)
        }
        Op::Scalar(op) => {
            matches!(op, S::Move | S::MoveIf | S::Select | S::Logic(_) | S::Not | S::Pack(..))
                || matches!(op, S::SaveExec(_) | S::WriteExec(_) | S::Extend(_) | S::SetBit(_))
                || matches!(op, S::ShiftLeft | S::ShiftRight | S::FieldExtract)
        }
        op => matches!(op, Op::Swap | Op::Shuffle(_)),
    }
}
