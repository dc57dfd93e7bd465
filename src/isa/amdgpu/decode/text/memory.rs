//! The text of memory instructions.

use super::super::encoding::Encoding;
use super::super::instruction::Instruction;
use super::super::op::{Op, Shuffle, Transfer};
use super::Line;
use crate::isa::amdgpu::target::Family;

pub fn write(it: &Instruction, line: &mut Line) {
    let flags = it.modifiers.memory;
    if matches!(it.op, Op::Program(_)) && !it.is_grid_sync() {
        let has_scope = it.target.family() == Family::Gfx940
            && matches!(it.mnemonic, "buffer_inv" | "buffer_wbl2");
        line.flag("sc0", has_scope && flags.glc);
        line.flag("sc1", has_scope && flags.dlc);
        return line.registers(it.dst);
    }
    // Where one field serves as both, the data is the wider.
    let data_or_result = if it.data().is_some() { it.data() } else { it.dst };
    match it.encoding {
        Encoding::Smem => {
            line.registers(data_or_result);
            line.registers(it.base());
            line.registers(it.scalar_offset());
            let sign = if it.immediate < 0 { "-" } else { "" };
            let offset = format!("{sign}{:#x}", it.immediate.abs());
            if it.scalar_offset().is_some() {
                line.flag(&format!("offset:{offset}"), flags.offset);
            } else {
                line.text(offset);
            }
        }
        Encoding::Ds => shared(it, line),
        Encoding::Mubuf | Encoding::Mtbuf => {
            line.registers(data_or_result);
            line.optional(it.address());
            line.registers(it.base());
            line.registers(it.scalar_offset());
            if it.encoding == Encoding::Mtbuf {
                format(flags.format, line);
            }
            line.flag("idxen", flags.indexed);
            line.flag("offen", flags.offset);
            line.number("offset", it.immediate);
        }
        _ => {
            line.registers(it.dst);
            line.optional(it.address());
            line.registers(it.data());
            if it.encoding != Encoding::Flat {
                line.optional(it.base());
            }
            line.number("offset", it.immediate);
        }
    }
    let names = match it.target.family() {
        Family::Gfx940 if it.encoding != Encoding::Smem => ["sc0", "nt", "sc1"],
        Family::Gfx90a => ["glc", "slc", "scc"],
        _ => ["glc", "slc", "dlc"],
    };
    for (name, is_set) in names.into_iter().zip([flags.glc, flags.slc, flags.dlc]) {
        line.flag(name, is_set);
    }
    line.flag("lds", flags.lds);
    line.flag("gds", flags.gds);
}

fn shared(it: &Instruction, line: &mut Line) {
    use Transfer::{ExchangePair, LoadPair, StorePair};
    for operand in [it.dst, it.address(), it.data(), it.second_data()] {
        line.registers(operand);
    }
    match it.op {
        Op::Memory(_, LoadPair(_) | StorePair(_) | ExchangePair(_)) => {
            line.number("offset0", it.immediate & 0xff);
            line.number("offset1", it.immediate >> 8);
        }
        Op::Shuffle(Shuffle::Swizzle) if it.immediate != 0 => {
            line.modifier(format!("offset:{}", swizzle(it.immediate)));
        }
        _ => line.number("offset", it.immediate),
    }
}

fn swizzle(pattern: i32) -> String {
    if pattern >> 8 == 0x80 {
        let [a, b, c, d] = [0, 2, 4, 6].map(|low| pattern >> low & 3);
        return format!("swizzle(QUAD_PERM,{a},{b},{c},{d})");
    }
    if pattern >> 15 != 0 {
        return pattern.to_string();
    }
    let [and, or, xor] = [0, 5, 10].map(|low| pattern as u32 >> low & 31);
    let group = 32 - and;
    if (and, or) == (31, 0) && xor.is_power_of_two() {
        format!("swizzle(SWAP,{xor})")
    } else if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() {
        format!("swizzle(REVERSE,{})", xor + 1)
    } else if group > 1 && group.is_power_of_two() && or < group && xor == 0 {
        format!("swizzle(BROADCAST,{group},{or})")
    } else {
        // Each letter tells what becomes of a clear bit and of a set one.
        let fate = |bit: u32| ((or ^ xor) >> bit & 1) << 1 | ((and | or) ^ xor) >> bit & 1;
        let letters: String =
            (0..5).rev().map(|bit| ['0', 'p', 'i', '1'][fate(bit) as usize]).collect();
        format!("swizzle(BITMASK_PERM,\"{letters}\")")
    }
}

fn format(format: u8, line: &mut Line) {
    #[rustfmt::skip]
    const DATA: [&str; 16] = [
        "INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2",
        "2_10_10_10", "8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15",
    ];
    const NUMBER: [&str; 8] =
        ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
    let (data, number) = (usize::from(format & 15), usize::from(format >> 4));
    let names: Vec<_> = [
        (data != 1).then(|| format!("BUF_DATA_FORMAT_{}", DATA[data])),
        (number != 0).then(|| format!("BUF_NUM_FORMAT_{}", NUMBER[number])),
    ]
    .into_iter()
    .flatten()
    .collect();
    line.flag(&format!("format:[{}]", names.join(",")), !names.is_empty());
}
