//! The program's modules, the breakpoints in them, and where a warp can go from here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use object::{Object, ObjectSection, SectionKind};

use super::api::{Api, Image};
use crate::gpu::{CodeId, Error, LoadedCode, Result};
use crate::isa::nvidia::{Control, INSTRUCTION_SIZE, control};

#[derive(Debug)]
struct Section {
    end: u64,
    device: u32,
    module: CodeId,
    /// 90 for `sm_90`.
    sm: u32,
    /// Read when a warp is first stepped here.
    controls: Option<Vec<Control>>,
}

#[derive(Debug, Default)]
pub struct Code {
    modules: BTreeMap<CodeId, Image>,
    last_id: u64,
    /// The driver's own code is in none of these.
    sections: BTreeMap<u64, Section>,
    /// The debugger's breakpoints.
    pub wanted: BTreeSet<u64>,
    /// Those that the driver has, ours for stepping included, and the device of each.
    planted: HashMap<u64, u32>,
    /// A warp may have trapped at one of these just before it went.
    pub ever_planted: HashSet<u64>,
}

/// Where a warp that is let go must be caught.
#[derive(Clone, Debug, Default)]
pub struct Bounds<'a> {
    /// Anywhere outside this.
    pub range: Option<&'a Range<u64>>,
    pub at: Option<u64>,
    /// Wherever it might stay for long: in a loop with no breakpoint, and at a barrier.
    pub is_brief: bool,
}

/// Whether only a single step can tell where this instruction leads.
pub fn needs_step(control: Control) -> bool {
    !matches!(
        control,
        Control::Next
            | Control::Branch { .. }
            | Control::Call { target: Some(_) }
            | Control::Barrier
    )
}

impl Code {
    /// Takes in a module, or the functions that have been added to one.
    pub fn load(&mut self, api: &mut Api, image: Image) -> Result<LoadedCode> {
        let id = self.find(image.context, image.module).map(|(id, _)| id).unwrap_or_else(|| {
            self.last_id += 1;
            CodeId(self.last_id)
        });
        let bytes = api.relocated_image(image)?;
        self.modules.insert(id, image);
        let file = object::File::parse(&*bytes).map_err(|error| {
            Error::Request(format!("the driver gave a module that is no ELF file: {error}"))
        })?;
        let kind = api.sm_type(image.device)?;
        let sm = kind.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
        for section in file.sections().filter(|s| s.kind() == SectionKind::Text && s.address() != 0)
        {
            let end = section.address().saturating_add(section.size());
            self.sections.insert(
                section.address(),
                Section { end, device: image.device, module: id, sm, controls: None },
            );
        }
        Ok(LoadedCode { id, image: bytes.into(), bias: 0 })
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
            for (address, device) in self.planted.extract_if(|address, _| is_here(address)) {
                // The driver may have dropped it with the code.
                let _ = api.set_breakpoint(device, address, false);
            }
        }
    }

    fn section(&mut self, address: u64) -> Option<(u64, &mut Section)> {
        let (start, section) = self.sections.range_mut(..=address).next_back()?;
        (address < section.end).then_some((*start, section))
    }

    pub fn is_programs(&mut self, address: u64) -> bool {
        self.section(address).is_some()
    }

    pub fn is_planted(&self, address: u64) -> bool {
        self.planted.contains_key(&address)
    }

    /// The last instruction of a function's section, which no warp reaches.
    pub fn padding_after(&mut self, address: u64) -> Option<u64> {
        self.section(address).map(|(_, section)| section.end - INSTRUCTION_SIZE)
    }

    pub fn plant(&mut self, api: &mut Api, address: u64) -> Result<()> {
        let section = self.section(address).filter(|_| address.is_multiple_of(INSTRUCTION_SIZE));
        let device = section
            .map(|(_, section)| section.device)
            .ok_or_else(|| Error::Request(format!("no GPU instruction starts at {address:#x}")))?;
        if !self.is_planted(address) {
            api.set_breakpoint(device, address, true)?;
            self.planted.insert(address, device);
            self.ever_planted.insert(address);
        }
        Ok(())
    }

    /// Leaves the driver with the debugger's breakpoints, and these besides.
    pub fn sync(&mut self, api: &mut Api, temporary: &BTreeSet<u64>) -> Result<()> {
        let is_spare =
            |address: &u64| !self.wanted.contains(address) && !temporary.contains(address);
        let spare: BTreeMap<_, _> =
            self.planted.extract_if(|address, _| is_spare(address)).collect();
        spare
            .into_iter()
            .try_for_each(|(address, device)| api.set_breakpoint(device, address, false))?;
        temporary.iter().try_for_each(|address| self.plant(api, *address))
    }

    /// Outside the program's modules nothing is known.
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

    /// Addresses of which a warp at `pc` is sure to meet one before it oversteps its bounds.
    /// `others` are the places of its lanes that sit out.
    pub fn frontier(
        &mut self,
        api: &mut Api,
        pc: u64,
        others: &[u64],
        bounds: &Bounds<'_>,
    ) -> Result<BTreeSet<u64>> {
        let (mut frontier, mut seen) = (BTreeSet::new(), HashSet::new());
        // The search goes depth first within each function, so every loop leads back into `path`.
        let mut roots: Vec<_> = others.iter().map(|address| (*address, false)).collect();
        let first = successors(self.control(api, pc)?, (pc, false), &mut roots);
        let (mut path, mut on_path) = (vec![((pc, false), first)], HashSet::from([(pc, false)]));
        loop {
            let next = match path.last_mut() {
                Some((_, ahead)) => ahead.pop(),
                None if roots.is_empty() => break,
                None => roots.pop(),
            };
            let Some(place @ (address, is_called)) = next else {
                path.pop().inspect(|(place, _)| _ = on_path.remove(place));
                continue;
            };
            if bounds.is_brief && on_path.contains(&place) {
                frontier.insert(address);
            }
            if !seen.insert(place) || !self.is_programs(address) {
                continue;
            }
            let control = self.control(api, address)?;
            let is_end = match control {
                _ if bounds.range.is_some_and(|range| !range.contains(&address)) => true,
                _ if bounds.at == Some(address) => true,
                _ if bounds.is_brief && self.wanted.contains(&address) => true,
                // The call that it returns to has been followed past.
                Control::Return => !is_called,
                Control::Barrier => bounds.is_brief,
                control => needs_step(control),
            };
            if is_end {
                frontier.insert(address);
            } else if on_path.insert(place) {
                path.push((place, successors(control, place, &mut roots)));
            }
        }
        frontier.retain(|address| self.is_programs(*address));
        Ok(frontier)
    }
}

