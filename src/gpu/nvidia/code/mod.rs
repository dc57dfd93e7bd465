//! The program's modules, and the breakpoints in them.

mod frontier;
mod kernel;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use object::{Object, ObjectSection, SectionKind};

use super::api::Api;
use super::types::Image;
use crate::gpu::{CodeId, Error, LoadedCode, Result};
use crate::isa::nvidia::{Control, INSTRUCTION_SIZE, control, is_enabled, skips_next};
pub use frontier::{Bounds, needs_step};
pub use kernel::Kernel;

#[derive(Debug)]
struct Section {
    end: u64,
    device: u32,
    module: CodeId,
    /// The architecture's number, as 90 for `sm_90`.
    sm: u32,
    /// Whether the section is the function `__brkpt`, which code that is not optimized calls.
    is_brkpt: bool,
    /// The module's image, and where the section starts in it. The driver cannot read the code of a
    /// context that is not the current one.
    file: (Arc<[u8]>, u64),
    /// Where each instruction leads. This is read when a warp is first stepped in the section.
    controls: Option<Vec<Control>>,
}

/// A trap instruction of the program's.
#[derive(Clone, Copy, Debug)]
pub struct Trap {
    instruction: [u8; 16],
    /// The branch over the trap, if one comes right before it.
    bypass: Option<[u8; 16]>,
}

impl Trap {
    /// Whether a lane that has these predicates executes it.
    pub fn catches(&self, predicates: u32) -> bool {
        is_enabled(&self.instruction, predicates)
            && !self.bypass.is_some_and(|branch| is_enabled(&branch, predicates))
    }
}

#[derive(Debug, Default)]
pub struct Code {
    modules: BTreeMap<CodeId, Image>,
    last_id: u64,
    /// The program's code, by address. The driver's own code is in no section.
    sections: BTreeMap<u64, Section>,
    /// The debugger's breakpoints.
    pub wanted: BTreeSet<u64>,
    /// The breakpoints that the driver has, temporary ones included, and the device of each.
    inserted: HashMap<u64, u32>,
    /// Each address that has had a breakpoint, where a warp may have trapped just before its
    /// removal.
    pub ever_inserted: HashSet<u64>,
    /// The program's traps that have a breakpoint right behind them. A warp that executed one would
    /// seem to have hit that breakpoint, so each has a breakpoint too.
    guarded_traps: HashSet<u64>,
}

impl Code {
    /// Takes in a module, or the functions that have been added to one.
    pub fn load(&mut self, api: &mut Api, image: Image) -> Result<LoadedCode> {
        let id = self.find(image.context, image.module).map(|(id, _)| id).unwrap_or_else(|| {
            self.last_id += 1;
            CodeId(self.last_id)
        });
        let bytes: Arc<[u8]> = api.relocated_image(image)?.into();
        self.modules.insert(id, image);
        let kind = api.sm_type(image.device)?;
        let sm = kind.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
        self.add_sections(id, &bytes, image.device, sm)?;
        Ok(LoadedCode { id, image: bytes, bias: 0 })
    }

    /// Takes in the functions of a relocated image that have been loaded.
    pub fn add_sections(
        &mut self,
        module: CodeId,
        bytes: &Arc<[u8]>,
        device: u32,
        sm: u32,
    ) -> Result<()> {
        let file = object::File::parse(&**bytes).map_err(|error| {
            Error::Request(format!("the driver gave a module that is no ELF file: {error}"))
        })?;
        for section in file.sections().filter(|s| s.kind() == SectionKind::Text && s.address() != 0)
        {
            let end = section.address().saturating_add(section.size());
            let is_brkpt = section.name() == Ok(".text.__brkpt");
            let file = (Arc::clone(bytes), section.file_range().map_or(u64::MAX, |(at, _)| at));
            self.sections.insert(
                section.address(),
                Section { end, device, module, sm, is_brkpt, file, controls: None },
            );
        }
        Ok(())
    }

    pub fn find(&self, context: u64, module: u64) -> Option<(CodeId, Image)> {
        self.modules_of(context).find(|(_, image)| image.module == module)
    }

    pub fn modules_of(&self, context: u64) -> impl Iterator<Item = (CodeId, Image)> {
        self.modules
            .iter()
            .filter(move |(_, image)| image.context == context)
            .map(|(id, image)| (*id, *image))
    }

    pub fn unload(&mut self, api: &mut Api, id: CodeId) {
        self.modules.remove(&id);
        for (start, section) in self.sections.extract_if(.., |_, section| section.module == id) {
            let is_here = |address: &u64| (start..section.end).contains(address);
            self.wanted.retain(|address| !is_here(address));
            for (address, device) in self.inserted.extract_if(|address, _| is_here(address)) {
                // The driver may have dropped it with the code.
                let _ = api.set_breakpoint(device, address, false);
            }
        }
    }

