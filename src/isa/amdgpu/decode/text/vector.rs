//! The text of the vector unit's instructions.

use super::super::encoding::Encoding;
use super::super::instruction::{Dpp, DppControl, Instruction, Operand, SourceModifiers, Unused};
use super::super::op::{Element, Op, Select, Type};
use super::super::table::Form;
use super::Line;
use super::operand::{plain, typed};
use crate::isa::amdgpu::target::Generation;

pub fn write(it: &Instruction, line: &mut Line) {
    let is_permutation =
        matches!(it.form, Form::WithinRows | Form::AcrossRows | Form::AcrossHalves);
    let dpp = it.modifiers.dpp.filter(|_| !is_permutation);
    // From gfx10 these have lost their long encoding.
    let is_only_short = it.target.generation() >= Generation::Gfx10
        && it.form == Form::Accumulate
        && (it.mnemonic.starts_with("v_dot") || it.mnemonic.starts_with("v_pk_"));
    line.suffix = match it.encoding {
        Encoding::Vop3 | Encoding::Vop3p if dpp.is_some() => "_e64_dpp",
        _ if !it.has_both_lengths || matches!(it.op, Op::Program(_)) => "",
        Encoding::Vop3 => "_e64",
        Encoding::Sdwa => "_sdwa",
        Encoding::Dpp if it.is_comparison() => "",
        Encoding::Dpp => "_dpp",
        _ if is_only_short => "",
        _ => "_e32",
    };
    if it.dst.is_some() {
        line.text(plain(it.dst, it.target) + half(it, it.dst, it.modifiers.result.select));
    }
    line.registers(it.mask_dst);
    let hides_mask = it.encoding == Encoding::Vopd && it.form == Form::MaskIn;
    (0..it.written_sources() - usize::from(hides_mask)).for_each(|n| line.text(source(it, n)));

    match it.op {
        Op::Matrix(_) => {
            let broadcast = it.modifiers.broadcast;
            line.number("cbsz", broadcast.cbsz);
            line.number("abid", broadcast.abid);
            line.number("blgp", broadcast.blgp);
            list(line, "neg", &per_source(it, |source| source.neg), false);
        }
        _ if it.encoding == Encoding::Vop3p => packed_modifiers(it, line),
        _ if it.form == Form::Halves => {
            let mut bits = per_source(it, |source| source.select == Select::Half(1));
            bits.push(it.modifiers.result.select == Select::Half(1));
            list(line, "op_sel", &bits, false);
        }
        _ => {
            if let Some(dpp) = it.modifiers.dpp.filter(|_| is_permutation && it.src[1].is_some()) {
                list(line, "op_sel", &[dpp.reads_inactive, dpp.zero_fill], false);
            }
        }
    }
    let result = it.modifiers.result;
    line.flag("clamp", result.clamp);
    line.flag("div:2", result.scale < 0);
    line.flag(&format!("mul:{}", 2 * result.scale), result.scale > 0);
    if it.encoding == Encoding::Sdwa {
        if !it.is_comparison() {
            line.modifier(format!("dst_sel:{}", select(result.select)));
            line.modifier(match result.unused {
                Unused::Zero => "dst_unused:UNUSED_PAD",
                Unused::SignExtend => "dst_unused:UNUSED_SEXT",
                Unused::Preserve => "dst_unused:UNUSED_PRESERVE",
            });
        }
        for index in 0..it.written_sources().min(2) {
            line.modifier(format!("src{index}_sel:{}", select(it.modifiers.src[index].select)));
        }
    }
    if let Some(dpp) = dpp {
        dpp_modifiers(dpp, line);
    }
}

/// The suffix of a register's name. On gfx11 a register's name tells which half it means, unless
/// `op_sel` does.
fn half(it: &Instruction, operand: Operand, select: Select) -> &'static str {
    let is_named = it.target.generation() >= Generation::Gfx11
        && it.form != Form::Halves
        && it.encoding != Encoding::Vop3p
        && matches!(operand, Operand::Vector { .. });
    match select {
        Select::Half(1) if is_named => ".h",
        _ if is_named && matches!(it.mnemonic, "v_mov_b16" | "v_swap_b16") => ".l",
        _ => "",
    }
}

