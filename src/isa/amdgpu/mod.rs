//! AMD's GCN and CDNA GPUs.

pub mod bundle;
pub mod metadata;

use super::{Bundle, Error, Isa, Result};

/// The AMD GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amdgpu;

impl Isa for Amdgpu {
    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/amdgpu.xml")
    }

    fn bundles(&self, _host_elf: &[u8]) -> Result<Vec<Bundle>> {
        Err(Error::Unsupported("offload bundles cannot be read yet".into()))
    }
}
pub mod decode;
pub mod target;
