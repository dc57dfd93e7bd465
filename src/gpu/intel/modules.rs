//! The modules that a process has loaded, and the breakpoints in them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::abi::Event;
use super::loader::{AttachedGpu, Location};
use crate::gpu::driver::breakpoints;
use crate::gpu::{CodeId, Error, Result};
use crate::isa::intel::instruction::{Instruction, MAX_SIZE};
use crate::isa::intel::{Kernel, Zebin, other_form};

/// No module is nearly so large.
const MAX_MODULE_SIZE: u64 = 4 << 30;

pub struct Module {
    pub id: CodeId,
    pub zebin: Rc<Zebin>,
    /// The module's lowest address, by which events name it.
    load: u64,
    /// The indices of the GPUs that have the module. Tiles, and GPUs of one kind, load the same
    /// file at one address.
    gpus: BTreeSet<usize>,
}

/// What became of a module that a GPU has loaded.
pub enum Loaded<'a> {
    New(&'a Module),
    /// The module is known from another GPU, or it is the driver's own and has no file.
    Nothing,
    /// The module's kernels run undebugged, for this reason.
    Unusable(String),
}

#[derive(Default)]
pub struct Modules {
    all: Vec<Module>,
    count: u64,
    /// The forms of address in which each breakpoint has been asked for, by the module's own form.
    breakpoints: BTreeMap<u64, BTreeSet<u64>>,
}

impl Modules {
    pub fn has_any(&self, gpu: usize) -> bool {
        self.all.iter().any(|module| module.gpus.contains(&gpu))
    }

    /// The module that has code at an address in either form, and the form that it uses.
    pub fn find(&self, address: u64) -> Option<(&Module, u64)> {
        [address].into_iter().chain(other_form(address)).find_map(|form| {
            Some((self.all.iter().find(|module| module.zebin.kernel_at(form).is_some())?, form))
        })
    }

    pub fn kernel_at(&self, gpu: usize, address: u64) -> Option<&Kernel> {
        let (module, own) = self.find(address).filter(|(module, _)| module.gpus.contains(&gpu))?;
        module.zebin.kernel_at(own)
    }

