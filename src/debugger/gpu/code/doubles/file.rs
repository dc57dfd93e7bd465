//! A program or library that has GPU code in it.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::registrations::{Double, Registrations};
use super::{retyping, shared};
use crate::debugger::gpu::code::likeness::{Likeness, Signature};
use crate::debugger::gpu::code::object::{CodeObject, Source};
use crate::host::arch;
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::image::Image;
use crate::isa::{self, Embedding, Isa};

/// clang's stubs have this in their names, and so cannot be taken for their kernels.
const OWN_NAME: &str = "__device_stub__";

/// The file is read only when something is asked about its addresses.
pub struct HostFile {
    pub source: Source,
    file: Elf,
    isa: &'static dyn Isa,
    embedding: &'static Embedding,
    /// The file's own addresses.
    extent: Range<u64>,
    registrations: OnceCell<Registrations>,
    /// The code of each stub, with its index among the registered kernels. In order.
    stubs: OnceCell<Vec<(Range<u64>, usize)>>,
    /// The signatures of the images in each bundle.
    signatures: RefCell<HashMap<u64, Vec<Signature>>>,
    /// The file with the symbols that were stripped from the file.
    debug_file: Option<Elf>,
    zeroed: OnceCell<Vec<shared::Candidate>>,
    /// The zeroed bytes that the file refers to, in order.
    referenced: OnceCell<Vec<u64>>,
    /// The names of the shared variables in each bundle, if it has kept them.
    shared: RefCell<HashMap<u64, Option<HashSet<String>>>>,
}

impl HostFile {
    /// `None` if the file has no code for this family of GPUs.
    pub fn new(root: &Root, source: Source, file: Elf, isa: &'static dyn Isa) -> Option<Self> {
        let embedding = isa.embedding().filter(|it| file.has_section(it.section))?;
        let (registrations, stubs, signatures, zeroed, referenced, shared) = Default::default();
        let debug_file = file.debug_files(&source.0).iter().find_map(|path| Elf::open(root, path));
        let extent = file.extent();
        Some(Self {
            source,
            file,
            isa,
            embedding,
            extent,
            registrations,
            stubs,
            signatures,
            debug_file,
            zeroed,
            referenced,
            shared,
        })
    }

    /// Turns an address of the file's own into the process's.
    pub fn loaded(&self, address: u64) -> u64 {
        address.wrapping_add(self.source.1)
    }

