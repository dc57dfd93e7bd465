//! NVIDIA's GPUs, from Volta on.

mod control;
pub mod fatbin;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use object::{Object, ObjectSymbol, SymbolKind};

use super::{Bundle, Code, Detail, Error, Isa, Result, image};
pub use control::{Control, INSTRUCTION_SIZE, control, is_conditional};

/// The NVIDIA GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nvidia;

impl Isa for Nvidia {
    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/nvidia.xml")
    }

    fn bundles<'a>(&self, host_elf: &'a [u8]) -> Result<Vec<Bundle<'a>>> {
        fatbin::embedded(host_elf)
    }

    /// The names of the kernels, or where there are none, of the variables.
    fn identity(&self, image: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        let Ok(file) = image::parse(image) else {
            image.hash(&mut hasher);
            return hasher.finish();
        };
        let kernels = file.symbols().filter(|symbol| symbol.elf_symbol().st_other.0 & 0x10 != 0);
        let mut names: Vec<_> = kernels.filter_map(|symbol| symbol.name().ok()).collect();
        if names.is_empty() {
            names.extend(image::symbols(&file, SymbolKind::Data).map(|(name, ..)| name));
        }
        names.sort_unstable();
        names.hash(&mut hasher);
        hasher.finish()
    }

    fn open(&self, _image: Arc<[u8]>) -> Result<Box<dyn Code>> {
        Err(Error::Unsupported("cubins cannot be read yet".into()))
    }

    fn advice(&self, detail: Detail) -> Option<&'static str> {
        match detail {
            Detail::None => Some("compile with -G for lines and variables, or -lineinfo for lines"),
            Detail::Lines => Some("compile with -G for variables"),
            Detail::Optimized | Detail::Full => None,
        }
    }
}
