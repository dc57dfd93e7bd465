//! What the driver says about its GPU, in the files under `/sys`.

use std::path::{Path, PathBuf};

use super::ioctl::record;
use crate::gpu::sim::memory::CAPACITY;
use crate::gpu::sim::scheduler::{MAX_SHARED, PROCESSORS, WAVES_PER_PROCESSOR};
use crate::gpu::sim::wire::CLOCK_KHZ;
use crate::gpu::sim::wire::kfd::NODES;
use crate::isa::amdgpu::APERTURES;
use crate::isa::amdgpu::target::{Generation, Target};

pub const GPU_ID: u32 = 4660;
/// Doorbells that take a packet's index, traps, firmware that can debug and four watchpoints, but no
/// shared virtual memory.
pub const CAPABILITY: u32 = 0x2003_a280;
/// The capability with which the runtime takes code that was built for `sramecc+`.
const CORRECTED_SRAM: u32 = 1 << 26;

/// Kinds of memory: the host's, and a GPU's that the host can or cannot reach.
const SYSTEM_MEMORY: u32 = 0;
pub const PUBLIC_MEMORY: u32 = 1;
const PRIVATE_MEMORY: u32 = 2;

/// Where shared, private and global memory begin and end.
pub fn apertures() -> [u64; 6] {
    let (shared, private) = (APERTURES.shared, APERTURES.private);
    [shared.start, shared.end - 1, private.start, private.end - 1, 1 << 16, (1 << 47) - 1]
}

/// `kfd_process_device_apertures`.
pub fn aperture_record() -> Vec<u32> {
    record(&apertures(), &[GPU_ID, 0])
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub target: Target,
    pub compute_units: u32,
    pub memory_kind: u32,
    pub capability: u32,
    pub debug_properties: u32,
}

impl Gpu {
    pub(super) fn simulated(target: Target) -> Self {
        let is_corrected = target.generation() == Generation::Gfx9;
        Self {
            target,
            compute_units: PROCESSORS as u32,
            memory_kind: PRIVATE_MEMORY,
            capability: CAPABILITY | if is_corrected { CORRECTED_SRAM } else { 0 },
            debug_properties: 0,
        }
    }

    fn simds_per_unit(self) -> u32 {
        u32::from(self.target.wave_size()) / 16
    }

    /// The properties that a debugger's snapshot of the GPU has, in its order.
    pub fn properties(self) -> [(&'static str, u32); 15] {
        let [major, minor, stepping] = self.target.version();
        let device = match self.target.name() {
            "gfx906" => 0x66a1,
            "gfx90a" => 0x740f,
            "gfx942" => 0x74a1,
            "gfx1030" => 0x73bf,
            "gfx1031" => 0x73df,
            _ => 0x744c,
        };
        [
            ("location_id", 256),
            ("vendor_id", 0x1002),
            ("device_id", device),
            ("revision_id", 0),
            ("subsystem_vendor_id", 0),
            ("subsystem_device_id", 0),
            ("fw_version", 90),
            ("gfx_target_version", 10_000 * major + 100 * minor + stepping),
            ("simd_count", self.compute_units * self.simds_per_unit()),
            ("max_waves_per_simd", WAVES_PER_PROCESSOR as u32 / self.simds_per_unit()),
            ("array_count", 1),
            ("simd_arrays_per_engine", 1),
            ("num_xcc", 1),
            ("capability", self.capability),
            ("debug_prop", self.debug_properties),
        ]
    }

    /// Each file's path and text.
    pub fn files(self) -> Vec<(PathBuf, String)> {
        let linked = |links| [("mem_banks_count", 1), ("io_links_count", links)];
        // The runtime takes a link from the CPU to mean that the host can reach the GPU's memory.
        let cpu_links = u32::from(self.memory_kind == PUBLIC_MEMORY);
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let cpu = [("cpu_cores_count", cores), ("simd_count", 0)];
        let gpu = [
            ("simd_per_cu", self.simds_per_unit()),
            ("cu_per_simd_array", self.compute_units),
            ("wave_front_size", self.target.wave_size().into()),
            ("cpu_cores_count", 0),
            ("caches_count", 2),
            ("lds_size_in_kb", MAX_SHARED as u32 >> 10),
            ("num_gws", 64),
            ("max_slots_scratch_cu", WAVES_PER_PROCESSOR as u32),
            ("drm_render_minor", 128),
            ("max_engine_clk_fcompute", CLOCK_KHZ as u32 / 1000),
        ];
        let bank = |kind| {
            format!(
                "heap_type {kind}\nsize_in_bytes {CAPACITY}\nflags 0\nwidth 64\nmem_clk_max 1000\n"
            )
        };
        let link =
            |from, to| format!("type 2\nnode_from {from}\nnode_to {to}\nweight 20\nflags 1\n");
        let cache = |level, size| {
            format!("level {level}\nsize {size}\ncache_line_size 64\ntype 9\nsibling_map 1\n")
        };
        let of_nodes = [
            ("0/gpu_id", "0\n".into()),
            ("0/properties", lines(&[&cpu, &linked(cpu_links)])),
            ("0/mem_banks/0/properties", bank(SYSTEM_MEMORY)),
            ("0/io_links/0/properties", link(0, 1)),
            ("1/gpu_id", format!("{GPU_ID}\n")),
            ("1/properties", lines(&[&self.properties(), &gpu, &linked(1)])),
            ("1/mem_banks/0/properties", bank(self.memory_kind)),
            ("1/io_links/0/properties", link(1, 0)),
            ("1/caches/0/properties", cache(1, 16)),
            ("1/caches/1/properties", cache(2, 1024)),
        ];
        let system = "platform_oem 0\nplatform_id 0\nplatform_rev 0\n";
        let of_all = [("generation_id", "1\n"), ("system_properties", system)];
        let of_all =
            of_all.map(|(name, text)| (Path::new(NODES).with_file_name(name), text.into()));
        let of_nodes = of_nodes.map(|(name, text)| (Path::new(NODES).join(name), text));
        of_all.into_iter().chain(of_nodes).collect()
    }
}

fn lines(lists: &[&[(&str, u32)]]) -> String {
    lists.concat().iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}
