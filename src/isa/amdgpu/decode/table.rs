//! Opcode tables: from an encoding and an opcode to an operation and the types of its operands.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::gfx9;
use super::instruction::Encoding;
use super::op::{Element, Matrix, Op, Type};
use crate::isa::amdgpu::target::Target;

/// How an instruction's operands depart from the usual ones of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Has no long encoding.
    Short,
    /// Reads its destination as one more source.
    Accumulate,
    /// The last source is always a literal.
    Literal,
    /// The middle source is always a literal.
    LiteralFactor,
    /// Reads or writes a lane mask, which is `vcc` in the short encodings.
    MaskIn,
    MaskOut,
    MaskInOut,
    /// `op_sel` picks a half of each 16-bit operand, and the destination's other half is kept.
    Halves,
    ToHighHalf,
    FromAccumulator,
    ToAccumulator,
    AmongAccumulators,
}

#[derive(Clone, Copy, Debug)]
pub struct Row<Name = &'static str> {
    pub opcode: u16,
    pub name: Name,
    pub op: Op,
    /// The destination, then the sources.
    pub types: [Type; 4],
    pub form: Form,
}

pub const fn row<Name>(opcode: u16, name: Name, op: Op, listed: &[Type]) -> Row<Name> {
    let mut types = [Type::Void; 4];
    types.split_at_mut(listed.len()).0.copy_from_slice(listed);
    Row { opcode, name, op, types, form: Form::Plain }
}

/// A matrix product, whose operands are spread evenly over the lanes.
pub const fn matrix(opcode: u16, name: &'static str, shape: [u8; 3], element: Element) -> Row {
    let [size, depth, blocks] = shape;
    let lines = size as usize * blocks as usize;
    let (sums, factors) = (lines * size as usize / 64, lines * depth as usize / 64);
    let (sums, factor) = match element {
        Element::F64 => (2 * sums, Type::F64),
        Element::F32 => (sums, Type::F32),
        Element::I8 => (sums, Type::I32),
        Element::F16 | Element::Bf16 => (sums, Type::Words(factors as u8 / 2)),
    };
    let sums = Type::Words(sums as u8);
    let op = Op::Matrix(Matrix { size, depth, blocks, element });
    row(opcode, name, op, &[sums, factor, factor, sums])
}

impl Row {
    pub const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }
}

/// A target's opcodes.
#[derive(Default)]
pub struct Table(HashMap<(Encoding, u16), Row<String>>);

impl Table {
    pub fn of(target: Target) -> &'static Self {
        static GFX906: LazyLock<Table> = LazyLock::new(|| gfx9::table(Target::GFX906));
        static GFX90A: LazyLock<Table> = LazyLock::new(|| gfx9::table(Target::GFX90A));
        match target {
            Target::GFX906 => &GFX906,
            _ => &GFX90A,
        }
    }

    pub fn get(&self, encoding: Encoding, opcode: u32) -> Option<&Row<String>> {
        self.0.get(&(encoding, opcode as u16))
    }

    pub fn add<Name: ToString>(&mut self, encoding: Encoding, rows: &[Row<Name>]) {
        for &Row { opcode, ref name, op, types, form } in rows {
            let row = Row { opcode, name: name.to_string(), op, types, form };
            self.0.insert((encoding, opcode), row);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|row| row.name.as_str())
    }
}
