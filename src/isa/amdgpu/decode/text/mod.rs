//! Writes instructions in the syntax of LLVM's assembler.

mod memory;
mod scalar;
mod vector;

use std::fmt::{self, Display, Formatter};

use super::instruction::{Encoding, Instruction, Operand, scalar as number};
use super::op::Type;
use super::operand::{FLOATS, precision};

/// An instruction's text: operands, with commas between them, and then modifiers.
#[derive(Default)]
struct Line {
    suffix: &'static str,
    operands: Vec<String>,
    modifiers: Vec<String>,
}

impl Line {
    fn text(&mut self, text: impl ToString) {
        self.operands.push(text.to_string());
    }

    fn operand(&mut self, operand: Operand, of: Type) {
        if operand.is_some() {
            self.text(typed(operand, of));
        }
    }

    fn registers(&mut self, operand: Operand) {
        self.operand(operand, Type::U32);
    }

    fn modifier(&mut self, text: impl ToString) {
        self.modifiers.push(text.to_string());
    }

    fn flag(&mut self, name: &str, is_set: bool) {
        if is_set {
            self.modifier(name);
        }
    }

    /// Zero is left out.
    fn number(&mut self, name: &str, value: impl Into<i32>) {
        let value = value.into();
        if value != 0 {
            self.modifier(format!("{name}:{value}"));
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Encoding::*;
        let mut line = Line::default();
        match self.encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar::write(self, &mut line),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Sdwa | Dpp => vector::write(self, &mut line),
            Smem | Ds | Mubuf | Mtbuf | Flat | Global | Scratch => memory::write(self, &mut line),
        }
        write!(f, "{}{}", self.mnemonic, line.suffix)?;
        if !line.operands.is_empty() {
            write!(f, " {}", line.operands.join(", "))?;
        }
        line.modifiers.iter().try_for_each(|modifier| write!(f, " {modifier}"))
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut run = |file: &str, first: u16, count: u8| match count {
            1 => write!(f, "{file}{first}"),
            _ => write!(f, "{file}[{first}:{}]", first + u16::from(count) - 1),
        };
        match *self {
            Self::None => f.write_str("off"),
            Self::Vector { first, count } => run("v", first, count),
            Self::Accumulator { first, count } => run("a", first, count),
            Self::Scalar { first: first @ 0..number::FLAT_SCRATCH, count } => {
                run("s", first, count)
            }
            Self::Scalar { first: first @ number::TRAP_TEMPORARIES..number::M0, count } => {
                run("ttmp", first - number::TRAP_TEMPORARIES, count)
            }
            Self::Scalar { first: number::M0, .. } => f.write_str("m0"),
            Self::Scalar { first, count } => {
                let pair = match first & !1 {
                    number::FLAT_SCRATCH => "flat_scratch",
                    number::VCC => "vcc",
                    number::EXEC => "exec",
                    _ => "xnack_mask",
                };
                let half = if count == 2 { "" } else { ["_lo", "_hi"][usize::from(first & 1)] };
                write!(f, "{pair}{half}")
            }
            Self::Computed(which) => f.write_str(match which {
                number::SHARED_BASE => "src_shared_base",
                number::SHARED_LIMIT => "src_shared_limit",
                number::PRIVATE_BASE => "src_private_base",
                number::PRIVATE_LIMIT => "src_private_limit",
                number::VCC_ZERO => "src_vccz",
                number::EXEC_ZERO => "src_execz",
                _ => "src_scc",
            }),
            Self::Constant(bits) => write!(f, "{bits:#x}"),
        }
    }
}

/// A constant is written as an inline one if it could have been that.
fn typed(operand: Operand, of: Type) -> String {
    let Operand::Constant(bits) = operand else { return operand.to_string() };
    let column = precision(of);
    let integer = match of {
        Type::F16 => (bits as i16).into(),
        _ if column == 2 => bits as i64,
        _ => (bits as i32).into(),
    };
    let bits = if of == Type::F16 { bits & 0xffff } else { bits };
    match FLOATS.iter().find(|(_, forms)| forms[column] == bits) {
        _ if (-16..=64).contains(&integer) => integer.to_string(),
        Some((name, _)) if column == 2 && name.len() > 4 => f64::from_bits(bits).to_string(),
        Some((name, _)) => name.to_string(),
        None if of == Type::F64 => format!("{:#x}", bits >> 32),
        None if of.is_16_bit() => format!("{:#x}", bits as u16),
        None => format!("{:#x}", bits as u32),
    }
}
