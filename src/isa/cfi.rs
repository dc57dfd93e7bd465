//! Reads `.debug_frame`. gimli does not serve here: it knows neither NVIDIA's big register numbers,
//! nor AMD's augmentation and address spaces, nor Intel's operators.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::constants::*;
use gimli::{EndianSlice, Format, LittleEndian, Reader as _};

use super::{Error, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The augmentation that announces AMD's operators. It comes with no data.
const HETEROGENEOUS: &[u8] = b"[llvm:v0.0]";
const DEF_SPACE_CFA: DwCfa = DwCfa(0x30);
const DEF_SPACE_CFA_SF: DwCfa = DwCfa(0x31);
const MAX_REMEMBERED: usize = 16;

/// Where a caller's value of a register is. Registers go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule<'a> {
    Lost,
    Unchanged,
    /// The register is saved at this offset from the CFA.
    Saved(i64),
    In(u64),
    /// The register is at the location that this gives, starting from the CFA.
    Expression(&'a [u8]),
    /// Nowhere, but with the value that this gives.
    Value(&'a [u8]),
}

/// The canonical frame address, from which saved registers are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa<'a> {
    Register { number: u64, offset: i64, space: u64 },
    Expression(&'a [u8]),
}

/// How to find a caller from one instruction.
#[derive(Clone, Debug, Default)]
pub struct Row<'a> {
    pub cfa: Option<Cfa<'a>>,
    /// The last other rule for the CFA, and how many bytes of code ago it ended.
    pub former_cfa: Option<(Cfa<'a>, u64)>,
    /// Whether the function has begun, and has yet to change its first rule for the CFA.
    pub is_in_prologue: bool,
    pub registers: BTreeMap<u64, Rule<'a>>,
}

/// Each function's code, with the section offsets of its entry and of the common entry for that,
/// in address order.
pub struct Index(Vec<(Range<u64>, usize, usize)>);

impl Index {
    /// Takes the entries up to the first that cannot be read.
    ///
    /// A common entry serves the entry right after it, whatever that one says: in relocatable code
    /// from ptxas 13.0, all but the first function's pointer to it are some bytes off.
    pub fn new(section: &[u8]) -> Self {
        let (mut entries, mut offset) = (Vec::new(), 0);
        let mut adjacent = None;
        while let Ok(Record { common, mut rest, next }) = Record::at(section, offset) {
            if let (Some(stated), Ok(start), Ok(size)) = (common, rest.read_u64(), rest.read_u64())
            {
                let code = start..start.saturating_add(size);
                entries.push((code, offset, adjacent.unwrap_or(stated)));
            }
            adjacent = common.is_none().then_some(offset);
            offset = next;
        }
        entries.sort_by_key(|(code, ..)| code.start);
        Self(entries)
    }

    pub fn row<'a>(&self, section: &'a [u8], address: u64) -> Result<Row<'a>> {
        let none = || Error::Refused("the function has no call frame information".into());
        let before = &self.0[..self.0.partition_point(|(code, ..)| code.start <= address)];
        let found = before.last().filter(|(code, ..)| code.contains(&address));
        let (code, own, common) = found.ok_or_else(none)?;
        let mut own = Record::at(section, *own)?.rest;
        let mut common = Record::at(section, *common)?.rest;
        let (version, augmentation) = (common.read_u8()?, common.read_null_terminated_slice()?);
        // Version 4 adds the sizes of an address and a segment.
        let is_known = version == 3 || (version == 4 && common.read_u16()? == 8);
        if !is_known || ![&[], HETEROGENEOUS].contains(&augmentation.slice()) {
            return Err(Error::Unsupported("call frame information of an unknown version".into()));
        }
        let mut machine = Machine {
            code_unit: common.read_uleb128()?,
            data_unit: common.read_sleb128()?,
            ahead: address - code.start,
            row: Row::default(),
            remembered: Vec::new(),
            initial: BTreeMap::new(),
        };
        let _return_address = common.read_uleb128()?;
        machine.run(common)?;
        machine.initial = machine.row.registers.clone();
        own.skip(16)?;
        let rest = machine.run(own)?;
        let mut row = machine.row.clone();
        if row.former_cfa.is_none() && address > code.start {
            machine.ahead = u64::MAX;
            row.is_in_prologue = machine.run(rest).is_ok() && machine.row.former_cfa.is_some();
        }
        Ok(row)
    }
}

struct Record<'a> {
    /// The offset of the common entry, unless this is one.
    common: Option<usize>,
    rest: Reader<'a>,
    next: usize,
}

impl<'a> Record<'a> {
    fn at(section: &'a [u8], offset: usize) -> Result<Self> {
        let mut after = Reader::new(section, LittleEndian);
        after.skip(offset)?;
        let (length, format) = after.read_initial_length()?;
        let mut rest = after.split(length)?;
        let id = rest.read_offset(format)?;
        let is_common = id == if format == Format::Dwarf64 { usize::MAX } else { 0xffff_ffff };
        Ok(Self { common: (!is_common).then_some(id), rest, next: section.len() - after.len() })
    }
}

