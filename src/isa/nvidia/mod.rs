//! NVIDIA's GPUs, from Volta on.

mod assignments;
mod call;
mod cfi;
mod code;
mod control;
mod dialect;
mod disassembly;
pub mod effects;
pub mod fatbin;
mod inlining;
mod lifetimes;
mod link;
mod listing;
mod names;
mod prologue;
mod ptx;
mod register_map;
mod result;
mod shared;
mod stores;
mod unwind;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use object::{Object, ObjectSymbol};

use super::{Bundles, Code, Detail, Embedding, Isa, Result, image};
pub use control::{Control, INSTRUCTION_SIZE, control, is_conditional, is_enabled, skips_next};

/// The NVIDIA GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nvidia;

impl Isa for Nvidia {
    fn name(&self) -> &'static str {
        "nvidia"
    }

    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/nvidia.xml")
    }

    fn bundles<'a>(&self, host_elf: &'a [u8]) -> Bundles<'a> {
        fatbin::embedded(host_elf)
    }

    fn embedding(&self) -> Option<&'static Embedding> {
        Some(&fatbin::EMBEDDING)
    }

    fn without_file_prefix<'a>(&self, symbol: &'a str) -> &'a str {
        names::without_file(symbol).unwrap_or(symbol)
    }

    /// The names of the kernels, or where there are none, of the variables.
    fn identity(&self, image: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        let Ok(file) = image::parse(image) else {
            image.hash(&mut hasher);
            return hasher.finish();
        };
        let kernels = file.symbols().filter(link::is_kernel);
        let mut names: Vec<_> = kernels.filter_map(|symbol| symbol.name().ok()).collect();
        if names.is_empty() {
            names.extend(link::variable_names(&file));
        }
        names.sort_unstable();
        names.hash(&mut hasher);
        hasher.finish()
    }

    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>> {
        Ok(Box::new(code::Cubin::new(image)?))
    }

    fn runs_on(&self, code: &str, gpu: &str) -> bool {
        let level =
            |name: &str| name.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok();
        level(code).zip(level(gpu)).is_some_and(|(needs, has)| match code {
            _ if code.starts_with("compute_") => needs <= has,
            _ if code.ends_with('a') => needs == has,
            _ => needs <= has && needs / 10 == has / 10,
        })
    }

    fn target_option(&self, gpu: &str) -> String {
        format!("-arch={gpu}")
    }

    fn advice(&self, detail: Detail) -> Option<&'static str> {
        match detail {
            Detail::None => Some("compile with -G for lines and variables, or -lineinfo for lines"),
            Detail::Lines => Some("compile with -G for variables"),
            Detail::Optimized | Detail::Full => None,
        }
    }
}
