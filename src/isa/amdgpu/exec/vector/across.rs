//! Moves between lanes: DPP, shuffles, and access to single lanes.

use super::super::LANES;
use super::super::rows::{Row, each, has, mask, members, ones};
use super::super::wave::Wave;
use crate::isa::amdgpu::decode::{Dpp, DppControl, Instruction, Op, Operand, Shuffle};
use crate::isa::amdgpu::target::Generation;

pub fn one_lane(it: &Instruction, wave: &mut Wave) -> Option<()> {
    let exec = wave.exec().0;
    let named_lane = wave.uniform(it.src[1]) as usize & (wave.width() - 1);
    match it.op {
        Op::ReadLane => wave.set_uniform(it.dst, wave.lane(it.src[0], named_lane).into()),
        Op::ReadFirstLane => {
            wave.set_uniform(
                it.dst,
                wave.lane(it.src[0], members(exec).next().unwrap_or(0)).into(),
            );
        }
        Op::WriteLane => {
            let Operand::Vector { first, .. } = it.dst else { return None };
            wave.vectors.row_mut(first.into())[named_lane] = wave.uniform(it.src[0]) as u32;
        }
        _ => return None,
    }
    Some(())
}

pub fn execute(it: &Instruction, wave: &mut Wave) -> Option<()> {
    let exec = wave.exec().0;
    match it.op {
        Op::Swap => {
            let ends =
                [(it.dst, it.modifiers.result.select), (it.src[0], it.modifiers.src[0].select)];
            let ends = ends.map(|(operand, part)| (operand, part.field().0, wave.row(operand, 0)));
            let bits = ones(it.dst_type.bits()) as u32;
            for [(to, at, _), (_, from, values)] in [[ends[0], ends[1]], [ends[1], ends[0]]] {
                let old = wave.row(to, 0);
                let row = each(|n| old[n] & !(bits << at) | (values[n] >> from & bits) << at);
                wave.set_row(to, 0, &row, exec);
            }
        }
        Op::Shuffle(kind) => {
            let (source, data) = (wave.row(it.src[0], 0), wave.row(it.data(), 0));
            let shuffled = shuffle(it, kind, &source, &data, exec)?;
            wave.set_row(it.dst, 0, &shuffled, exec);
        }
        _ => return one_lane(it, wave),
    }
    Some(())
}

/// What would come from an inactive lane, or from no lane, is zero.
fn shuffle(it: &Instruction, kind: Shuffle, first: &Row, data: &Row, exec: u64) -> Option<Row> {
    let offset = it.immediate as usize;
    // From gfx10 each half of a wave of 64 shuffles within itself.
    let reach = if it.target.generation() == Generation::Gfx9 { 63 } else { 31 };
    let addressed = |lane: usize| lane & !reach | ((first[lane] as usize + offset) / 4) & reach;
    let take = |row: &Row, lane| if has(exec, lane) { row[lane] } else { 0 };
    Some(match kind {
        Shuffle::Pull => each(|lane| take(data, addressed(lane))),
        Shuffle::Push => {
            let mut received = [0; LANES];
            members(exec).for_each(|lane| received[addressed(lane)] = data[lane]);
            received
        }
        // Rotations and FFT patterns.
        Shuffle::Swizzle if offset >= 0xc000 => return None,
        Shuffle::Swizzle if offset >= 0x8000 => each(|lane| take(first, in_quad(offset, lane))),
        Shuffle::Swizzle => {
            let [and, or, xor] = [0, 5, 10].map(|low| offset >> low & 31);
            each(|lane| take(first, lane & 32 | (lane & and | or) ^ xor))
        }
    })
}

fn in_quad(pattern: usize, lane: usize) -> usize {
    lane & !3 | pattern >> (2 * (lane % 4)) & 3
}

/// The lane that `lane` reads, if there is one and it is active.
fn dpp_origin(dpp: Dpp, it: &Instruction, wave: &Wave, lane: usize) -> Option<usize> {
    let (row, column) = (lane & !15, lane % 16);
    let picked = || (wave.uniform(it.src[1 + column / 8]) >> (4 * (column % 8)) & 15) as usize;
    let origin = match dpp.control {
        DppControl::QuadPermute(pattern) => in_quad(pattern.into(), lane),
        DppControl::RowShiftLeft(count) => {
            row + Some(column + usize::from(count)).filter(|&n| n < 16)?
        }
        DppControl::RowShiftRight(count) => row + column.checked_sub(count.into())?,
        DppControl::RowRotateRight(count) => row + (column + 16 - usize::from(count)) % 16,
        DppControl::WaveShiftLeft => Some(lane + 1).filter(|&next| next < LANES)?,
        DppControl::WaveRotateLeft => (lane + 1) % LANES,
        DppControl::WaveShiftRight => lane.checked_sub(1)?,
        DppControl::WaveRotateRight => (lane + LANES - 1) % LANES,
        DppControl::RowMirror => lane ^ 15,
        DppControl::RowHalfMirror => lane ^ 7,
        DppControl::Broadcast15 => row.checked_sub(1)?,
        DppControl::Broadcast31 => (lane & 32).checked_sub(1)?,
        DppControl::RowBroadcast(column) => row + usize::from(column),
        DppControl::RowXor(bits) => lane ^ usize::from(bits),
        DppControl::Eight([low, middle, high]) => {
            lane & !7
                | (u32::from_le_bytes([low, middle, high, 0]) >> (3 * (lane % 8)) & 7) as usize
        }
        DppControl::WithinRows => row + picked(),
        DppControl::AcrossRows => (row ^ 16) + picked(),
        DppControl::AcrossHalves => Some(lane ^ 32).filter(|&other| other < wave.width())?,
    };
    (dpp.reads_inactive || has(wave.exec().0, origin)).then_some(origin)
}

pub fn dpp_source(dpp: Dpp, it: &Instruction, wave: &Wave, row: &Row) -> Row {
    each(|lane| dpp_origin(dpp, it, wave, lane).map_or(0, |origin| row[origin]))
}

/// The lanes that a DPP instruction writes.
pub fn dpp_lanes(dpp: Dpp, it: &Instruction, wave: &Wave) -> u64 {
    wave.exec().0
        & mask(|lane| {
            has(dpp.row_mask.into(), lane / 16)
                && has(dpp.bank_mask.into(), lane / 4 % 4)
                && (dpp.zero_fill || dpp_origin(dpp, it, wave, lane).is_some())
        })
}
