//! What is known about a GPU's code without running it: containers, decoding, registers, the
//! DWARF dialect and frames. Nothing here touches a live process.

pub mod amdgpu;
mod bundle;
mod cache;
pub mod call;
mod cfi;
mod code;
mod evaluator;
pub mod expression;
pub mod expression_parser;
mod frame;
pub mod image;
pub mod intel;
pub mod lines;
pub mod memory;
pub mod nvidia;
pub mod packing;
mod registers;
pub mod shape;
mod short_names;
pub mod units;
mod wave;
mod work_budget;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub use bundle::{Bundle, Bundles, Embedding, Image};
pub use code::{
    Code, Detail, Flow, LocationValidator, Lowered, Outline, Role, SharedLayout, SharedVariable,
    WaitingPlace, Written,
};
pub use evaluator::Evaluator;
pub use frame::{Frame, Home, Saved, Storage};
pub use image::Function;
pub use registers::Registers;
pub use short_names::shortened;
pub use wave::{
    Apertures, Axes, Cluster, Dim3, Lane, LaneMask, Register, Space, WaveId, WaveInfo, WaveState,
};
pub use work_budget::WorkBudget;

/// Why a question about code or a wave has no answer. The text is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input breaks its own format.
    #[error("{0}")]
    Malformed(String),
    /// The input is sound, but uses something that we do not know.
    #[error("{0}")]
    Unsupported(String),
    /// The value cannot be known for certain, or the place cannot be reached.
    #[error("{0}")]
    Refused(String),
    /// The wave's device cannot be debugged any more.
    #[error("{0}")]
    Lost(String),
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::Malformed(format!("bad DWARF ({error})"))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A map for keys that are looked up for every instruction, or every entry of the DWARF.
pub type FastMap<K, V> = HashMap<K, V, foldhash::fast::RandomState>;
pub type FastSet<K> = HashSet<K, foldhash::fast::RandomState>;

pub(crate) const ALL: &[&dyn Isa] = &[&amdgpu::Amdgpu, &nvidia::Nvidia, &intel::Intel];

pub fn named(name: &str) -> Option<&'static dyn Isa> {
    ALL.iter().copied().find(|isa| isa.name() == name)
}

/// A family of GPUs.
pub trait Isa: Sync {
    /// The family's name. Snapshots have it, so it never changes.
    fn name(&self) -> &'static str;

    /// The target-description feature that names this family's registers, from `xml-targets/gpu`.
    fn description(&self) -> &'static str;

    /// The device code embedded in a host executable or library, in file order.
    fn bundles<'a>(&self, host_elf: &'a [u8]) -> Bundles<'a>;

    /// How host files carry this family's code, if any do.
    fn embedding(&self) -> Option<&'static Embedding> {
        None
    }

    /// A symbol without the prefix by which this family's own compiler keeps it to one file.
    fn without_file_prefix<'a>(&self, symbol: &'a str) -> &'a str {
        symbol
    }

    /// A number that is the same for an image in a bundle and for what a device shows of it once it
    /// is loaded.
    fn identity(&self, image: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        image.hash(&mut hasher);
        hasher.finish()
    }

    /// Reads one code object.
    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>>;

    /// Whether a GPU runs the code that was built for a target.
    fn runs_on(&self, code: &str, gpu: &str) -> bool;

    /// The compiler's option that builds for a GPU.
    fn target_option(&self, gpu: &str) -> String;

    /// How to get more debug information than this, if there is more to be had.
    fn advice(&self, detail: Detail) -> Option<&'static str>;
}
