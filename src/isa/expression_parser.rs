//! Parses DWARF expressions.
//!
//! gimli's parser does not serve here: GPU register numbers exceed its 16 bits, and it stops at
//! vendors' operators.

use gimli::{DwOp, EndianSlice, LittleEndian, Reader as _};

use super::expression::Op;
use crate::isa::{Code, Error, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// What an expression can refer to in the compilation unit that it is in.
pub trait Unit {
    fn address_size(&self) -> u8;

    /// An entry of its table of addresses.
    fn address(&self, index: usize) -> Result<u64>;

    /// The conversion to the type whose entry has this offset.
    fn conversion(&self, offset: usize) -> Result<Op>;
}

/// Expressions in call frame information are in no `unit`.
pub fn parse(code: &dyn Code, unit: Option<&dyn Unit>, bytes: &[u8]) -> Result<Vec<Op>> {
    let rest = Reader::new(bytes, LittleEndian);
    let mut parser = Parser { code, unit, rest, length: bytes.len(), ops: Vec::new() };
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

struct Parser<'a> {
    code: &'a dyn Code,
    unit: Option<&'a dyn Unit>,
    rest: Reader<'a>,
    length: usize,
    ops: Vec<Op>,
}

impl Parser<'_> {
    fn position(&self) -> usize {
        self.length - self.rest.len()
    }

    fn operator(&mut self) -> Result<()> {
        use gimli::constants::*;
        let unit = || self.unit.ok_or(Error::from(gimli::Error::MissingUnitDie));
        let address_size = self.unit.map_or(8, Unit::address_size);
        let rest = &mut self.rest;
        let opcode = DwOp(rest.read_u8()?);
        let numbered =
            |first: DwOp| opcode.0.checked_sub(first.0).filter(|n| *n < 32).map(u64::from);
        #[expect(non_upper_case_globals, reason = "the names are DWARF's")]
        let op = match opcode {
            DW_OP_nop => return Ok(()),
            // With `IGC_EnableGTLocationDebugging`, Intel's compiler of 2022 writes only 4 bytes.
            DW_OP_addr if rest.len() == 4 => Op::Address(rest.read_u32()?.into()),
            DW_OP_addr => Op::Address(rest.read_address(address_size)?),
            DW_OP_addrx | DW_OP_GNU_addr_index => {
                Op::Address(unit()?.address(rest.read_uleb128()? as usize)?)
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
            DW_OP_deref => Op::Deref(address_size),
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
            DW_OP_convert | DW_OP_GNU_convert => match rest.read_uleb128()? {
                0 => Op::Convert { bits: 64, signed: false },
                offset => unit()?.conversion(offset as usize)?,
            },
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

    fn vendor_operator(&mut self, opcode: DwOp) -> Result<()> {
        if opcode.0 < 0xe0 {
            return Err(Error::Unsupported(format!("{opcode} is not supported")));
        }
        let mut operands = self.rest.slice();
        self.ops.extend(self.code.vendor_operator(opcode.0, &mut operands)?);
        self.rest = Reader::new(operands, LittleEndian);
        Ok(())
    }
}