struct Machine<'a> {
    code_unit: u64,
    data_unit: i64,
    /// How many bytes of code there are from the current row to the instruction in question.
    ahead: u64,
    row: Row<'a>,
    remembered: Vec<Row<'a>>,
    initial: BTreeMap<u64, Rule<'a>>,
}

#[expect(non_upper_case_globals, reason = "the names are DWARF's")]
impl<'a> Machine<'a> {
    /// Returns the instructions for later rows.
    fn run(&mut self, mut program: Reader<'a>) -> Result<Reader<'a>> {
        while !program.is_empty() {
            let advance = self.step(&mut program)?.saturating_mul(self.code_unit);
            let Some(ahead) = self.ahead.checked_sub(advance) else { break };
            self.ahead = ahead;
        }
        Ok(program)
    }

    /// Returns by how many units the row advances.
    fn step(&mut self, program: &mut Reader<'a>) -> Result<u64> {
        let opcode = DwCfa(program.read_u8()?);
        let damaged = || Error::Malformed(format!("{opcode} is out of place"));
        match opcode {
            DW_CFA_nop => {}
            DwCfa(0x40..0x80) => return Ok((opcode.0 & 0x3f).into()),
            DW_CFA_advance_loc1 => return Ok(program.read_u8()?.into()),
            DW_CFA_advance_loc2 => return Ok(program.read_u16()?.into()),
            DW_CFA_advance_loc4 => return Ok(program.read_u32()?.into()),
            DW_CFA_remember_state if self.remembered.len() < MAX_REMEMBERED => {
                self.remembered.push(self.row.clone());
            }
            DW_CFA_restore_state => self.row = self.remembered.pop().ok_or_else(damaged)?,
            DW_CFA_def_cfa_expression => self.define(Cfa::Expression(block(program)?)),
            DW_CFA_def_cfa
            | DW_CFA_def_cfa_sf
            | DW_CFA_def_cfa_register
            | DW_CFA_def_cfa_offset
            | DW_CFA_def_cfa_offset_sf
            | DEF_SPACE_CFA
            | DEF_SPACE_CFA_SF => {
                let cfa = self.register_cfa(opcode, program)?;
                self.define(cfa.ok_or_else(damaged)?);
            }
            _ => self.register_rule(opcode, program)?,
        }
        Ok(0)
    }

    fn define(&mut self, cfa: Cfa<'a>) {
        if let Some(former) = self.row.cfa.replace(cfa).filter(|former| *former != cfa) {
            self.row.former_cfa = Some((former, self.ahead));
        }
    }

    /// The CFA's rule after an instruction, or `None` if the instruction changes part of a rule
    /// that is not there.
    fn register_cfa(&self, opcode: DwCfa, program: &mut Reader<'a>) -> Result<Option<Cfa<'a>>> {
        let old = match self.row.cfa {
            Some(Cfa::Register { number, offset, space }) => Some((number, offset, space)),
            _ => None,
        };
        let number = match opcode {
            DW_CFA_def_cfa_offset | DW_CFA_def_cfa_offset_sf => old.map(|old| old.0),
            _ => Some(program.read_uleb128()?),
        };
        let offset = match opcode {
            DW_CFA_def_cfa_register => old.map(|old| old.1),
            DW_CFA_def_cfa_sf | DW_CFA_def_cfa_offset_sf | DEF_SPACE_CFA_SF => {
                Some(program.read_sleb128()?.wrapping_mul(self.data_unit))
            }
            _ => Some(program.read_uleb128()? as i64),
        };
        let space = match opcode {
            DEF_SPACE_CFA | DEF_SPACE_CFA_SF => program.read_uleb128()?,
            DW_CFA_def_cfa | DW_CFA_def_cfa_sf => 0,
            _ => old.map_or(0, |old| old.2),
        };
        Ok(number.zip(offset).map(|(number, offset)| Cfa::Register { number, offset, space }))
    }

    fn register_rule(&mut self, opcode: DwCfa, program: &mut Reader<'a>) -> Result<()> {
        let register = match opcode.0 {
            0x80.. => (opcode.0 & 0x3f).into(),
            _ => program.read_uleb128()?,
        };
        let saved = |units: i64| Some(Rule::Saved(units.wrapping_mul(self.data_unit)));
        let rule = match opcode {
            DW_CFA_undefined => Some(Rule::Lost),
            DW_CFA_same_value => Some(Rule::Unchanged),
            DwCfa(0x80..0xc0) | DW_CFA_offset_extended => saved(program.read_uleb128()? as i64),
            DW_CFA_offset_extended_sf => saved(program.read_sleb128()?),
            DW_CFA_register => Some(Rule::In(program.read_uleb128()?)),
            DW_CFA_expression => Some(Rule::Expression(block(program)?)),
            DW_CFA_val_expression => Some(Rule::Value(block(program)?)),
            DwCfa(0xc0..) | DW_CFA_restore_extended => self.initial.get(&register).copied(),
            _ => return Err(Error::Unsupported(format!("{opcode} is not supported"))),
        };
        match rule {
            Some(rule) => self.row.registers.insert(register, rule),
            None => self.row.registers.remove(&register),
        };
        Ok(())
    }
}

fn block<'a>(program: &mut Reader<'a>) -> Result<&'a [u8]> {
    let length = program.read_uleb128()?;
    Ok(program.split(length as usize)?.slice())
}
