//! A module as the driver shows it to a debugger: an ELF file whose addresses are the loaded ones.
//!
//! Each kernel has a section of its own, which also holds the functions that it calls.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::iga::Disassembler;
use super::instruction::{Instruction, MAX_SIZE};
use super::product::Product;
use crate::isa::image::{self, Datum, Elf, Layout, Section};
use crate::isa::{Error, Result};

const MACHINE: u16 = 205;
/// The instructions from the top of the loop in which a PVC waits, to the barrier.
const SPIN_LENGTH: usize = 4;
/// The symbol at the end of the code that loads a kernel's arguments.
pub(super) const ENTRY: &str = "_entry";
/// Stands for a kernel, in the section that holds the functions which all kernels share.
pub(super) const NO_KERNEL: &str = "Intel_Symbol_Table_Void_Program";

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    /// The kernel's section.
    pub text: Range<u64>,
    /// The code before this loads the thread's payload, and a GPU may skip some of it.
    pub start: u64,
    /// How many lanes the kernel's threads have, if the module tells.
    pub width: Option<u8>,
}

impl Kernel {
    /// Whether the kernel only holds functions for the others.
    pub fn is_library(&self) -> bool {
        self.name == NO_KERNEL
    }
}

pub struct Zebin {
    pub image: Arc<[u8]>,
    pub(super) product: Product,
    pub(super) layout: Layout,
    /// The kernels, in address order.
    pub kernels: Vec<Kernel>,
    disassembler: OnceLock<Result<Disassembler>>,
}

impl Zebin {
    pub fn new(image: Arc<[u8]>) -> Result<Self> {
        let file = image::parse(&image)?;
        if file.elf_header().e_machine.get(file.endian()).0 != MACHINE
            || file.section_by_name(".ze_info").is_none()
        {
            return Err(Error::Unsupported(
                "it is not in the zebin format; use a driver from 2023 or later, and give ocloc \
                 `--format zebin`"
                    .into(),
            ));
        }
        let product = Product::of(&file)?;
        let (sections, kernels) = parts(&file)?;
        if kernels.is_empty() && sections.is_empty() {
            return Err(Error::Malformed("no part of it has an address".into()));
        }
        let variables = image::symbols(&file, SymbolKind::Data)
            .filter(|(_, at, _)| image::section_at(&sections, *at).is_some_and(|s| !s.is_code))
            .map(|(symbol, address, size)| Datum { symbol: symbol.into(), address, size })
            .collect();
        let layout = Layout { sections, variables, is_scattered: true, ..Layout::default() };
        Ok(Self { image: image.clone(), product, layout, kernels, disassembler: OnceLock::new() })
    }

    /// The kernel whose section holds an address.
    pub fn kernel_at(&self, address: u64) -> Option<&Kernel> {
        let after = self.kernels.partition_point(|kernel| kernel.text.start <= address);
        self.kernels[..after].last().filter(|kernel| kernel.text.contains(&address))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let starts_in = |one: &Self, other: &Self| {
            one.kernels.iter().any(|kernel| other.kernel_at(kernel.text.start).is_some())
        };
        starts_in(self, other) || starts_in(other, self)
    }

    /// The instructions from an address to the end of its section.
    pub fn instructions(&self, start: u64) -> impl Iterator<Item = Instruction> {
        Instruction::all(start, image::code_from(&self.image, &self.layout.sections, start))
    }

    /// The instruction that starts at an address, and the one before it.
    pub fn find(&self, address: u64) -> Result<(Option<Instruction>, Instruction)> {
        let none = || Error::Refused(format!("no instruction starts at {address:#x}"));
        let kernel = self.kernel_at(address).ok_or_else(none)?;
        let mut previous = None;
        for instruction in self.instructions(kernel.text.start) {
            if instruction.address >= address {
                return (instruction.address == address)
                    .then_some((previous, instruction))
                    .ok_or_else(none);
            }
            previous = Some(instruction);
        }
        Err(none())
    }

    /// The barrier that a thread at this address may be waiting at. The documents do not say on
    /// which side of the instruction such a thread is shown, and on a PVC it spins just before.
    pub fn barrier_near(&self, address: u64) -> Option<u64> {
        let behind = self.instructions(address.wrapping_sub(MAX_SIZE as u64)).take(1);
        let mut near = behind.chain(self.instructions(address).take(SPIN_LENGTH));
        near.find(Instruction::waits_at_barrier).map(|barrier| barrier.address)
    }

    pub(super) fn disassembler(&self) -> Result<&Disassembler> {
        let disassembler = self.disassembler.get_or_init(|| Disassembler::new(self.product));
        disassembler.as_ref().map_err(Error::clone)
    }

    /// An instruction's length and text, with the address that it leads to if it is a branch or a
    /// call.
    pub fn disassemble(&self, instruction: &Instruction, bias: u64) -> Result<(usize, String)> {
        let mut text = self.disassembler()?.text(instruction)?;
        if let Some(target) = instruction.target() {
            text += &format!(" // {:#x}", target.wrapping_add(bias));
        }
        Ok((instruction.length().into(), text))
    }
}

fn parts(file: &Elf<'_>) -> Result<(Vec<Section>, Vec<Kernel>)> {
    let widths = widths(file);
    let entries = file.symbols().filter(|symbol| symbol.name() == Ok(ENTRY));
    let entries: HashMap<_, _> = entries.map(|s| (s.section_index(), s.address())).collect();
    let (mut sections, mut kernels) = (Vec::new(), Vec::new());
    for section in file.sections().filter(|section| section.address() != 0 && section.size() > 0) {
        let name = section.name().unwrap_or_default();
        let kernel = name.strip_prefix(".text.");
        // `.data.const.string` has an address too, but in the host.
        if kernel.is_none() && ![".data.const", ".data.global"].contains(&name) {
            continue;
        }
        let end = section.address().checked_add(section.size()).filter(|end| *end < !0xffff);
        let (Some(end), Some((offset, _)), Ok(_)) = (end, section.file_range(), section.data())
        else {
            return Err(Error::Malformed(format!("bad module: {name} is out of bounds")));
        };
        let text = section.address()..end;
        sections.push(Section::new(text.clone(), kernel.is_some(), Some(offset as usize)));
        let start = entries.get(&Some(section.index())).filter(|start| text.contains(start));
        let start = start.copied().unwrap_or(text.start);
        let width = kernel.and_then(|name| widths.get(name).copied());
        kernels.extend(kernel.map(|name| Kernel { name: name.into(), text, start, width }));
    }
    sections.sort_by_key(|section| section.range.start);
    kernels.sort_by_key(|kernel| kernel.text.start);
    if sections.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
        return Err(Error::Malformed("bad module: its sections overlap".into()));
    }
    Ok((sections, kernels))
}

/// Each kernel's number of lanes, from `.ze_info`, which is YAML with one key on each line.
fn widths<'a>(file: &Elf<'a>) -> HashMap<&'a str, u8> {
    let bytes = file.section_by_name(".ze_info").and_then(|section| section.data().ok());
    let text = bytes.and_then(|bytes| bytes.utf8_chunks().next()).map_or("", |text| text.valid());
    let (mut widths, mut kernel) = (HashMap::new(), "");
    for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim().trim_matches(['\'', '"']);
        match (key.trim_start_matches([' ', '-']), value.parse()) {
            ("name", _) => kernel = value,
            ("simd_size", Ok(width @ 1..=32)) => drop(widths.entry(kernel).or_insert(width)),
            _ => {}
        }
    }
    widths
}
