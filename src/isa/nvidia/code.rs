//! One cubin. Its debug sections are read only when something is asked of them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::{Object, ObjectSection};

use super::control::INSTRUCTION_SIZE;
use super::effects::STACK_POINTER;
use super::lifetimes::Lifetimes;
use super::listing::Listing;
use super::ptx::{self, Ptx};
use super::register_map::{self, RegisterMap};
use super::stores::Store;
use super::{
    call, cfi, dialect, disassembly, inlining, link, names, prologue, result, shared, unwind,
};
use crate::isa::cache::{Cache, Latest};
use crate::isa::call::{Call, Caller, Refusal};
use crate::isa::cfi::Index;
use crate::isa::expression::{List, Location, Op, Subject, Variable};
use crate::isa::image::{self, Elf, Layout};
use crate::isa::shape::{DeclaredResult, ResultPlace};
use crate::isa::{
    Code, Error, Frame, Function, Lane, LaneMask, LocationValidator, Lowered, Outline, Register,
    Result, SharedLayout, SharedVariable, WaveState, Written,
};

const OLDEST: u32 = 70;
/// The first version of the ELF ABI with the present layout of `e_flags`.
const NEW_FLAGS: u8 = 8;

/// The text of a function's instructions, by their loaded addresses.
type Text = Result<Arc<HashMap<u64, String>>>;

pub struct Cubin {
    image: Arc<[u8]>,
    sm: u32,
    target: String,
    layout: Layout,
    functions: Vec<Function>,
    starts: link::Starts,
    is_optimized: bool,
    /// The PTX, by a function's entry.
    ptx: HashMap<u64, Ptx>,
    /// Each function's part of the register map, as bytes of the image.
    register_maps: HashMap<String, Range<usize>>,
    frames: OnceLock<Index>,
    patches: OnceLock<HashMap<u64, link::Patch>>,
    /// The rules of `.debug_frame`, by an address of the image.
    rules: Cache<u64, Result<Arc<cfi::Rules>>>,
    /// The disassembly, by a function's loaded address.
    texts: Cache<u64, Text>,
}

impl Cubin {
    pub fn new(image: Arc<[u8]>) -> Result<Self> {
        let file = image::parse(&image)?;
        let (sm, target) = target(&file)?;
        let (mut layout, functions, starts) = link::link(&file)?;
        let is_optimized = layout.debug_section(".debug_info").is_empty();
        let (mut ptx, mut register_maps) = Default::default();
        if is_optimized {
            let [lines, names] = [".debug_line", ".debug_str"].map(|s| layout.debug_section(s));
            let described = inlining::describe(lines, names, &functions);
            layout.debug_sections.extend(described);
        } else {
            ptx = ptx::functions(&file, layout.debug_section(".nv_debug_line_sass"));
            register_maps = self::register_maps(&file).unwrap_or_default();
        }
        Ok(Self {
            image: image.clone(),
            sm,
            target,
            layout,
            functions,
            starts,
            is_optimized,
            ptx,
            register_maps,
            frames: OnceLock::new(),
            patches: OnceLock::new(),
            rules: Cache::default(),
            texts: Cache::default(),
        })
    }

    /// The rules for the place that a frame's registers are of.
    fn rules(&self, frame: &Frame) -> Result<Arc<cfi::Rules>> {
        let address = frame.later.unwrap_or(frame.site()).wrapping_sub(frame.bias);
        let section = self.layout.debug_section(".debug_frame");
        let index = self.frames.get_or_init(|| Index::new(section));
        self.rules.get(address, || index.row(section, address).map(cfi::Rules::new).map(Arc::new))
    }

    fn bytes(&self, function: &Function) -> &[u8] {
        image::code_of(&self.image, &self.layout.sections, function)
    }

    fn text(&self, function: &Function, bias: u64) -> Text {
        let start = function.range.start.wrapping_add(bias);
        let mut text = disassembly::disassemble(&self.target, start, self.bytes(function))?;
        let file = image::parse(&self.image)?;
        for (address, kind, target) in link::references(&file, &self.starts, &function.range) {
            let instruction = text.get_mut(&address.wrapping_add(bias));
            if let Some(one) = instruction {
                disassembly::name_reference(one, kind, &target);
            }
        }
        Ok(Arc::new(text))
    }

