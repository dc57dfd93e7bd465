//! AMD's GCN and CDNA GPUs.

mod arithmetic;
mod audit;
pub mod bundle;
mod cfi;
mod code;
mod convention;
mod dataflow;
pub mod decode;
mod dialect;
mod heterogeneous;
mod lds;
mod listing;
mod masks;
pub mod metadata;
mod numbering;
mod opening;
pub mod target;
mod unwind;

use std::sync::Arc;

use super::{Bundle, Code, Detail, Isa, Result};
pub use numbering::register as dwarf_register;

/// The AMD GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amdgpu;

impl Isa for Amdgpu {
    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/amdgpu.xml")
    }

    fn bundles<'a>(&self, host_elf: &'a [u8]) -> Result<Vec<Bundle<'a>>> {
        bundle::embedded(host_elf)
    }

    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>> {
        Ok(Box::new(code::CodeObject::new(image)?))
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
