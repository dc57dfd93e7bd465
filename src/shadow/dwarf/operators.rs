//! Parses DWARF expressions.
//!
//! gimli's parser does not serve here: GPU register numbers exceed its 16 bits, and it stops at
//! vendors' operators.

use gimli::{DwOp, LittleEndian, Reader as _, UnitOffset};

use super::input::{Input, Key, Reader, number};
use crate::isa::expression::Op;
use crate::isa::{Error, Result};

pub fn parse<'a>(input: &Input<'a>, unit: usize, bytes: Reader<'a>) -> Result<Vec<Op>> {
    let mut parser = Parser { input, unit, rest: bytes, length: bytes.len(), ops: Vec::new() };
    // The byte offset of each operator, and the index of the first operation that it became.
    let mut starts = Vec::new();
    loop {
        starts.push((parser.position(), parser.ops.len()));
        if parser.rest.is_empty() {
            break;
        }
        parser.operator()?;
    }
    for op in &mut parser.ops {
        if let Op::Branch(target) | Op::Skip(target) = op {
            let found = starts.binary_search_by_key(target, |(position, _)| *position);
            let astray = |_| Error::Malformed("a DWARF expression branches astray".into());
            *target = starts[found.map_err(astray)?].1;
        }
    }
    Ok(parser.ops)
}

struct Parser<'i, 'a> {
    input: &'i Input<'a>,
    unit: usize,
    rest: Reader<'a>,
    length: usize,
    ops: Vec<Op>,
}

impl Parser<'_, '_> {
    fn position(&self) -> usize {
        self.length - self.rest.len()
    }

    fn operator(&mut self) -> Result<()> {
        use gimli::constants::*;
        let unit = self.input.unit(self.unit);
        let rest = &mut self.rest;
        let opcode = DwOp(rest.read_u8()?);
        let numbered =
            |first: DwOp| opcode.0.checked_sub(first.0).filter(|n| *n < 32).map(u64::from);
        #[expect(non_upper_case_globals, reason = "the names are DWARF's")]
        let op = match opcode {
            DW_OP_nop => return Ok(()),
            DW_OP_addr => Op::Address(rest.read_address(unit.encoding().address_size)?),
            DW_OP_addrx | DW_OP_GNU_addr_index => {
                Op::Address(unit.address(gimli::DebugAddrIndex(rest.read_uleb128()? as usize))?)
            }
            DW_OP_const1u => Op::Constant(rest.read_u8()?.into()),
            DW_OP_const2u => Op::Constant(rest.read_u16()?.into()),
            DW_OP_const4u => Op::Constant(rest.read_u32()?.into()),
            DW_OP_const8u | DW_OP_const8s => Op::Constant(rest.read_u64()?),
            DW_OP_const1s => Op::Constant(rest.read_i8()? as u64),
            DW_OP_const2s => Op::Constant(rest.read_i16()? as u64),
            DW_OP_const4s => Op::Constant(rest.read_i32()? as u64),
            DW_OP_constu => Op::Constant(rest.read_uleb128()?),
            DW_OP_consts => Op::Constant(rest.read_sleb128()? as u64),
            DW_OP_regx => Op::Register(rest.read_uleb128()?),
            DW_OP_bregx => Op::RegisterValue(rest.read_uleb128()?, rest.read_sleb128()?),
            DW_OP_fbreg => Op::FrameBase(rest.read_sleb128()?),
            DW_OP_call_frame_cfa => Op::CallFrame,
            DW_OP_deref => Op::Deref(unit.encoding().address_size),
            DW_OP_deref_size => Op::Deref(rest.read_u8()?),
            DW_OP_xderef => Op::DerefInSpace,
            DW_OP_dup => Op::Pick(0),
            DW_OP_over => Op::Pick(1),
            DW_OP_pick => Op::Pick(rest.read_u8()?),
            DW_OP_drop => Op::Drop,
            DW_OP_swap => Op::Swap,
            DW_OP_rot => Op::Rotate,
            DW_OP_abs | DW_OP_neg | DW_OP_not => Op::Unary(opcode),
            DW_OP_and | DW_OP_or | DW_OP_xor | DW_OP_plus | DW_OP_minus | DW_OP_mul | DW_OP_div
            | DW_OP_mod | DW_OP_shl | DW_OP_shr | DW_OP_shra | DW_OP_eq | DW_OP_ne | DW_OP_lt
            | DW_OP_le | DW_OP_gt | DW_OP_ge => Op::Binary(opcode),
            DW_OP_plus_uconst => {
                self.ops.push(Op::Constant(rest.read_uleb128()?));
                Op::Binary(DW_OP_plus)
            }
            DW_OP_bra => Op::Branch(self.target()?),
            DW_OP_skip => Op::Skip(self.target()?),
            DW_OP_stack_value => Op::StackValue,
            DW_OP_implicit_value => {
                let length = rest.read_uleb128()? as usize;
                Op::Implicit(rest.split(length)?.slice().into())
            }
            DW_OP_piece => Op::Piece { bits: rest.read_uleb128()?.saturating_mul(8), offset: 0 },
            DW_OP_bit_piece => {
                Op::Piece { bits: rest.read_uleb128()?, offset: rest.read_uleb128()? }
            }
            DW_OP_convert | DW_OP_GNU_convert => self.conversion()?,
            _ => {
                let literal = numbered(DW_OP_lit0).map(Op::Constant);
                match (literal.or(numbered(DW_OP_reg0).map(Op::Register)), numbered(DW_OP_breg0)) {
                    (Some(op), _) => op,
                    (_, Some(register)) => Op::RegisterValue(register, rest.read_sleb128()?),
                    _ => return self.vendor_operator(opcode),
                }
            }
        };
        self.ops.push(op);
        Ok(())
    }

    /// The byte offset that a branch leads to.
    fn target(&mut self) -> Result<usize> {
        let distance = self.rest.read_i16()?;
        Ok(self.position().wrapping_add_signed(distance.into()))
    }

    fn conversion(&mut self) -> Result<Op> {
        let offset = UnitOffset(self.rest.read_uleb128()? as usize);
        if offset.0 == 0 {
            return Ok(Op::Convert { bits: 64, signed: false });
        }
        let unsupported = || Error::Unsupported("a conversion to a type that is no integer".into());
        let entry = self.input.entry(Key { unit: self.unit, offset }).ok_or_else(unsupported)?;
        let signed = match number(&entry, gimli::DW_AT_encoding).map(|e| gimli::DwAte(e as u8)) {
            Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => true,
            Some(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char) => false,
            _ => return Err(unsupported()),
        };
        // LLVM rounds the size of a narrow integer up to bytes, and tells the bits in its name.
        let name = self.input.text(self.unit, &entry, gimli::DW_AT_name);
        let named =
            name.and_then(|name| name.strip_prefix("DW_ATE_")?.rsplit('_').next()?.parse().ok());
        let bits =
            named.or(number(&entry, gimli::DW_AT_byte_size).map(|size| size.saturating_mul(8)));
        let bits = bits.filter(|bits| (1..=64).contains(bits)).ok_or_else(unsupported)?;
        Ok(Op::Convert { bits: bits as u8, signed })
    }

    fn vendor_operator(&mut self, opcode: DwOp) -> Result<()> {
        if opcode.0 < 0xe0 {
            return Err(Error::Unsupported(format!("{opcode} is not supported")));
        }
        let mut operands = self.rest.slice();
        self.ops.extend(self.input.code.vendor_operator(opcode.0, &mut operands)?);
        self.rest = Reader::new(operands, LittleEndian);
        Ok(())
    }
}
