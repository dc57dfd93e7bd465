//! DWARF expressions for gdb, as bytes.

use gimli::leb128::write::Leb128;
use gimli::{DwOp, Register};

/// Each method appends one operator.
#[derive(Clone, Default)]
pub struct Expression(pub Vec<u8>);

impl Expression {
    pub fn op(&mut self, op: DwOp) {
        self.0.push(op.0);
    }

    pub fn address(&mut self, address: u64) {
        self.with_operand(gimli::DW_OP_addr, &address.to_le_bytes());
    }

    pub fn constant(&mut self, value: u64) {
        match value {
            ..32 => self.op(DwOp(gimli::DW_OP_lit0.0 + value as u8)),
            _ => self.with_number(gimli::DW_OP_constu, value),
        }
    }

    /// The sum of an offset and one of the general registers.
    pub fn register(&mut self, register: Register, offset: i64) {
        let op = DwOp(gimli::DW_OP_breg0.0 + register.0 as u8);
        self.with_operand(op, Leb128::signed(offset).bytes());
    }

    pub fn add(&mut self, value: u64) {
        self.with_number(gimli::DW_OP_plus_uconst, value);
    }

    pub fn deref(&mut self, size: u8) {
        self.with_operand(gimli::DW_OP_deref_size, &[size]);
    }

    pub fn piece(&mut self, size: u64) {
        self.with_number(gimli::DW_OP_piece, size);
    }

    pub fn implicit(&mut self, bytes: &[u8]) {
        self.with_number(gimli::DW_OP_implicit_value, bytes.len() as u64);
        self.0.extend(bytes);
    }

    /// Pops a value, and skips the few operators that `body` appends unless it is zero.
    pub fn if_zero(&mut self, body: impl FnOnce(&mut Self)) {
        self.with_operand(gimli::DW_OP_bra, &[0; 2]);
        let start = self.0.len();
        body(self);
        let distance = (self.0.len() - start) as i16;
        self.0[start - 2..start].copy_from_slice(&distance.to_le_bytes());
    }

    fn with_number(&mut self, op: DwOp, number: u64) {
        self.with_operand(op, Leb128::unsigned(number).bytes());
    }

    fn with_operand(&mut self, op: DwOp, operand: &[u8]) {
        self.op(op);
        self.0.extend(operand);
    }
}
