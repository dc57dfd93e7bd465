//! AMD's GCN and CDNA GPUs.

mod arithmetic;
pub mod bundle;
mod call;
mod cfi;
mod code;
mod convention;
mod dataflow;
pub mod decode;
mod dialect;
pub mod exec;
mod filling;
mod heterogeneous;
mod lds;
mod listing;
mod masks;
pub mod metadata;
mod numbering;
mod prologue_locations;
mod result;
pub mod target;
mod unfinished;
mod unwind;
mod validate_locations;
mod waiting;

use std::sync::Arc;

use super::{Apertures, Bundles, Code, Detail, Embedding, Isa, Result};
pub use numbering::register as dwarf_register;

pub const APERTURE_SIZE: u64 = 1 << 32;
/// Where Linux's driver puts them on every GPU from gfx900 on.
pub const APERTURES: Apertures = Apertures {
    shared: 1 << 48..(1 << 48) + APERTURE_SIZE,
    private: 2 << 48..(2 << 48) + APERTURE_SIZE,
};

/// The AMD GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amdgpu;

impl Isa for Amdgpu {
    fn name(&self) -> &'static str {
        "amdgpu"
    }

    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/amdgpu.xml")
    }

    fn bundles<'a>(&self, host_elf: &'a [u8]) -> Bundles<'a> {
        bundle::embedded(host_elf)
    }

    fn embedding(&self) -> Option<&'static Embedding> {
        Some(&bundle::EMBEDDING)
    }

    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>> {
        Ok(Box::new(code::CodeObject::new(image)?))
    }

    /// A generic target, such as `gfx10-3-generic`, covers the GPUs whose names begin like it.
    fn runs_on(&self, code: &str, gpu: &str) -> bool {
        match code.strip_suffix("-generic") {
            Some("gfx9") => gpu.starts_with("gfx90") && !["gfx908", "gfx90a"].contains(&gpu),
            Some("gfx9-4") => ["gfx942", "gfx950"].contains(&gpu),
            Some(family) => gpu.starts_with(&family.replace('-', "")),
            None => code == gpu,
        }
    }

    fn target_option(&self, gpu: &str) -> String {
        format!("--offload-arch={gpu}")
    }

    fn advice(&self, detail: Detail) -> Option<&'static str> {
        match detail {
            Detail::None => Some("compile with -g for lines and variables"),
            Detail::Lines => Some("compile with -g for variables"),
            Detail::Optimized => Some("compile with -O0 -g for all variables"),
            Detail::Full => None,
        }
    }
}
