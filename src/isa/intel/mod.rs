//! Intel's Xe GPUs. An EU thread is a wave, and its SIMD channels are its lanes.
//!
//! `zebin` and `units` read the container, and `instruction` the little of an instruction that is
//! the same in every generation; the rest comes from Intel's disassembler, through `iga` and
//! `operands`. `dialect` and `fields` say what the compiler's locations mean, and `validate_locations` where
//! they hold.

mod code;
mod dialect;
mod fields;
mod functions;
mod iga;
pub mod instruction;
mod operands;
mod product;
pub mod registers;
mod result;
mod stores;
mod units;
mod unwind;
mod validate_locations;
mod zebin;

use std::sync::Arc;

use super::{Apertures, Bundles, Code, Detail, Isa, Result};
pub use iga::find_disassembler;
pub use zebin::{Kernel, Zebin};

/// The compiler adds this to an offset in shared local memory, so that no such pointer is null.
pub const SHARED_MARK: u64 = 1 << 28;
/// The top three bits of a generic pointer.
const SHARED_TAG: u64 = 2 << 61;
const PRIVATE_TAG: u64 = 1 << 61;
/// Marks an offset in a thread's scratch memory, in the DWARF of older compilers.
const SCRATCH_TAG: u64 = 0x09 << 56;

/// Private variables mostly have global addresses. The private space is the thread's scratch.
pub const APERTURES: Apertures = Apertures {
    shared: SHARED_TAG + SHARED_MARK..SHARED_TAG + 2 * SHARED_MARK,
    private: SCRATCH_TAG..SCRATCH_TAG + (1 << 32),
};

/// The global address in a generic pointer to a private variable, and any other as it is.
pub fn untagged(address: u64) -> u64 {
    if address & 7 << 61 == PRIVATE_TAG { ((address << 3) as i64 >> 3) as u64 } else { address }
}

/// GPUs sign-extend their 48-bit addresses or do not, and take both forms. For an address that no
/// host code can have, this is the form that it is not in.
pub fn other_form(address: u64) -> Option<u64> {
    /// The kernel keeps the last pages for `vsyscall`.
    const HOST_PAGES: u64 = 0xffff_ffff_ff60_0000;
    let is_high = matches!(address >> 47, 1 | 0x1_ffff) && address < HOST_PAGES;
    is_high.then_some(address ^ 0xffff << 48)
}

/// The Intel GPU family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intel;

impl Isa for Intel {
    fn name(&self) -> &'static str {
        "intel"
    }

    fn description(&self) -> &'static str {
        include_str!("../../../xml-targets/gpu/intel.xml")
    }

    /// Programs carry SPIR-V, or modules that only the driver can give addresses.
    fn bundles<'a>(&self, _host_elf: &'a [u8]) -> Bundles<'a> {
        Box::new(std::iter::empty())
    }

    fn open(&self, image: Arc<[u8]>) -> Result<Box<dyn Code>> {
        Ok(Box::new(code::Module::new(image)?))
    }

    fn runs_on(&self, code: &str, gpu: &str) -> bool {
        code == gpu
    }

    fn target_option(&self, gpu: &str) -> String {
        format!("-device {gpu}")
    }

    fn advice(&self, detail: Detail) -> Option<&'static str> {
        match detail {
            Detail::None | Detail::Lines => {
                Some("build the module with -g for lines and variables; with icpx, -g -O0")
            }
            Detail::Optimized => {
                Some("build the module with -cl-opt-disable or -ze-opt-disable for all variables")
            }
            Detail::Full => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_address_leads_to_the_other() {
        assert_eq!(other_form(0xffff_8000_fffe_0100), Some(0x8000_fffe_0100));
        assert_eq!(other_form(0x8000_fffe_0100), Some(0xffff_8000_fffe_0100));
        for host in [0, 0x7fff_ffff_e000, 0xffff_ffff_ff60_0400, APERTURES.shared.start] {
            assert_eq!(other_form(host), None);
        }
    }

    #[test]
    fn a_generic_pointer_to_private_memory_loses_its_tag() {
        assert_eq!(untagged(0x3fff_8001_0000_0040), 0xffff_8001_0000_0040);
        assert_eq!(untagged(0x2000_7f00_0000_0040), 0x7f00_0000_0040);
        assert_eq!(untagged(APERTURES.shared.start), APERTURES.shared.start);
    }
}