    pub fn load(&mut self, gpus: &[AttachedGpu], gpu: usize, event: &Event) -> Result<Loaded<'_>> {
        let [_, begin, end, load] = event.info;
        let size = end.saturating_sub(begin);
        if size == 0 {
            return Ok(Loaded::Nothing);
        } else if size > MAX_MODULE_SIZE {
            return Ok(Loaded::Unusable(format!("it is said to have {size} bytes")));
        }
        let mut image = vec![0; size as usize];
        let read = gpus[gpu].read(Location::global(begin), &mut image).map_err(|it| it.to_string());
        let zebin = match read.and_then(|()| Zebin::new(image.into()).map_err(|e| e.to_string())) {
            Ok(zebin) => zebin,
            Err(why) => return Ok(Loaded::Unusable(why)),
        };
        let Some(other) = self.all.iter_mut().find(|other| other.zebin.overlaps(&zebin)) else {
            self.count += 1;
            let (id, zebin) = (CodeId(self.count), Rc::new(zebin));
            self.all.push(Module { id, zebin, load, gpus: [gpu].into() });
            return Ok(Loaded::New(&self.all[self.all.len() - 1]));
        };
        if other.zebin.image != zebin.image {
            let why = "another GPU has other code at its address; pick one with ZE_AFFINITY_MASK";
            return Ok(Loaded::Unusable(why.into()));
        }
        other.gpus.insert(gpu);
        for address in self.breakpoints.keys().filter(|at| zebin.kernel_at(**at).is_some()) {
            set_trap(&gpus[gpu], *address, true)?;
        }
        Ok(Loaded::Nothing)
    }

    /// Takes in that a GPU has unloaded a module. Returns the module if no GPU has it any more.
    pub fn unload(&mut self, gpu: usize, event: &Event) -> Option<CodeId> {
        let is_it = |module: &Module| {
            module.gpus.contains(&gpu)
                && [Some(module.load), other_form(module.load)].contains(&Some(event.info[3]))
        };
        let index = self.all.iter().position(is_it)?;
        self.all[index].gpus.remove(&gpu);
        let module = self.all[index].gpus.is_empty().then(|| self.all.remove(index))?;
        self.breakpoints.retain(|address, _| module.zebin.kernel_at(*address).is_none());
        Some(module.id)
    }

    /// The forms in which there is a breakpoint at an address of a module.
    pub fn breakpoint(&self, address: u64) -> Option<&BTreeSet<u64>> {
        self.breakpoints.get(&address)
    }

    pub fn insert_breakpoint(&mut self, gpus: &[AttachedGpu], address: u64) -> Result<()> {
        let refuse = |why: String| Error::Request(why);
        let found =
            self.find(address).ok_or_else(|| refuse(format!("no code is at {address:#x}")))?;
        let (previous, _) = found.0.zebin.find(found.1).map_err(|why| refuse(why.to_string()))?;
        if previous.is_some_and(|previous| previous.is_chained()) {
            return Err(refuse(format!("a thread must not stop at {address:#x}, inside a chain")));
        }
        let own = found.1;
        self.breakpoints.entry(own).or_default().insert(address);
        self.write(gpus, own).inspect_err(|_| drop(self.remove_breakpoint(gpus, address)))
    }

    pub fn remove_breakpoint(&mut self, gpus: &[AttachedGpu], address: u64) -> Result<()> {
        let Some((_, own)) = self.find(address) else { return Ok(()) };
        let Some(forms) = self.breakpoints.get_mut(&own) else { return Ok(()) };
        forms.remove(&address);
        if !forms.is_empty() {
            return Ok(());
        }
        self.breakpoints.remove(&own);
        self.write(gpus, own)
    }

    /// Tries to remove every breakpoint, whatever fails.
    pub fn remove_all_breakpoints(&mut self, gpus: &[AttachedGpu]) -> Result<()> {
        let all = std::mem::take(&mut self.breakpoints).into_keys();
        all.map(|address| self.write(gpus, address)).fold(Ok(()), Result::and)
    }

    /// Makes the instruction trap if there is a breakpoint at it, or else as it was built.
    pub fn write(&self, gpus: &[AttachedGpu], address: u64) -> Result<()> {
        let Some((module, _)) = self.find(address) else { return Ok(()) };
        let traps = self.breakpoints.contains_key(&address) || self.traps_by_itself(address);
        let gpus = module.gpus.iter().map(|gpu| set_trap(&gpus[*gpu], address, traps));
        gpus.fold(Ok(()), Result::and)
    }

    /// The instructions from an address of a module on, as they were built.
    pub fn built(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let module = self.find(address).into_iter();
        module.flat_map(|(module, own)| module.zebin.instructions(own))
    }

    pub fn traps_by_itself(&self, address: u64) -> bool {
        self.built(address).next().is_some_and(|instruction| instruction.has_breakpoint())
    }

    /// Disassembles an instruction as the GPU has it, where the driver may have filled in more than
    /// it shows in the file.
    pub fn disassemble(&self, gpus: &[AttachedGpu], address: u64) -> Option<(usize, String)> {
        let (module, own) = self.find(address)?;
        let built = module.zebin.find(own).ok()?.1;
        let actual = fetch(&gpus[*module.gpus.first()?], own).ok()?;
        let actual = actual.with_breakpoint(built.has_breakpoint());
        module.zebin.disassemble(&actual, address.wrapping_sub(own)).ok()
    }

    /// Takes breakpoints out of bytes that were read.
    pub fn hide(&self, address: u64, bytes: &mut [u8]) {
        let Some((_, own)) = self.find(address) else { return };
        breakpoints::hide(&self.breakpoints, own, bytes, |at, _| {
            let built =
                self.built(at).next().map(|instruction| instruction.bytes()).unwrap_or_default();
            std::array::from_fn(|index| built[index])
        });
    }
}

/// Reads an instruction from a GPU. A read that passes the end of the code fails whole, so a
/// compact instruction is tried first.
pub fn fetch(gpu: &AttachedGpu, address: u64) -> Result<Instruction> {
    let mut bytes = [0; MAX_SIZE];
    for length in [MAX_SIZE / 2, MAX_SIZE] {
        gpu.read(Location::global(address), &mut bytes[..length])?;
        if let Some(instruction) = Instruction::new(address, &bytes[..length]) {
            return Ok(instruction);
        }
    }
    Err(Error::Request(format!("no instruction is at {address:#x}")))
}

pub fn set_trap(gpu: &AttachedGpu, address: u64, traps: bool) -> Result<()> {
    let instruction = fetch(gpu, address)?.with_breakpoint(traps);
    Ok(gpu.write(Location::global(address), &instruction.bytes()[..instruction.length().into()])?)
}
