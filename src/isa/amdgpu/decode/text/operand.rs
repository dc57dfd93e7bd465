//! The text of registers and constants.

use super::super::instruction::{Operand, scalar};
use super::super::op::Type;
use super::super::operand::{FLOATS, precision};
use crate::isa::amdgpu::target::Target;

pub fn plain(operand: Operand, target: Target) -> String {
    let run = |file: &str, first: u16, count: u8| match count {
        1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", first + u16::from(count) - 1),
    };
    match operand {
        Operand::None => "off".into(),
        Operand::Vector { first, count } => run("v", first, count),
        Operand::Accumulator { first, count } => run("a", first, count),
        Operand::Scalar { first, count } if first < target.scalar_registers() => {
            run("s", first, count)
        }
        Operand::Scalar { first: first @ scalar::TRAP_TEMPORARIES..scalar::M0, count } => {
            run("ttmp", first - scalar::TRAP_TEMPORARIES, count)
        }
        Operand::Scalar { first: scalar::M0, .. } => "m0".into(),
        Operand::Scalar { first, count } => {
            let pair = match first & !1 {
                scalar::FLAT_SCRATCH => "flat_scratch",
                scalar::VCC => "vcc",
                scalar::EXEC => "exec",
                _ => "xnack_mask",
            };
            let half = if count == 2 { "" } else { ["_lo", "_hi"][usize::from(first & 1)] };
            format!("{pair}{half}")
        }
        Operand::Computed(which) => String::from(match which {
            scalar::NULL => "null",
            scalar::SHARED_BASE => "src_shared_base",
            scalar::SHARED_LIMIT => "src_shared_limit",
            scalar::PRIVATE_BASE => "src_private_base",
            scalar::PRIVATE_LIMIT => "src_private_limit",
            scalar::VCC_ZERO => "src_vccz",
            scalar::EXEC_ZERO => "src_execz",
            _ => "src_scc",
        }),
        Operand::Constant(bits) => format!("{bits:#x}"),
    }
}

/// A constant is written as an inline one if it could have been that.
pub fn typed(operand: Operand, of: Type, target: Target) -> String {
    let Operand::Constant(bits) = operand else { return plain(operand, target) };
    let (column, is_half) = (precision(of), matches!(of, Type::F16 | Type::Bf16));
    let integer = match column {
        _ if is_half => (bits as i16).into(),
        2 => bits as i64,
        _ => (bits as i32).into(),
    };
    let bits = if is_half { bits & 0xffff } else { bits };
    match FLOATS.iter().find(|(_, forms)| forms[column] == bits) {
        _ if (-16..=64).contains(&integer) => integer.to_string(),
        Some((name, _)) if column == 2 && name.len() > 4 => f64::from_bits(bits).to_string(),
        Some((name, _)) => name.to_string(),
        None if of == Type::F64 => format!("{:#x}", bits >> 32),
        None if of.is_16_bit() => format!("{:#x}", bits as u16),
        None => format!("{:#x}", bits as u32),
    }
}
