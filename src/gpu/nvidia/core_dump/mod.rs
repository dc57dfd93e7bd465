//! The core dumps that the driver writes under `CUDA_ENABLE_COREDUMP_ON_EXCEPTION`.
//!
//! One is an ELF file, whose `sections` hold `tables` of all that was resident. NVIDIA's header
//! `cudacoredump.h` describes them. Its `skip_*` flags leave whole kinds of section out.

mod sections;
mod state;
mod tables;

use std::collections::BTreeSet;
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::code::Code;
use super::faults::{self, EndedWarp};
use super::types::predicate_mask;
use crate::gpu::driver::resume;
use crate::gpu::{
    self, CodeId, CoreDump, CoreFormat, Fault, FaultKind, FileBytes, Launcher, LoadedCode,
    StoredDevice,
};
use crate::isa::nvidia::{INSTRUCTION_SIZE, Nvidia};
use crate::isa::{Isa, WaveId, WaveInfo, WaveState};
use sections::{Kind, Sections};
use state::State;
use tables::{DumpedWarp, Tables};

pub const FORMAT: CoreFormat = CoreFormat { is_one: sections::is_core_dump, read };

struct Dump {
    sections: Sections,
    targets: Vec<String>,
    code: Vec<LoadedCode>,
    /// In the order of their ids, which go on through those that have ended.
    warps: Vec<DumpedWarp>,
    ended: Vec<EndedWarp>,
}

fn read(file: FileBytes) -> Result<CoreDump, String> {
    let sections = Sections::read(file)?;
    let Tables { architectures, modules, mut warps, exceptions } = Tables::read(&sections)?;
    warps.sort_by_key(|warp| resume::rank(&warp.info));
    let (mut code, mut loaded) = (Code::default(), Vec::new());
    let mut places = BTreeSet::from_iter(exceptions.iter().filter_map(|(_, pc)| *pc));
    places.extend(warps.iter().flat_map(|it| [it.info.entry, it.warp.pc()]));
    let image = |module| sections.contents(module, Kind::RelocatedImage);
    let used = modules.into_iter().filter(|(module, _)| is_of_use(image(*module), &places));
    for (id, (module, architecture)) in (1..).map(CodeId).zip(used) {
        let image = Arc::from(image(module));

        if code.add_sections(id, &image, 0, architecture).is_ok() {
            loaded.push(LoadedCode { id, image, bias: 0 });
        }
    }
    let mut faults = Vec::new();
    for (id, warp) in (1..).map(WaveId).zip(&mut warps) {
        warp.info.id = id;
        faults.extend(fault_of(&sections, &mut code, warp).map(|fault| (id, fault)));
    }
    let mut ended = Vec::new();
    if faults.is_empty() {
        for (id, (code, pc)) in (warps.len() as u64 + 1..).map(WaveId).zip(exceptions) {
            ended.push(EndedWarp::new(id, pc.unwrap_or(0)));
            faults.push((id, faults::of_ended_warp(code)));
        }
    }
    let left_out = left_out(&sections, &warps);
    let targets = architectures.iter().map(|number| format!("sm_{number}")).collect();
    Ok(CoreDump {
        device: Box::new(Dump { sections, targets, code: loaded, warps, ended }),
        faults,
        left_out,
    })
}

/// Whether a module has one of these addresses, or variables that gdb could print. A framework loads
/// hundreds that have neither.
fn is_of_use(image: &[u8], places: &BTreeSet<u64>) -> bool {
    let is_it = |it: object::Section<'_, '_>| {
        let addresses = it.address()..it.address().saturating_add(it.size());
        it.name() == Ok(".debug_info")
            || (it.address() != 0 && places.range(addresses).next().is_some())
    };
    object::File::parse(image).is_ok_and(|file| file.sections().any(is_it))
}

/// A warp that has executed a trap is put back on that.
fn fault_of(sections: &Sections, code: &mut Code, dumped: &mut DumpedWarp) -> Option<Fault> {
    let DumpedWarp { warp, lanes, .. } = dumped;
    if !warp.is_broken || warp.exception.is_some() {
        return faults::of_warp(warp);
    }
    let Some(trap) = code.fatal_trap(warp.pc().wrapping_sub(INSTRUCTION_SIZE)) else {
        return Some(Fault::new(FaultKind::DebugTrap, warp.active, faults::OWN_BREAKPOINT));
    };
    let predicates = |lane| {
        Ok(lanes
            .get(&lane)
            .map_or(0, |it| predicate_mask(sections.contents(*it, Kind::Predicates))))
    };
    let fault = faults::of_trap_with(warp, trap, predicates).ok()??;
    warp.rewind();
    Some(fault)
}

fn left_out(sections: &Sections, warps: &[DumpedWarp]) -> Vec<&'static str> {
    /// Without global memory a dump may still have its constant banks, which are no larger.
    const MAX_BANK_SIZE: u64 = 1 << 16;
    let has_global =
        sections.memory.iter().any(|it| it.addresses().end - it.address > MAX_BANK_SIZE);
    let kinds = [
        ("the host's threads and memory", false),
        ("global memory", has_global),
        (
            "shared memory",
            sections.has_any(Kind::SharedMemory) || !warps.iter().any(|it| it.has_shared_memory),
        ),
        ("local memory", sections.has_any(Kind::LocalMemory) || warps.is_empty()),
    ];
    kinds.into_iter().filter(|(_, is_there)| !is_there).map(|(name, _)| name).collect()
}

impl StoredDevice for Dump {
    fn isa(&self) -> &'static dyn Isa {
        &Nvidia
    }

    fn name(&self) -> String {
        format!("core dump of NVIDIA GPU ({})", self.targets.join(", "))
    }

    fn targets(&self) -> Vec<String> {
        self.targets.clone()
    }

    fn take_code(&mut self) -> Vec<LoadedCode> {
        std::mem::take(&mut self.code)
    }

    fn waves(&self) -> Vec<WaveInfo> {
        self.warps.iter().map(|it| it.info).chain(self.ended.iter().map(|it| it.info)).collect()
    }

    fn wave(&mut self, id: WaveId) -> Option<Box<dyn WaveState + '_>> {
        let place = (id.0 as usize).checked_sub(1)?;
        Some(match self.warps.get(place) {
            Some(own) => Box::new(State { sections: &self.sections, all: &self.warps, own }),
            None => Box::new(*self.ended.get(place - self.warps.len())?),
        })
    }

    fn launcher(&self, launch: u64) -> Launcher {
        match self
            .warps
            .iter()
            .find(|it| it.info.launch == launch)
            .and_then(|it| it.grid.grid.parent)
        {
            Some(_) => Launcher::Kernel(None),
            None => {
                Launcher::Described("A core dump does not say which call has launched it.\n".into())
            }
        }
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> gpu::Result<usize> {
        Ok(self.sections.read_global(address, buffer))
    }
}