    fn store_at(&self, address: u64) -> Option<Store> {
        let function = self.function_at(address)?;
        let bytes = self.bytes(function).get((address - function.range.start) as usize..)?;
        Store::decode(self.sm, bytes.first_chunk()?)
    }

    fn listing(&self, function: &Function) -> Listing {
        Listing::new(self.sm, function.range.start, self.bytes(function))
    }

    fn analyze(&self, function: &Function) -> (RegisterMap, Lifetimes) {
        let (listing, ptx) = (self.listing(function), self.ptx.get(&function.range.start));
        let lifetimes = ptx.map(|ptx| Lifetimes::new(ptx, &self.image, &listing));
        let entries = self.register_maps.get(&function.symbol).cloned().unwrap_or_default();
        (RegisterMap::new(listing, &self.image[entries]), lifetimes.unwrap_or_default())
    }
}

struct FunctionValidator<'a> {
    code: &'a Cubin,
    latest: Latest<(RegisterMap, Lifetimes)>,
}

impl LocationValidator for FunctionValidator<'_> {
    fn correct(&mut self, list: List, variable: &Variable) -> List {
        let function = list.first().and_then(|(range, _)| self.code.function_at(range.start));
        let Some(function) = function else { return List::new() };
        let analyze = || self.code.analyze(function);
        let (map, lifetimes) = self.latest.get(function.range.start, analyze);
        if let [(_, ops)] = &list[..]
            && let Some(list) = dialect::resolve_in_frame(&map.listing, lifetimes, ops, variable)
        {
            return list;
        }
        dialect::resolve(map, &lifetimes.without_blanks(list, variable), variable)
    }
}

fn target(file: &Elf<'_>) -> Result<(u32, String)> {
    let header = file.elf_header();
    if header.e_machine.get(file.endian()) != object::elf::EM_CUDA {
        return Err(Error::Malformed("the code object is no cubin".into()));
    }
    let flags = header.e_flags.get(file.endian()).0;
    let (sm, is_specific) = match header.e_ident.abi_version {
        NEW_FLAGS.. => (flags >> 8 & 0xff, flags & 0x8 != 0),
        _ => (flags & 0xff, flags & 0x800 != 0),
    };
    if sm < OLDEST {
        return Err(Error::Unsupported(format!("it is for sm_{sm}; sm_70 or later is needed")));
    }
    Ok((sm, format!("sm_{sm}{}", if is_specific { "a" } else { "" })))
}

fn register_maps(file: &Elf<'_>) -> Option<HashMap<String, Range<usize>>> {
    let section = file.section_by_name(".nv_debug_info_reg_sass")?;
    let (mut maps, start) =
        (register_map::index(section.data().ok()?), section.file_range()?.0 as usize);
    maps.values_mut().for_each(|range| *range = start + range.start..start + range.end);
    Some(maps)
}

impl Code for Cubin {
    fn target(&self) -> &str {
        &self.target
    }

    fn layout(&self) -> Option<&Layout> {
        Some(&self.layout)
    }

    fn functions(&self) -> &[Function] {
        &self.functions
    }

    fn is_internal(&self, symbol: &str) -> bool {
        names::is_generated(symbol)
    }

    fn source_name(&self, symbol: &str) -> Option<String> {
        names::private_name(symbol)
    }

    fn decorates_symbols(&self) -> bool {
        true
    }

    fn has_clusters(&self) -> bool {
        true
    }

    fn lowers_to_c(&self, producer: &str) -> bool {
        names::is_lowering(producer)
    }

