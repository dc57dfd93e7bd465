//! One module, as the shadow asks about it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::{Object, ObjectSection};

use super::functions::{self, Functions};
use super::instruction::Instruction;
use super::registers::{self, Base};
use super::stores::Store;
use super::validate_locations::Validation;
use super::zebin::Zebin;
use super::{dialect, result, units, unwind};
use crate::isa::cache::Latest;
use crate::isa::cfi::Index;
use crate::isa::expression::{List, Location, Op, Piece, Subject, Variable};
use crate::isa::image::{self, Layout};
use crate::isa::shape::{DeclaredResult, ResultPart, ResultPlace};
use crate::isa::{
    Code, Error, Flow, Frame, Function, LaneMask, LocationValidator, Outline, Result, Space,
    WaveState, Written,
};

pub struct Module {
    zebin: Zebin,
    functions: Functions,
    is_optimized: bool,
    problems: Vec<String>,
    frames: OnceLock<Index>,
}

impl Module {
    pub fn new(image: Arc<[u8]>) -> Result<Self> {
        let mut zebin = Zebin::new(image.clone())?;
        let file = image::parse(&image)?;
        let units = units::read(&zebin, &file);
        let functions = functions::find(&zebin, &file, &units);
        zebin.layout.debug_sections = units::mend(&units, &file);
        let is_optimized = (zebin.kernels.iter().filter(|kernel| !kernel.is_library()))
            .any(|kernel| zebin.instructions(kernel.text.start).any(|one| one.is_compact()));
        let mut problems = Vec::new();
        if !functions.are_described {
            let hidden = [".debug_info", ".debug_line"].map(|name| (name.into(), Vec::new()));
            zebin.layout.debug_sections.extend(hidden);
            problems.push(
                "all debug information is left out: this compiler misplaces the functions that \
                 optimized code calls; use a newer one, or -cl-opt-disable"
                    .into(),
            );
        } else if let (Some(_), Err(why)) =
            (file.section_by_name(".debug_info"), zebin.disassembler())
        {
            problems.push(format!("locations are not checked against the code: {why}"));
        }
        let stated = file.section_by_name(".debug_frame").and_then(|it| it.data().ok());
        let frames = zebin.layout.debug_sections.entry(".debug_frame".into());
        frames.or_insert_with(|| stated.unwrap_or_default().into());
        Ok(Self { zebin, functions, is_optimized, problems, frames: OnceLock::new() })
    }

    fn register_size(&self) -> u64 {
        self.zebin.product.register_size()
    }

    fn store(&self, instruction: &Instruction) -> Option<Store> {
        let text = instruction.is_send().then(|| self.zebin.disassemble(instruction, 0))?;
        Store::parse(&text.ok()?.1)
    }

    fn instructions(&self, function: &Function) -> impl Iterator<Item = Instruction> {
        self.zebin
            .instructions(function.range.start)
            .take_while(|it| it.address < function.range.end)
    }
}

struct FunctionValidator<'a> {
    code: &'a Module,
    latest: Latest<Validation>,
}

impl LocationValidator for FunctionValidator<'_> {
    fn correct(&mut self, list: List, variable: &Variable) -> List {
        let correct = |(range, ops): (Range<u64>, _)| {
            let function = self.code.function_at(range.start)?;
            let begin = || Validation::new(&self.code.zebin, function);
            self.latest.get(function.range.start, begin).correct(range, ops, variable)
        };
        list.into_iter().filter_map(correct).collect()
    }
}

impl Code for Module {
    fn target(&self) -> &str {
        self.zebin.product.name
    }

    fn layout(&self) -> Option<&Layout> {
        Some(&self.zebin.layout)
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }

    fn functions(&self) -> &[Function] {
        &self.functions.all
    }

    fn is_internal(&self, _symbol: &str) -> bool {
        false
    }

    fn is_optimized(&self) -> bool {
        self.is_optimized
    }

    fn sure_start(&self, function: &Function) -> u64 {
        let kernel = self.zebin.kernel_at(function.range.start).filter(|_| function.is_kernel);
        kernel.map_or(function.range.start, |kernel| kernel.start)
    }

    fn outline(&self, function: &Function) -> Vec<Outline> {
        self.instructions(function).map(|instruction| instruction.outline()).collect()
    }

    fn stores(&self, function: &Function) -> Vec<u64> {
        let stores = self.instructions(function).filter(|it| self.store(it).is_some());
        stores.map(|instruction| instruction.address).collect()
    }

