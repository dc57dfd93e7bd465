//! Opcode tables: from an encoding and an opcode to an operation and the types of its operands.

use std::collections::HashMap;

use super::encoding::Encoding;
use super::op::{Element, Matrix, Op, Type};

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
    /// `v_permlane16`, `v_permlanex16` and `v_permlane64`.
    WithinRows,
    AcrossRows,
    AcrossHalves,
    /// The instruction's immediate is a set of bits.
    Hexadecimal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// An instruction for a [`Catalog`], where it has no opcode yet.
pub const fn new<Name>(name: Name, op: Op, listed: &[Type]) -> Row<Name> {
    row(0, name, op, listed)
}

/// A matrix product, whose operands are spread evenly over the lanes.
pub const fn matrix(opcode: u16, name: &'static str, shape: [u8; 3], element: Element) -> Row {
    let [size, depth, blocks] = shape;
    let lines = size as usize * blocks as usize;
    let (sums, factors) = (lines * size as usize / 64, lines * depth as usize / 64);
    let factor = Type::Words(factors as u8 * element.bits() / 32);
    let (sums, factor) = match element {
        Element::F64 => (2 * sums, Type::F64),
        _ => (sums, factor),
    };
    let sums = Type::Words(sums as u8);
    let op = Op::Matrix(Matrix { size, depth, blocks, element, right: element });
    row(opcode, name, op, &[sums, factor, factor, sums])
}

impl Row {
    pub const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }
}

impl<Name> Row<Name> {
    pub fn named(&self, name: String) -> Row<String> {
        let &Self { opcode, op, types, form, .. } = self;
        Row { opcode, name, op, types, form }
    }
}

/// Instructions by name, from which a later generation picks.
#[derive(Default)]
pub struct Catalog(HashMap<String, Row<String>>);

impl Catalog {
    pub fn add<'a, Name: ToString + 'a>(&mut self, rows: impl IntoIterator<Item = &'a Row<Name>>) {
        for row in rows {
            self.0.insert(row.name.to_string(), row.named(row.name.to_string()));
        }
    }
}

/// A target's opcodes: by encoding, then by opcode.
#[derive(Default)]
pub struct Table(Vec<Vec<Option<Row<String>>>>);

impl Table {
    #[inline]
    pub fn get(&self, encoding: Encoding, opcode: u32) -> Option<&Row<String>> {
        self.0.get(encoding as usize)?.get(opcode as usize)?.as_ref()
    }

    pub fn add<Name: ToString>(&mut self, encoding: Encoding, rows: &[Row<Name>]) {
        for row in rows {
            self.insert(encoding, row.named(row.name.to_string()));
        }
    }

    fn insert(&mut self, encoding: Encoding, row: Row<String>) {
        let opcode = usize::from(row.opcode);
        self.0.resize(self.0.len().max(encoding as usize + 1), Vec::new());
        let rows = &mut self.0[encoding as usize];
        rows.resize(rows.len().max(opcode + 1), None);
        rows[opcode] = Some(row);
    }

    /// Adds instructions of the catalog. `list` has their names without the prefix, in opcode
    /// order from zero. A number sets the next opcode, and `new=old` renames an instruction.
    pub fn renumber(&mut self, catalog: &Catalog, encoding: Encoding, prefix: &str, list: &str) {
        let mut opcode = 0;
        for word in list.split_whitespace() {
            if let Ok(number) = word.parse() {
                opcode = number;
                continue;
            }
            let (new, old) = word.split_once('=').unwrap_or((word, word));
            let row = catalog.0[&format!("{prefix}_{old}")].named(format!("{prefix}_{new}"));
            self.insert(encoding, Row { opcode, ..row });
            opcode += 1;
        }
    }

    /// [`Self::renumber`] for all encodings of the scalar and the vector unit but comparisons.
    pub fn renumber_units(&mut self, catalog: &Catalog, scalar: [&str; 6], vector: [&str; 4]) {
        use Encoding::*;
        for (encoding, list) in [Sop1, Sop2, Sopk, Sopc, Sopp, Smem].into_iter().zip(scalar) {
            self.renumber(catalog, encoding, "s", list);
        }
        for (encoding, list) in [Vop1, Vop2, Vop3, Vop3p].into_iter().zip(vector) {
            self.renumber(catalog, encoding, "v", list);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Row<String>) -> bool) {
        for place in self.0.iter_mut().flatten() {
            place.take_if(|row| !keep(row));
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row<String>> {
        self.0.iter().flatten().flatten()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rows().map(|row| row.name.as_str())
    }
}
