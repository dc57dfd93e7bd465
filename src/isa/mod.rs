//! What is known about a GPU's code without running it: containers, decoding, registers, the
//! DWARF dialect and frames. Nothing here touches a live process.

pub mod amdgpu;
mod code;
pub mod expression;
mod frame;
pub mod image;
mod wave;

use std::sync::Arc;

pub use code::{Code, Detail, Flow, Function, Outline, Role, Shape, SharedLayout, SharedVariable};
pub use frame::{Frame, Home, Saved, Storage};
pub use wave::{Apertures, Dim3, Lane, LaneMask, Register, Space, WaveId, WaveInfo, WaveState};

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
}

pub type Result<T> = std::result::Result<T, Error>;

/// One code object, as a compiler made it for one GPU.
#[derive(Clone, Debug)]
pub struct Image {
    /// The GPU that it was built for, without feature flags: `gfx90a`.
    pub target: String,
    /// The ELF file.
    pub bytes: Arc<[u8]>,
}

/// The same code built for several GPUs, of which a device loads one.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub images: Vec<Image>,
}

/// A family of GPUs.
pub trait Isa: Sync {
    /// The target-description feature that names this family's registers, from `xml-targets/gpu`.
    fn description(&self) -> &'static str;

    /// The device code embedded in a host executable or library, in file order.
    fn bundles(&self, host_elf: &[u8]) -> Result<Vec<Bundle>>;

    /// Reads one code object.
    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>>;

    /// How to get more debug information than this, if there is more to be had.
    fn advice(&self, detail: Detail) -> Option<&'static str>;
}
