//! What the driver says about its GPU, under `/sys` and to a debugger.

use wavestub::isa::amdgpu::APERTURES;
use wavestub::isa::amdgpu::target::Target;

use super::ioctl::record;
use crate::support::machine::{Machine, NODES};

pub const GPU_ID: u32 = 4660;
/// Traps, firmware that can debug and four watchpoints, but no shared virtual memory.
const CAPABILITY: u32 = 0x2003_a280;
const PRECISE_MEMORY: u32 = 0x4_0000;
/// Waves have their block's place in ttmps, whenever the debugger has come.
const ALWAYS_PLACED: u32 = 0x400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Gfx90a,
    Gfx942,
    Gfx1030,
}

/// Where shared, private and global memory begin and end.
pub fn apertures() -> [u64; 6] {
    let (shared, private) = (APERTURES.shared, APERTURES.private);
    [shared.start, shared.end - 1, private.start, private.end - 1, 1 << 16, (1 << 47) - 1]
}

impl Model {
    pub fn target(self) -> Target {
        [Target::GFX90A, Target::GFX942, Target::GFX1030][self as usize]
    }

    /// The lowest bit of an address that a watchpoint compares.
    pub fn watch_shift(self) -> u32 {
        if self == Self::Gfx90a { 6 } else { 7 }
    }

    /// The GPU's properties, in the order of a debugger's snapshot of it.
    fn properties(self) -> [(&'static str, u32); 15] {
        let (device, version, waves, precision, placement) = match self {
            Self::Gfx90a => (0x740f, 90010, 8, PRECISE_MEMORY, 0),
            Self::Gfx942 => (0x74a1, 90402, 8, PRECISE_MEMORY, ALWAYS_PLACED),
            Self::Gfx1030 => (0x73bf, 100300, 16, 0, 0),
        };
        [
            ("location_id", 256),
            ("vendor_id", 0x1002),
            ("device_id", device),
            ("revision_id", 0),
            ("subsystem_vendor_id", 0),
            ("subsystem_device_id", 0),
            ("fw_version", 90),
            ("gfx_target_version", version),
            ("simd_count", 8),
            ("max_waves_per_simd", waves),
            ("array_count", 1),
            ("simd_arrays_per_engine", 1),
            ("num_xcc", 1),
            ("capability", CAPABILITY | precision),
            ("debug_prop", self.watch_shift() | 29 << 4 | placement),
        ]
    }

    /// `kfd_dbg_device_info_entry`.
    pub fn snapshot(self, exceptions: u64) -> Vec<u32> {
        let long = [&[exceptions][..], &apertures()].concat();
        record(&long, &[&[GPU_ID][..], &self.properties().map(|(_, value)| value)].concat())
    }

    pub fn machine(self) -> Machine {
        let cores = std::thread::available_parallelism().unwrap();
        let cpu =
            format!("cpu_cores_count {cores}\nsimd_count 0\nmem_banks_count 1\nio_links_count 1\n");
        let lanes = self.target().wave_size();
        let gpu = String::from_iter(
            self.properties().map(|(name, value)| format!("{name} {value}\n")),
        ) + &format!(
            "simd_per_cu {}\ncu_per_simd_array {}\nwave_front_size {lanes}\n",
            lanes / 16,
            128 / lanes
        ) + "cpu_cores_count 0\nmem_banks_count 1\ncaches_count 1\nio_links_count 1\nlds_size_in_kb 64\n\
           max_slots_scratch_cu 32\ndrm_render_minor 128\nmax_engine_clk_fcompute 1000\n";
        let bank =
            |kind| format!("heap_type {kind}\nsize_in_bytes {}\nflags 0\nwidth 64\n", 8u64 << 30);
        let link =
            |from, to| format!("type 2\nnode_from {from}\nnode_to {to}\nweight 20\nflags 1\n");
        let cache =
            "processor_id_low 0\nlevel 1\nsize 16\ncache_line_size 64\ntype 9\nsibling_map 1\n";
        let files = [
            ("../generation_id", "1\n".into()),
            ("../system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n".into()),
            ("0/gpu_id", "0\n".into()),
            ("0/properties", cpu),
            ("0/mem_banks/0/properties", bank(0)),
            ("0/io_links/0/properties", link(0, 1)),
            ("1/gpu_id", format!("{GPU_ID}\n")),
            ("1/properties", gpu),
            ("1/mem_banks/0/properties", bank(1)),
            ("1/io_links/0/properties", link(1, 0)),
            ("1/caches/0/properties", cache.into()),
        ];
        let machine = Machine::empty().with("dev/kfd", "1.13").with("dev/dri/renderD128", "");
        files
            .iter()
            .fold(machine, |machine, (file, text)| machine.with(&format!("{NODES}/{file}"), text))
    }
}