    fn written(&self, address: u64, wave: &mut dyn WaveState) -> Result<Written> {
        let store = self.store(&self.zebin.find(address)?.1);
        store.map_or(Ok(Vec::new()), |store| store.written(self.register_size(), wave))
    }

    fn disassemble(&self, address: u64, bias: u64) -> Result<(usize, String)> {
        self.zebin.disassemble(&self.zebin.find(address)?.1, bias)
    }

    fn active_lanes(&self, _address: u64, wave: &mut dyn WaveState) -> Result<LaneMask> {
        wave.exec()
    }

    fn caller(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        let Some(function) = self.function_at(frame.address()).filter(|it| !it.is_kernel) else {
            return Ok(None);
        };
        let (address, size) = (frame.address(), self.register_size());
        let mut ahead = self.zebin.instructions(address).take_while(|_| frame.is_innermost);
        if let Some(word) = ahead.find(|it| !it.only_waits()).and_then(|it| it.return_word(size)) {
            return unwind::caller_by_register(word, true, frame, wave).map(Some);
        }
        let section = self.zebin.layout.debug_section(".debug_frame");
        let row = |address| self.frames.get_or_init(|| Index::new(section)).row(section, address);
        let before = address.max(function.range.start + 1) - 1;
        let missing = match row(address)
            .and_then(|it| if unwind::may_be_early(&it) { row(before) } else { Ok(it) })
        {
            Ok(row) => return unwind::caller(self, size, &row, frame, wave).map(Some),
            Err(error) => error,
        };
        let is_at_entry = address == function.range.start;
        let is_kept = is_at_entry || self.instructions(function).all(|it| it.flow() != Flow::Call);
        let word = self.instructions(function).find_map(|it| it.return_word(size));
        unwind::caller_by_register(
            word.filter(|_| is_kept).ok_or(missing)?,
            is_at_entry,
            frame,
            wave,
        )
        .map(Some)
    }

    /// Functions without a stack return where they like.
    fn result_place(&self, function: &Function, result: DeclaredResult<'_>) -> Option<ResultPlace> {
        let section = self.zebin.layout.debug_section(".debug_frame");
        let row =
            self.frames.get_or_init(|| Index::new(section)).row(section, function.range.start);
        let is_old = !row.is_ok_and(|row| !unwind::is_old(&row));
        let lanes = self.zebin.kernel_at(function.range.start).and_then(|kernel| kernel.width);
        result::place(result.shape, lanes.unwrap_or(32).into(), self.register_size(), is_old)
            .filter(|_| !self.functions.has_subroutines && !result.may_be_removed)
    }

    fn read_result(
        &self,
        part: &ResultPart,
        frame: &Frame,
        wave: &mut dyn WaveState,
    ) -> Result<u64> {
        result::read(part, self.register_size(), frame, wave)
    }

    fn vendor_operator(&self, opcode: u8, operands: &mut &[u8]) -> Result<Vec<Op>> {
        dialect::operator(opcode, operands)
    }

    fn interpret(&self, ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>> {
        dialect::interpret(ops, subject)
    }

    fn must_correct(&self, ops: &[Op]) -> bool {
        ops.iter().any(|op| matches!(op, Op::RegisterPart | Op::Register(_)))
    }

    fn validator(&self) -> Box<dyn LocationValidator + '_> {
        Box::new(FunctionValidator { code: self, latest: Latest::default() })
    }

    fn locate(&self, number: u64, frame: &Frame, wave: &mut dyn WaveState) -> Result<Location> {
        if let Some(general) = registers::general(number) {
            let piece = |word| Piece { location: Location::Register(word), bits: 32, offset: 0 };
            let words = registers::words(general, self.register_size());
            return Ok(Location::Composite(words.map(piece).collect()));
        }
        let value = match Base::from_dwarf(number) {
            Some(base) => unwind::base(base, frame, wave)?,
            None if number == registers::DWARF_CHANNELS && frame.is_innermost => frame.active.0,
            None => {
                return Err(Error::Unsupported(format!("DWARF register {number} is not known")));
            }
        };
        Ok(Location::Bytes(value.to_le_bytes().into()))
    }

    fn narrow_pointer<'a>(
        &self,
        attribute: &dyn Fn(gimli::DwAt) -> Option<u64>,
        _producer: &dyn Fn() -> &'a str,
    ) -> Option<Space> {
        let class = attribute(gimli::DW_AT_address_class);
        (class == Some(dialect::CLASS_SHARED)).then_some(Space::Shared)
    }

    fn widen_pointer(&self, _space: Space) -> Vec<Op> {
        dialect::widen(self.is_optimized)
    }
}
