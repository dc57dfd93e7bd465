//! The code objects in a GPU's memory.

mod loader;
mod text;

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::memory::Memory;
use crate::gpu::{CodeId, LoadedCode};
use crate::isa::amdgpu::metadata::{self, Kernel};
use crate::isa::amdgpu::target::Target;
use crate::isa::{Bundle, Result};
pub use loader::Managed;
pub use text::{Guess, Text};

/// Which image of a bundle runs. Each wave follows its own code's target, so the answer does not
/// depend on what else the program has loaded.
pub fn choose(bundle: &Bundle) -> Option<usize> {
    let built_for = |name| bundle.images.iter().position(|image| image.target == name);
    Target::SIMULATED.into_iter().find_map(|target| built_for(target.name()))
}

/// Why code that was built for these GPUs cannot run.
pub fn refusal(targets: impl Display) -> String {
    format!(
        "the program's GPU code is for {targets}, but the software GPU runs {}; build with \
         --offload-arch={}",
        Target::SIMULATED.map(Target::name).join(", "),
        Target::SIMULATED[0]
    )
}

pub struct Code {
    pub id: CodeId,
    pub target: Target,
    pub bias: u64,
    pub kernels: HashMap<String, Rc<Kernel>>,
    pub variables: HashMap<String, Range<u64>>,
    /// The addresses that hold nothing but named variables.
    pub named_data: Vec<Range<u64>>,
    /// The memory of each managed variable, by the symbol of the pointer to it.
    pub managed: HashMap<String, Managed>,
    /// Where the program has the bundle that this was loaded from, once it is loaded.
    pub origin: Option<u64>,
    image: Arc<[u8]>,
    text: Text,
    /// False while the code only stands in memory because of a promise to the debugger, and for
    /// instructions with no image.
    pub is_loaded: bool,
}

impl Code {
    /// The kernel whose descriptor has this loaded address.
    pub fn kernel_at(&self, address: u64) -> Option<&Rc<Kernel>> {
        self.kernels.values().find(|it| self.bias.wrapping_add(it.descriptor_address) == address)
    }

    pub fn describe(&self) -> LoadedCode {
        LoadedCode { id: self.id, image: Arc::clone(&self.image), bias: self.bias }
    }
}

#[derive(Default)]
pub struct CodeObjects {
    all: Vec<Code>,
    next_id: u64,
    first_target: Option<Target>,
}

impl CodeObjects {
    /// The GPU that the device says it is: that of the first code it was given.
    pub fn target(&self) -> Option<Target> {
        self.first_target
    }

    /// Puts an image in memory, where a later load of the same bytes will find it.
    pub fn reserve(&mut self, image: &Arc<[u8]>, memory: &mut Memory) -> Result<&Code> {
        let index = self.place(image, memory)?;
        Ok(&self.all[index])
    }

    pub fn load(&mut self, image: &Arc<[u8]>, memory: &mut Memory) -> Result<&Code> {
        let reserved = self.all.iter().position(|code| !code.is_loaded && code.image == *image);
        let index = reserved.map_or_else(|| self.place(image, memory), Ok)?;
        self.all[index].is_loaded = true;
        Ok(&self.all[index])
    }

    fn place(&mut self, image: &Arc<[u8]>, memory: &mut Memory) -> Result<usize> {
        let placed = loader::place(image, memory)?;
        let kernels = metadata::kernels(image).inspect_err(|_| memory.free(placed.bias))?;
        Ok(self.add(image, placed, kernels))
    }

    /// Takes in an image that AMD's runtime has loaded.
    pub fn adopt(&mut self, image: &Arc<[u8]>, bias: u64, memory: &mut Memory) -> Result<&Code> {
        let placed = loader::describe(image, bias, memory)?;
        let index = self.add(image, placed, metadata::kernels(image)?);
        memory.mark_as_code(bias);
        self.all[index].is_loaded = true;
        Ok(&self.all[index])
    }

    /// Lets waves run instructions that come with no image, as those of AMD's runtime for copies.
    pub fn adopt_bare(&mut self, target: Target, text: Range<u64>) {
        self.add(&Arc::default(), loader::Placed::bare(target, text.start, text), Vec::new());
    }

    fn add(&mut self, image: &Arc<[u8]>, placed: loader::Placed, kernels: Vec<Kernel>) -> usize {
        self.first_target.get_or_insert(placed.target);
        self.next_id += 1;
        self.all.push(Code {
            id: CodeId(self.next_id),
            target: placed.target,
            bias: placed.bias,
            kernels: kernels
                .into_iter()
                .map(|kernel| (kernel.name.clone(), kernel.into()))
                .collect(),
            variables: placed.variables,
            named_data: placed.named_data,
            managed: placed.managed,
            origin: None,
            image: Arc::clone(image),
            text: Text::new(placed.target, placed.text),
            is_loaded: false,
        });
        self.all.len() - 1
    }

    /// Forgets a code object, and returns its memory for the caller to free.
    pub fn unload(&mut self, id: CodeId) -> Option<u64> {
        let index = self.all.iter().position(|code| code.id == id)?;
        Some(self.all.remove(index).bias)
    }

    pub fn get(&self, id: CodeId) -> Option<&Code> {
        self.all.iter().find(|code| code.id == id)
    }

    pub fn at(&self, bias: u64) -> Option<&Code> {
        self.all.iter().find(|code| code.bias == bias)
    }

    pub fn set_origin(&mut self, id: CodeId, origin: u64) {
        if let Some(code) = self.all.iter_mut().find(|code| code.id == id) {
            code.origin = Some(origin);
        }
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Code> {
        self.all.iter().filter(|code| code.is_loaded)
    }

    /// The loaded code, as a debugger or a report gets it.
    pub fn describe(&self) -> Vec<LoadedCode> {
        self.loaded().map(Code::describe).collect()
    }

    pub fn texts(&mut self) -> impl Iterator<Item = &mut Text> {
        self.all.iter_mut().map(|code| &mut code.text)
    }

    /// The code in which an instruction can start at this address.
    pub fn text_at(&mut self, address: u64) -> Option<&mut Text> {
        self.texts().find(|text| text.slot(address).is_some())
    }

    /// Returns false if no instruction can start there.
    pub fn set_breakpoint(&mut self, address: u64, is_set: bool) -> bool {
        let found = self.texts().find_map(|text| Some((text.slot(address)?, text)));
        found.map(|(slot, text)| text.set_breakpoint(slot, is_set)).is_some()
    }

    pub fn has_breakpoint(&mut self, address: u64) -> bool {
        self.texts().any(|text| text.slot(address).is_some_and(|slot| text.has_breakpoint(slot)))
    }
}