    fn lowered_name<'a>(&self, name: &'a str) -> Option<Lowered<'a>> {
        names::lowered(name)
    }

    fn is_optimized(&self) -> bool {
        self.is_optimized
    }

    /// Optimized code has no variables to wait for, and may branch at any point.
    fn prologue_end(&self, function: &Function) -> Option<u64> {
        let entry = function.range.start;
        if self.is_optimized {
            return Some(entry);
        }
        let ptx = self.ptx.get(&entry)?;
        Some(entry + prologue::length(ptx, &ptx.lines(&self.image))?)
    }

    fn outline(&self, function: &Function) -> Vec<Outline> {
        self.listing(function).outline()
    }

    fn stores(&self, function: &Function) -> Vec<u64> {
        let addresses = function.range.clone().step_by(INSTRUCTION_SIZE as usize);
        addresses.filter(|address| self.store_at(*address).is_some()).collect()
    }

    fn written(&self, address: u64, wave: &mut dyn WaveState) -> Result<Written> {
        self.store_at(address).map_or(Ok(Vec::new()), |store| store.written(wave))
    }

    fn disassemble(&self, address: u64, bias: u64) -> Result<(usize, String)> {
        let loaded = address.wrapping_add(bias);
        let none = || Error::Refused(format!("no instruction starts at {loaded:#x}"));
        let function = self.function_at(address).ok_or_else(none)?;
        let start = function.range.start.wrapping_add(bias);
        let texts = self.texts.get(start, || self.text(function, bias))?;
        let text = texts.get(&loaded).ok_or_else(none)?;
        Ok((INSTRUCTION_SIZE as usize, text.clone()))
    }

    fn active_lanes(&self, _address: u64, wave: &mut dyn WaveState) -> Result<LaneMask> {
        wave.exec()
    }

    fn innermost(&self, bias: u64, lane: Lane, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        unwind::innermost(self, bias, lane, wave)
    }

    fn caller(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        unwind::caller(self, || self.rules(frame), frame, wave)
    }

    fn call(&self, call: &Call<'_>, caller: &mut dyn Caller) -> Result<Vec<u8>> {
        let (file, ptx) = (image::parse(&self.image)?, self.ptx.get(&call.function.range.start));
        let parameters = ptx.and_then(|ptx| ptx.parameters(&self.image));
        let kernel = self.function_at(caller.wave().info().entry.wrapping_sub(call.bias));
        let constants = kernel.and_then(|kernel| {
            file.section_by_name(&format!(".nv.constant2.{}", kernel.symbol))?.data().ok()
        });
        let source = call::Source {
            sm: self.sm,
            bytes_from: &|address| image::code_from(&self.image, &self.layout.sections, address),
            patches: self.patches.get_or_init(|| link::patches(&file, &self.starts)),
            parameters: parameters.ok_or(Refusal::UnknownArguments)?,
            constants: constants.unwrap_or_default(),
        };
        call::interpret(&source, call, caller)
    }

    fn result_place(&self, _: &Function, result: DeclaredResult<'_>) -> Option<ResultPlace> {
        result::place(result.shape).filter(|_| !result.may_be_removed)
    }

    fn result_offset(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<u64> {
        let address = frame.pc.wrapping_sub(frame.bias);
        let listing = self.function_at(address).map(|function| self.listing(function));
        let offset = listing.and_then(|listing| result::stack_offset(&listing, address));
        let unknown = || Error::Refused("the address of the result is not known".into());
        let stack_pointer = frame.read(Register::Vector(STACK_POINTER), wave)?;
        Ok(stack_pointer.wrapping_add(offset.ok_or_else(unknown)?).into())
    }

    fn interpret(&self, ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>> {
        dialect::interpret(ops, subject)
    }

    fn must_correct(&self, ops: &[Op]) -> bool {
        ops.iter().any(|op| matches!(op, Op::Virtual(_) | Op::FrameBase(_)))
    }

    fn validator(&self) -> Box<dyn LocationValidator + '_> {
        Box::new(FunctionValidator { code: self, latest: Latest::default() })
    }

    fn locate(&self, number: u64, frame: &Frame, wave: &mut dyn WaveState) -> Result<Location> {
        if number == dialect::FRAME_END {
            let end = unwind::end(&*self.rules(frame)?, frame, wave)?;
            return Ok(Location::Bytes(end.to_le_bytes().into()));
        }
        match dialect::register(number)? {
            Register::Scalar(_) | Register::Special(1) if !frame.active.contains(frame.lane) => {
                Err(Error::Refused("the warp's uniform registers now serve other lanes".into()))
            }
            register => Ok(Location::Register(register)),
        }
    }

    fn shared_layouts(&self, _producer: &str, variables: &[SharedVariable]) -> Vec<SharedLayout> {
        let layouts = |file| shared::layouts(&file, &self.functions, variables);
        image::parse(&self.image).map(layouts).unwrap_or_default()
    }
}
