//! The text of the scalar unit's instructions.

use super::super::instruction::{Encoding, Instruction};
use super::super::op::{Op, Program, Type};
use super::Line;

pub fn write(it: &Instruction, line: &mut Line) {
    let immediate = it.immediate as u16;
    line.registers(it.dst);
    match (it.encoding, it.op) {
        (_, Op::Program(Program::GetRegister | Program::SetRegister)) => {
            line.text(hardware_register(immediate));
            line.operand(it.src[0], it.src_types[0]);
        }
        (Encoding::Sopk, op) => {
            if !it.dst.is_some() {
                line.registers(it.src[0]);
            }
            line.text(match op {
                Op::Scalar(_) => format!("{immediate:#x}"),
                _ => immediate.to_string(),
            });
        }
        (Encoding::Sopp, Op::Program(op)) => match op {
            _ if it.src_types[0] == Type::Void => {}
            Program::End if immediate == 0 => {}
            Program::Wait => wait_counts(immediate, line),
            Program::IndexMode => line.text(index_mode(immediate)),
            _ if it.mnemonic.starts_with("s_sendmsg") => line.text(message(immediate)),
            Program::End | Program::Branch(_) => line.text(immediate),
            _ if immediate <= 64 => line.text(immediate),
            _ => line.text(format!("{immediate:#x}")),
        },
        _ => {
            line.operand(it.src[0], it.src_types[0]);
            line.operand(it.src[1], it.src_types[1]);
            if it.op == Op::Program(Program::IndexOn) {
                line.text(index_mode(immediate));
            }
        }
    }
}

fn hardware_register(immediate: u16) -> String {
    const FROM_1: [&str; 7] =
        ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
    const FROM_15: [&str; 5] = ["SH_MEM_BASES", "TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"];
    let name = match usize::from(immediate & 63) {
        id @ 1..8 => format!("HW_REG_{}", FROM_1[id - 1]),
        id @ 15..20 => format!("HW_REG_{}", FROM_15[id - 15]),
        id => id.to_string(),
    };
    match (immediate >> 6 & 31, (immediate >> 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (offset, size) => format!("hwreg({name}, {offset}, {size})"),
    }
}

/// A count at its maximum waits for nothing, and is left out unless all are.
fn wait_counts(immediate: u16, line: &mut Line) {
    let counts = [
        ("vmcnt", immediate & 15 | immediate >> 14 << 4, 63),
        ("expcnt", immediate >> 4 & 7, 7),
        ("lgkmcnt", immediate >> 8 & 15, 15),
    ];
    let waits_for_nothing = counts.iter().all(|(_, count, most)| count == most);
    for (name, count, most) in counts {
        line.flag(&format!("{name}({count})"), count != most || waits_for_nothing);
    }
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
        10 => "sendmsg(MSG_GET_DOORBELL)".into(),
        _ => immediate.to_string(),
    }
}