fn source(it: &Instruction, index: usize) -> String {
    let (operand, modifiers) = (it.src[index], it.modifiers.src[index]);
    let mut text = match (it.op, it.form, index, operand) {
        (_, Form::LiteralFactor, 1, _) | (_, Form::Literal, 2, _) => plain(operand, it.target),
        (Op::Matrix(matrix), ..) if matrix.element == Element::F64 => {
            typed(operand, Type::F64, it.target)
        }
        (Op::WaveMatrix(sum, _), ..) => typed(operand, sum, it.target),
        _ => typed(operand, it.src_types[index], it.target),
    } + half(it, operand, modifiers.select);
    if it.encoding == Encoding::Vop3p && !it.is_mixed() {
        return text;
    }
    if modifiers.abs {
        text = format!("|{text}|");
    }
    match operand {
        _ if modifiers.sign_extend => format!("sext({text})"),
        Operand::Constant(_) if modifiers.neg && !modifiers.abs => format!("neg({text})"),
        _ if modifiers.neg => format!("-{text}"),
        _ => text,
    }
}

fn per_source(it: &Instruction, bit: impl Fn(&SourceModifiers) -> bool) -> Vec<bool> {
    it.modifiers.src[..it.written_sources()].iter().map(bit).collect()
}

fn list(line: &mut Line, name: &str, bits: &[bool], default: bool) {
    if bits.iter().any(|&bit| bit != default) {
        let digits: Vec<_> = bits.iter().map(|&bit| if bit { "1" } else { "0" }).collect();
        line.modifier(format!("{name}:[{}]", digits.join(",")));
    }
}

fn packed_modifiers(it: &Instruction, line: &mut Line) {
    list(line, "op_sel", &per_source(it, |source| source.select == Select::Half(1)), false);
    if it.is_mixed() {
        return list(line, "op_sel_hi", &it.src_types.map(|of| of == Type::F16), false);
    }
    if !matches!(it.op, Op::WaveMatrix(sum, _) if !sum.is_16_bit()) {
        let highs = per_source(it, |source| source.select_high != Select::Half(0));
        list(line, "op_sel_hi", &highs, true);
    }
    list(line, "neg_lo", &per_source(it, |source| source.neg), false);
    list(line, "neg_hi", &per_source(it, |source| source.neg_high), false);
}

fn select(select: Select) -> String {
    match select {
        Select::Whole => "DWORD".into(),
        Select::Byte(index) => format!("BYTE_{index}"),
        Select::Half(index) => format!("WORD_{index}"),
    }
}

fn dpp_modifiers(dpp: Dpp, line: &mut Line) {
    let is_gfx9 = line.target.generation() == Generation::Gfx9;
    let control = match dpp.control {
        DppControl::QuadPermute(pattern) => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|low| pattern >> low & 3);
            format!("quad_perm:[{a},{b},{c},{d}]")
        }
        DppControl::RowShiftLeft(count) => format!("row_shl:{count}"),
        DppControl::RowShiftRight(count) => format!("row_shr:{count}"),
        DppControl::RowRotateRight(count) => format!("row_ror:{count}"),
        DppControl::WaveShiftLeft => "wave_shl:1".into(),
        DppControl::WaveRotateLeft => "wave_rol:1".into(),
        DppControl::WaveShiftRight => "wave_shr:1".into(),
        DppControl::WaveRotateRight => "wave_ror:1".into(),
        DppControl::RowMirror => "row_mirror".into(),
        DppControl::RowHalfMirror => "row_half_mirror".into(),
        DppControl::Broadcast15 => "row_bcast:15".into(),
        DppControl::Broadcast31 => "row_bcast:31".into(),
        DppControl::RowBroadcast(lane) if is_gfx9 => format!("row_newbcast:{lane}"),
        DppControl::RowBroadcast(lane) => format!("row_share:{lane}"),
        DppControl::RowXor(bits) => format!("row_xmask:{bits}"),
        DppControl::Eight([low, middle, high]) => {
            let bits = u32::from_le_bytes([low, middle, high, 0]);
            let lanes: Vec<_> = (0..8).map(|lane| (bits >> (3 * lane) & 7).to_string()).collect();
            line.modifier(format!("dpp8:[{}]", lanes.join(",")));
            return line.flag("fi:1", dpp.reads_inactive);
        }
        DppControl::WithinRows | DppControl::AcrossRows | DppControl::AcrossHalves => return,
    };
    line.modifier(control);
    line.modifier(format!("row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask));
    line.flag("bound_ctrl:1", dpp.zero_fill);
    line.flag("fi:1", dpp.reads_inactive);
}