/// An address, and whether it is in a function that has been called on the way.
type Place = (u64, bool);

/// Where a lane may be next in the same function. One that it calls is added to `callees`.
fn successors(
    control: Control,
    (address, is_called): Place,
    callees: &mut Vec<Place>,
) -> Vec<Place> {
    let next = (address + INSTRUCTION_SIZE, is_called);
    match control {
        Control::Branch { target, is_conditional: true } => vec![(target, is_called), next],
        Control::Branch { target, .. } => vec![(target, is_called)],
        Control::Call { target: Some(target) } => {
            callees.push((target, true));
            vec![next]
        }
        // It may have a predicate. If not, what follows it is padding or is reached anyway.
        _ => vec![next],
    }
}

#[cfg(test)]
mod tests {
    use super::super::request::{Answer, Driver, Request};
    use super::*;

    struct Absent;

    impl Driver for Absent {
        fn call(&mut self, request: Request) -> Result<Answer> {
            panic!("the driver was asked {request:?}")
        }

        fn doorbell(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
            None
        }

        fn has_rung(&mut self) -> bool {
            false
        }
    }

    /// Instructions are counted from zero: 1 to 5 are a loop, in which 3 may be skipped.
    fn stops(pc: u64, breakpoint: u64) -> Vec<u64> {
        let at = |index| index * INSTRUCTION_SIZE;
        let branch = |to| Control::Branch { target: at(to), is_conditional: true };
        let (next, exit) = (Control::Next, Control::Exit { is_conditional: false });
        let controls = Some(vec![next, next, branch(4), next, next, branch(1), exit]);
        let section = Section { end: at(7), device: 0, module: CodeId(1), sm: 90, controls };
        let (sections, wanted) = ([(0, section)].into(), [at(breakpoint)].into());
        let mut code = Code { sections, wanted, ..Code::default() };
        let bounds = Bounds { is_brief: true, ..Bounds::default() };
        let frontier = code.frontier(&mut Api::new(Box::new(Absent)), at(pc), &[], &bounds);
        frontier.unwrap().into_iter().map(|address| address / INSTRUCTION_SIZE).collect()
    }

    #[test]
    fn a_loop_is_cut_unless_every_turn_meets_a_breakpoint() {
        assert_eq!(stops(4, 4), [4, 6]);
        assert_eq!(stops(0, 4), [4]);
        assert_eq!(stops(0, 3), [1, 3, 6]);
        assert_eq!(stops(3, 3), [3, 4, 6]);
        assert_eq!(stops(2, 0), [2, 6]);
    }
}
