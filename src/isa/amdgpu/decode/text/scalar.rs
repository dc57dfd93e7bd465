//! The text of the scalar unit's instructions.

use super::super::encoding::Encoding;
use super::super::instruction::Instruction;
use super::super::op::{Op, Program, Type};
use super::super::table::Form;
use super::{Line, operand};
use crate::isa::amdgpu::target::{Family, Generation, Target};

pub fn write(it: &Instruction, line: &mut Line) {
    let immediate = it.immediate as u16;
    line.registers(it.dst);
    match (it.encoding, it.op) {
        (_, Op::Program(Program::GetRegister | Program::SetRegister)) => {
            line.text(hardware_register(immediate, it.target));
            line.operand(it.src[0], it.src_types[0]);
        }
        (_, Op::Program(Program::Ask)) => line.text(message(immediate)),
        (Encoding::Sopk, op) => {
            if !it.dst.is_some() {
                line.registers(it.src[0]);
            }
            line.text(match op {
                Op::Scalar(_) | Op::Program(Program::Nop) => format!("{immediate:#x}"),
                _ => immediate.to_string(),
            });
        }
        (Encoding::Sopp, Op::Program(op)) => match op {
            _ if it.src_types[0] == Type::Void => {}
            Program::End if immediate == 0 => {}
            Program::Wait => wait_counts(immediate, line),
            _ if it.mnemonic == "s_waitcnt_depctr" => dependency_counts(immediate, line),
            _ if it.mnemonic == "s_delay_alu" => line.text(delay(immediate)),
            Program::IndexMode => line.text(index_mode(immediate)),
            _ if it.mnemonic.starts_with("s_sendmsg") => line.text(message(immediate)),
            Program::End | Program::Branch(_) => line.text(immediate),
            _ if immediate <= 64 && it.form != Form::Hexadecimal => line.text(immediate),
            _ => line.text(format!("{immediate:#x}")),
        },
        _ => {
            line.operand(it.src[0], it.src_types[0]);
            line.operand(it.src[1], it.src_types[1]);
            if it.src[2].is_some() {
                let place = if it.form == Form::LiteralFactor { 2 } else { 3 };
                line.operands.insert(place, operand::plain(it.src[2], it.target));
            }
            if it.op == Op::Program(Program::IndexOn) {
                line.text(index_mode(immediate));
            }
        }
    }
}

fn register_name(id: u16, target: Target) -> Option<&'static str> {
    use Generation::{Gfx9, Gfx10, Gfx11};
    let nth = |first: u16, names: &'static str| names.split(' ').nth((id - first).into());
    match (id, target.generation()) {
        (4, Gfx9) => Some("HW_ID"),
        (1..4, _) => nth(1, "MODE STATUS TRAPSTS"),
        (5..8, _) => nth(5, "GPR_ALLOC LDS_ALLOC IB_STS"),
        (15, _) => Some("SH_MEM_BASES"),
        (16..20, Gfx9 | Gfx10) => nth(16, "TBA_LO TBA_HI TMA_LO TMA_HI"),
        (20, _) if target.family() == Family::Gfx940 => Some("XCC_ID"),
        (_, Gfx9) => None,
        (20 | 21, _) => nth(20, "FLAT_SCR_LO FLAT_SCR_HI"),
        (23 | 24, _) => nth(23, "HW_ID1 HW_ID2"),
        (29, Gfx10 | Gfx11) if target.family() != Family::Gfx1010 => Some("SHADER_CYCLES"),
        _ => None,
    }
}

fn hardware_register(immediate: u16, target: Target) -> String {
    let id = immediate & 63;
    let name = register_name(id, target).map_or(id.to_string(), |name| format!("HW_REG_{name}"));
    match (immediate >> 6 & 31, (immediate >> 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (offset, size) => format!("hwreg({name}, {offset}, {size})"),
    }
}

fn wait_counts(immediate: u16, line: &mut Line) {
    let generation = line.target.generation();
    let most = if generation == Generation::Gfx9 { 15 } else { 63 };
    let [vm, export, other] = match generation {
        Generation::Gfx11 => [immediate >> 10, immediate, immediate >> 4],
        _ => [immediate & 15 | immediate >> 14 << 4, immediate >> 4, immediate >> 8],
    };
    counts(&[("vmcnt", vm, 63), ("expcnt", export, 7), ("lgkmcnt", other, most)], line);
}

fn dependency_counts(immediate: u16, line: &mut Line) {
    let has_hold = line.target.family() != Family::Gfx1010;
    if immediate & if has_hold { 0x60 } else { 0xe0 } != 0 {
        return line.text(format!("{immediate:#x}"));
    }
    let fields = [
        ("depctr_hold_cnt", immediate >> 7, 1),
        ("depctr_sa_sdst", immediate, 1),
        ("depctr_va_vdst", immediate >> 12, 15),
        ("depctr_va_sdst", immediate >> 9, 7),
        ("depctr_va_ssrc", immediate >> 8, 1),
        ("depctr_va_vcc", immediate >> 1, 1),
        ("depctr_vm_vsrc", immediate >> 2, 7),
    ];
    counts(&fields[usize::from(!has_hold)..], line);
}

/// Writes the counts of a wait, each of which has a name, bits that end with the count, and a
/// maximum. A count at its maximum waits for nothing, and is left out unless all are.
fn counts(counts: &[(&str, u16, u16)], line: &mut Line) {
    let waits_for_nothing = counts.iter().all(|(_, bits, most)| bits & most == *most);
    for (name, bits, most) in counts {
        line.flag(&format!("{name}({})", bits & most), bits & most != *most || waits_for_nothing);
    }
}

/// The results that the next instruction waits for, and those that a later one does.
fn delay(immediate: u16) -> String {
    let cause = |id| match id {
        1..5 => format!("VALU_DEP_{id}"),
        5..8 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".into(),
        _ => format!("SALU_CYCLE_{}", id - 8),
    };
    let skip = |count| if count == 1 { "NEXT".into() } else { format!("SKIP_{}", count - 1) };
    let [first, skipped, second] = [immediate & 15, immediate >> 4 & 7, immediate >> 7 & 15];
    let parts = [
        (first != 0).then(|| format!("instid0({})", cause(first))),
        (skipped != 0).then(|| format!("instskip({})", skip(skipped))),
        (second != 0).then(|| format!("instid1({})", cause(second))),
    ];
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join(" | ");
    if text.is_empty() { "0".into() } else { text }
}

fn index_mode(immediate: u16) -> String {
    if immediate > 15 {
        return format!("{immediate:#x}");
    }
    let operands = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().zip(0..);
    let indexed = operands.filter(|(_, bit)| immediate >> bit & 1 != 0).map(|(name, _)| name);
    format!("gpr_idx({})", indexed.collect::<Vec<_>>().join(","))
}

/// Only the messages of compute code are named.
fn message(immediate: u16) -> String {
    match immediate {
        1 => "sendmsg(MSG_INTERRUPT)".into(),
        3 => "sendmsg(MSG_DEALLOC_VGPRS)".into(),
        128 => "sendmsg(MSG_RTN_GET_DOORBELL)".into(),
        131 => "sendmsg(MSG_RTN_GET_REALTIME)".into(),
        10 => "sendmsg(MSG_GET_DOORBELL)".into(),
        _ => immediate.to_string(),
    }
}