    fn section(&mut self, address: u64) -> Option<(u64, &mut Section)> {
        let (start, section) = self.sections.range_mut(..=address).next_back()?;
        (address < section.end).then_some((*start, section))
    }

    pub fn kernel(&mut self, entry: u64) -> Option<Kernel> {
        Kernel::at(&self.section(entry)?.1.file.0, entry)
    }

    pub fn is_programs(&mut self, address: u64) -> bool {
        self.section(address).is_some()
    }

    pub fn is_inserted(&self, address: u64) -> bool {
        self.inserted.contains_key(&address)
    }

    /// The last instruction of a function's section, which no warp reaches.
    pub fn padding_after(&mut self, address: u64) -> Option<u64> {
        self.section(address).map(|(_, section)| section.end - INSTRUCTION_SIZE)
    }

    pub fn insert_breakpoint(&mut self, api: &mut Api, address: u64) -> Result<()> {
        let section = self.section(address).filter(|_| address.is_multiple_of(INSTRUCTION_SIZE));
        let device = section
            .map(|(_, section)| section.device)
            .ok_or_else(|| Error::Request(format!("no GPU instruction starts at {address:#x}")))?;
        if !self.is_inserted(address) {
            api.set_breakpoint(device, address, true)?;
            self.inserted.insert(address, device);
            self.ever_inserted.insert(address);
        }
        let previous = address - INSTRUCTION_SIZE;
        if self.fatal_trap(previous).is_some() {
            self.guarded_traps.insert(previous);
            self.insert_breakpoint(api, previous)?;
        }
        Ok(())
    }

    /// Leaves the driver with the debugger's breakpoints, and these besides.
    pub fn sync(&mut self, api: &mut Api, temporary: &BTreeSet<u64>) -> Result<()> {
        let is_needed = |address| self.wanted.contains(&address) || temporary.contains(&address);
        self.guarded_traps.retain(|trap| is_needed(trap + INSTRUCTION_SIZE));
        let is_spare =
            |address: &u64| !is_needed(*address) && !self.guarded_traps.contains(address);
        let spare: BTreeMap<_, _> =
            self.inserted.extract_if(|address, _| is_spare(address)).collect();
        spare
            .into_iter()
            .try_for_each(|(address, device)| api.set_breakpoint(device, address, false))?;
        temporary.iter().try_for_each(|address| self.insert_breakpoint(api, *address))
    }

    /// The trap at this address, if it ends the kernel with an error. `__brkpt()` is the same
    /// instruction as `__trap()`, and can be told from it only where it has not been inlined.
    pub fn fatal_trap(&mut self, address: u64) -> Option<Trap> {
        let (start, section) = self.section(address).filter(|(_, section)| !section.is_brkpt)?;
        let (sm, (image, offset)) = (section.sm, &section.file);
        let at = |address: u64| {
            let offset = offset.checked_add(address.checked_sub(start)?)?;
            image.get(offset as usize..)?.first_chunk().copied()
        };
        let instruction = at(address).filter(|it| control(sm, address, it) == Control::Trap)?;
        let bypass =
            at(address.wrapping_sub(INSTRUCTION_SIZE)).filter(|branch| skips_next(sm, branch));
        Some(Trap { instruction, bypass })
    }

    /// The barrier that a warp which is shown here may be waiting at. Such a warp goes on past the
    /// barrier, up to the first instruction that does more than compute.
    pub fn barrier_before(&mut self, api: &mut Api, mut address: u64) -> Result<Option<u64>> {
        loop {
            address = address.wrapping_sub(INSTRUCTION_SIZE);
            match self.control(api, address)? {
                Control::Next => {}
                control => return Ok((control == Control::Barrier).then_some(address)),
            }
        }
    }

    /// Where an instruction leads. Outside the program's modules nothing is known.
    pub fn control(&mut self, api: &mut Api, address: u64) -> Result<Control> {
        let Some((start, section)) = self.section(address) else { return Ok(Control::Unknown) };
        if section.controls.is_none() {
            let bytes = api.read_code(section.device, start, (section.end - start) as usize)?;
            let instructions =
                bytes.as_chunks().0.iter().zip((start..).step_by(INSTRUCTION_SIZE as usize));
            section.controls = Some(
                instructions.map(|(bytes, address)| control(section.sm, address, bytes)).collect(),
            );
        }
        let index = ((address - start) / INSTRUCTION_SIZE) as usize;
        Ok(section
            .controls
            .as_ref()
            .and_then(|all| all.get(index).copied())
            .unwrap_or(Control::Unknown))
    }
}