    /// Turns an address of the process's into the file's own, if the file has it.
    pub fn own(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_sub(self.source.1)).filter(|own| self.extent.contains(own))
    }

    fn registrations(&self) -> &Registrations {
        self.registrations.get_or_init(|| {
            let image = Image::new(&self.file);
            let found =
                image.map(|it| Registrations::find(&it, self.embedding)).unwrap_or_default();
            let (path, variables, kernels) = (&self.source.0, &found.variables, &found.kernels);
            log::debug!(
                "{path:?} registers {} variables, {} kernels",
                variables.len(),
                kernels.len()
            );
            found
        })
    }

    /// The file's doubles, in the order of their copies.
    pub fn doubles(&self) -> &[Double] {
        &self.registrations().variables
    }

    /// The pointers that have the names of managed variables in the file's debug information.
    pub fn bare_pointers(&self) -> impl Iterator<Item = u64> {
        self.doubles().iter().filter(|it| it.copy.is_empty()).filter_map(|it| it.pointer)
    }

    /// A copy of the file in which those names are the variables' own, if it has any.
    pub fn retyped(&self) -> Option<Vec<u8>> {
        let pointers = self.bare_pointers().map(|own| (own, self.loaded(own))).collect();
        retyping::retyped(self.file.bytes(), &pointers)
    }

    /// The first double whose copy ends after this address of the file's own.
    pub fn double_from(&self, address: u64) -> Option<&Double> {
        self.doubles().get(self.doubles().partition_point(|double| double.copy.end <= address))
    }

    /// The symbol of the kernel that the code at this address of the file's own launches, if that
    /// code has the kernel's name.
    pub fn kernel_of_stub(&self, address: u64) -> Option<&str> {
        let stubs = self.stubs.get_or_init(|| self.find_stubs().unwrap_or_default());
        let (code, index) = stubs.get(stubs.partition_point(|(code, _)| code.end <= address))?;
        code.contains(&address).then(|| &*self.registrations().kernels[*index].symbol)
    }

    fn find_stubs(&self) -> Option<Vec<(Range<u64>, usize)>> {
        let image = Image::new(&self.file)?;
        let function_at = image.function_finder();
        let named = self.file.functions().into_iter().filter(|(name, _)| name.contains(OWN_NAME));
        let named: HashSet<_> = named.map(|(_, start)| start).collect();
        let kernels = self.registrations().kernels.iter().enumerate();
        let kernels = kernels.filter(|(_, kernel)| !named.contains(&kernel.address));
        let mut stubs = Vec::from_iter(
            kernels.filter_map(|(index, it)| Some((function_at(it.address)?, index))),
        );
        stubs.sort_by_key(|(code, _)| code.end);
        Some(stubs)
    }

    /// How sure it is that a code object is from the bundle at this address; `None` if it is not.
    pub fn likeness(&self, bundle: u64, object: &CodeObject) -> Option<Likeness> {
        if let Some(origin) = object.origin {
            return (origin == self.loaded(bundle)).then_some(Likeness::Origin);
        }
        let mut signatures = self.signatures.borrow_mut();
        let images = signatures.entry(bundle).or_insert_with(|| self.sign(bundle));
        let best = images.iter().filter_map(|image| image.likeness(&object.signature)).max();
        best.or_else(|| {
            let registered = self.registrations().kernels.iter().filter(|it| it.bundle == bundle);
            let registered: HashSet<_> = registered.map(|it| &it.symbol).collect();
            let kernels = object.placed.shadow.kernels();
            let is_possible = object.source.is_none()
                && (images.is_empty() || !kernels.is_empty())
                && kernels.iter().all(|kernel| registered.contains(&kernel.symbol));
            is_possible.then_some(Likeness::Kernels)
        })
    }

    fn sign(&self, bundle: u64) -> Vec<Signature> {
        let images = self.images(bundle).into_iter().filter_map(|image| image.bytes().ok());
        images.map(|image| Signature::of(self.isa, &image)).collect()
    }

    fn images(&self, bundle: u64) -> Vec<isa::Image<'_>> {
        let bytes = self.file.section_from(self.embedding.section, bundle).unwrap_or_default();
        (self.embedding.parse)(bytes).map(|(bundle, _)| bundle.images).unwrap_or_default()
    }

    /// Whether this address of the file's own is in its copy of a `__shared__` variable.
    pub fn is_copy_of_shared(&self, address: u64) -> bool {
        let all = self.zeroed.get_or_init(|| {
            let symbols = self.debug_file.as_ref().unwrap_or(&self.file);
            let find = |image| shared::candidates(symbols.bytes(), &image, self.embedding);
            Image::new(&self.file).map(find).unwrap_or_default()
        });
        let next = all.get(all.partition_point(|candidate| candidate.range.end <= address));
        let Some(candidate) = next.filter(|it| it.range.contains(&address)) else { return false };
        let names = || {
            let image = self.images(candidate.bundle).last().and_then(|image| image.bytes().ok());
            shared::names(&image?)
        };
        match self.shared.borrow_mut().entry(candidate.bundle).or_insert_with(names) {
            Some(names) => names.contains(&candidate.name),
            None => !self.refers_to(&candidate.range),
        }
    }

    fn refers_to(&self, variable: &Range<u64>) -> bool {
        let all = self.referenced.get_or_init(|| {
            let find = |image: Image<'_>| arch::references_into(&image, image.section(".bss"));
            Image::new(&self.file).map(find).unwrap_or_default()
        });
        let next = all.get(all.partition_point(|address| *address < variable.start));
        next.is_some_and(|address| variable.contains(address))
    }
}
