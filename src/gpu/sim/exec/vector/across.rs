//! Moves between lanes: DPP, shuffles, and access to single lanes.

use super::super::LANES;
use super::super::rows::{Row, each, has, mask, members};
use super::super::wave::Wave;
use crate::isa::amdgpu::decode::{Dpp, DppControl, Instruction, Op, Operand, Shuffle};

pub fn execute(it: &Instruction, wave: &mut Wave) -> Option<()> {
    let exec = wave.exec().0;
    let named_lane = wave.uniform(it.src[1]) as usize % LANES;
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
        Op::Swap => {
            let source = wave.row(it.src[0], 0);
            wave.set_row(it.src[0], 0, &wave.row(it.dst, 0), exec);
            wave.set_row(it.dst, 0, &source, exec);
        }
        Op::Shuffle(kind) => {
            let (source, data) = (wave.row(it.src[0], 0), wave.row(it.data(), 0));
            let shuffled = shuffle(kind, it.immediate as usize, &source, &data, exec)?;
            wave.set_row(it.dst, 0, &shuffled, exec);
        }
        _ => return None,
    }
    Some(())
}

/// What would come from an inactive lane, or from no lane, is zero.
fn shuffle(kind: Shuffle, offset: usize, first: &Row, data: &Row, exec: u64) -> Option<Row> {
    let addressed = |lane: usize| (first[lane] as usize + offset) / 4 % LANES;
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
fn dpp_origin(control: DppControl, lane: usize, exec: u64) -> Option<usize> {
    let (row, column) = (lane & !15, lane % 16);
    let origin = match control {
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
    };
    has(exec, origin).then_some(origin)
}

pub fn dpp_source(dpp: Dpp, row: &Row, exec: u64) -> Row {
    each(|lane| dpp_origin(dpp.control, lane, exec).map_or(0, |origin| row[origin]))
}

/// The lanes that a DPP instruction writes.
pub fn dpp_lanes(dpp: Dpp, exec: u64) -> u64 {
    exec & mask(|lane| {
        has(dpp.row_mask.into(), lane / 16)
            && has(dpp.bank_mask.into(), lane / 4 % 4)
            && (dpp.zero_fill || dpp_origin(dpp.control, lane, exec).is_some())
    })
}
