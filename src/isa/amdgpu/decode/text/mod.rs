//! Writes instructions in the syntax of LLVM's assembler.

mod memory;
mod operand;
mod scalar;
mod vector;

use std::fmt::{self, Display, Formatter};

use super::encoding::Encoding;
use super::instruction::{Instruction, Operand};
use super::op::Type;
use crate::isa::amdgpu::target::Target;

/// An instruction's text: operands, with commas between them, and then modifiers.
struct Line {
    target: Target,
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
            self.text(operand::typed(operand, of, self.target));
        }
    }

    fn registers(&mut self, operand: Operand) {
        self.operand(operand, Type::U32);
    }

    /// Adds an operand, or `off` for one that is absent.
    fn optional(&mut self, operand: Operand) {
        self.text(operand::plain(operand, self.target));
    }

    fn modifier(&mut self, text: impl ToString) {
        self.modifiers.push(text.to_string());
    }

    fn flag(&mut self, name: &str, is_set: bool) {
        if is_set {
            self.modifier(name);
        }
    }

    /// Adds a named number, unless it is zero.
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
        if let Some([first, second]) = self.halves() {
            return write!(f, "{first} :: {second}");
        }
        let mut line =
            Line { target: self.target, suffix: "", operands: Vec::new(), modifiers: Vec::new() };
        match self.encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar::write(self, &mut line),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd | Sdwa | Dpp => vector::write(self, &mut line),
            Smem | Ds | Mubuf | Mtbuf | Flat | Global | Scratch => memory::write(self, &mut line),
        }
        write!(f, "{}{}", self.mnemonic, line.suffix)?;
        if !line.operands.is_empty() {
            write!(f, " {}", line.operands.join(", "))?;
        }
        line.modifiers.iter().try_for_each(|modifier| write!(f, " {modifier}"))
    }
}
