//! Reads `.debug_frame`, whose register numbers are too big for gimli.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{EndianSlice, Format, LittleEndian, Reader as _};

use super::dialect;
use crate::isa::{Error, Register, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Where a caller's value of a register is. One with no rule is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Unchanged,
    /// At this offset from the end of the frame.
    Saved(i64),
    In(Register),
}

/// How to find a caller from one instruction.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The frame ends at this register's value plus an offset.
    pub end: Option<(Register, i64)>,
    pub registers: BTreeMap<Register, Rule>,
}

/// The code and the section offset of each function's entry, in address order.
pub struct Index(Vec<(Range<u64>, usize)>);

impl Index {
    /// Takes the entries up to the first that cannot be read.
    pub fn new(section: &[u8]) -> Self {
        let (mut entries, mut offset) = (Vec::new(), 0);
        while let Ok(Record { common, mut rest, next }) = Record::at(section, offset) {
            if let (Some(_), Ok(start), Ok(size)) = (common, rest.read_u64(), rest.read_u64()) {
                entries.push((start..start.saturating_add(size), offset));
            }
            offset = next;
        }
        entries.sort_by_key(|(code, _)| code.start);
        Self(entries)
    }

    pub fn rules(&self, section: &[u8], address: u64) -> Result<Rules> {
        let none = || Error::Refused("the function has no call frame information".into());
        let before = &self.0[..self.0.partition_point(|(code, _)| code.start <= address)];
        let found = before.last().filter(|(code, _)| code.contains(&address));
        let (code, offset) = found.ok_or_else(none)?;
        let Record { common, rest: mut own, .. } = Record::at(section, *offset)?;
        let mut common = Record::at(section, common.ok_or_else(none)?)?.rest;
        if common.read_u8()? != 3 || common.read_u8()? != 0 {
            return Err(Error::Unsupported("call frame information of an unknown version".into()));
        }
        let mut machine = Machine {
            code_unit: common.read_uleb128()?,
            data_unit: common.read_sleb128()?,
            ahead: address - code.start,
            rules: Rules::default(),
            initial: BTreeMap::new(),
        };
        let _return_address = common.read_uleb128()?;
        machine.run(common)?;
        machine.initial = machine.rules.registers.clone();
        own.skip(16)?;
        machine.run(own)?;
        Ok(machine.rules)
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

struct Machine {
    code_unit: u64,
    data_unit: i64,
    /// How many bytes of code there are from the current row to the instruction in question.
    ahead: u64,
    rules: Rules,
    initial: BTreeMap<Register, Rule>,
}

impl Machine {
    fn run(&mut self, mut program: Reader<'_>) -> Result<()> {
        while !program.is_empty() {
            let advance = self.step(&mut program)?.saturating_mul(self.code_unit);
            let Some(ahead) = self.ahead.checked_sub(advance) else { break };
            self.ahead = ahead;
        }
        Ok(())
    }

    /// Returns by how many units the row advances.
    fn step(&mut self, program: &mut Reader<'_>) -> Result<u64> {
        use gimli::constants::*;
        let opcode = DwCfa(program.read_u8()?);
        let register = |program: &mut Reader<'_>| -> Result<_> {
            let register = dialect::register(program.read_uleb128()?).ok();
            // Predicates share a word, so the rule for one says nothing of the word.
            Ok(register.filter(|register| !matches!(register, Register::Special(_))))
        };
        let saved = |units: i64| Some(Rule::Saved(units.wrapping_mul(self.data_unit)));
        #[expect(non_upper_case_globals, reason = "the names are DWARF's")]
        let (register, rule) = match opcode {
            DW_CFA_nop => return Ok(0),
            DwCfa(0x40..0x80) => return Ok((opcode.0 & 0x3f).into()),
            DW_CFA_advance_loc1 => return Ok(program.read_u8()?.into()),
            DW_CFA_advance_loc2 => return Ok(program.read_u16()?.into()),
            DW_CFA_advance_loc4 => return Ok(program.read_u32()?.into()),
            DW_CFA_def_cfa | DW_CFA_def_cfa_register | DW_CFA_def_cfa_offset => {
                let (mut base, mut offset) = self.rules.end.unzip();
                if opcode != DW_CFA_def_cfa_offset {
                    base = register(program)?;
                }
                if opcode != DW_CFA_def_cfa_register {
                    offset = Some(program.read_uleb128()? as i64);
                }
                self.rules.end = base.zip(offset);
                return Ok(0);
            }
            DW_CFA_undefined => (register(program)?, None),
            DW_CFA_same_value => (register(program)?, Some(Rule::Unchanged)),
            DW_CFA_offset_extended => (register(program)?, saved(program.read_uleb128()? as i64)),
            DW_CFA_offset_extended_sf => (register(program)?, saved(program.read_sleb128()?)),
            DW_CFA_register => (register(program)?, register(program)?.map(Rule::In)),
            DW_CFA_restore_extended => {
                let register = register(program)?;
                (register, register.and_then(|register| self.initial.get(&register).copied()))
            }
            _ => return Err(Error::Unsupported(format!("{opcode} is not supported"))),
        };
        match (register, rule) {
            (Some(register), Some(rule)) => drop(self.rules.registers.insert(register, rule)),
            (Some(register), None) => drop(self.rules.registers.remove(&register)),
            (None, _) => {}
        }
        Ok(0)
    }
}
