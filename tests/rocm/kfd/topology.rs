//! What the driver says about its GPU, under `/sys` and to a debugger.

pub use wavestub::gpu::sim::kfd::topology::GPU_ID;
use wavestub::gpu::sim::kfd::topology::{CAPABILITY, Gpu, PUBLIC_MEMORY, apertures};
use wavestub::isa::amdgpu::target::Target;

use super::ioctl::record;
use crate::support::machine::Machine;

const PRECISE_MEMORY: u32 = 0x4_0000;
/// Waves have their block's place in ttmps, whenever the debugger has come.
const ALWAYS_PLACED: u32 = 0x400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Gfx90a,
    Gfx942,
    Gfx1030,
}

impl Model {
    pub fn target(self) -> Target {
        [Target::GFX90A, Target::GFX942, Target::GFX1030][self as usize]
    }

    /// The lowest bit of an address that a watchpoint compares.
    pub fn watch_shift(self) -> u32 {
        if self == Self::Gfx90a { 6 } else { 7 }
    }

    fn gpu(self) -> Gpu {
        let (compute_units, precision, placement) = match self {
            Self::Gfx90a => (2, PRECISE_MEMORY, 0),
            Self::Gfx942 => (2, PRECISE_MEMORY, ALWAYS_PLACED),
            Self::Gfx1030 => (4, 0, 0),
        };
        Gpu {
            target: self.target(),
            compute_units,
            memory_kind: PUBLIC_MEMORY,
            capability: CAPABILITY | precision,
            debug_properties: self.watch_shift() | 29 << 4 | placement,
        }
    }

    /// `kfd_dbg_device_info_entry`.
    pub fn snapshot(self, exceptions: u64) -> Vec<u32> {
        let long = [&[exceptions][..], &apertures()].concat();
        record(&long, &[&[GPU_ID][..], &self.gpu().properties().map(|(_, value)| value)].concat())
    }

    pub fn snapshot_of_unknown(self) -> Vec<u32> {
        let (mut entry, id, version) = (self.snapshot(0), 14, 22);
        (entry[id], entry[version]) = (GPU_ID + 1, 990_000);
        entry
    }

    pub fn machine(self) -> Machine {
        let machine = Machine::empty().with("dev/kfd", "1.13").with("dev/dri/renderD128", "");
        self.gpu()
            .files()
            .iter()
            .fold(machine, |machine, (path, text)| machine.with(&path.to_str().unwrap()[1..], text))
    }
}
