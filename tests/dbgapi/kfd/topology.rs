//! What the driver says about its GPU, under `/sys` and to a debugger.

use wavestub::isa::amdgpu::APERTURES;

use super::ioctl::record;
use crate::support::machine::{Machine, NODES};

pub const GPU_ID: u32 = 4660;
/// Traps, precise memory, firmware that can debug and four watchpoints, but no shared virtual memory.
const CAPABILITY: u32 = 0x2007_a280;
/// A watchpoint's mask may have bits 6 to 29.
const DEBUG_PROPERTIES: u32 = 6 | 29 << 4;

/// The GPU's properties, in the order of a debugger's snapshot of it.
const GPU: [(&str, u32); 15] = [
    ("location_id", 256),
    ("vendor_id", 0x1002),
    ("device_id", 0x740f),
    ("revision_id", 0),
    ("subsystem_vendor_id", 0),
    ("subsystem_device_id", 0),
    ("fw_version", 90),
    ("gfx_target_version", 90010),
    ("simd_count", 8),
    ("max_waves_per_simd", 8),
    ("array_count", 1),
    ("simd_arrays_per_engine", 1),
    ("num_xcc", 1),
    ("capability", CAPABILITY),
    ("debug_prop", DEBUG_PROPERTIES),
];

/// Where shared, private and global memory begin and end.
pub fn apertures() -> [u64; 6] {
    let (shared, private) = (APERTURES.shared, APERTURES.private);
    [shared.start, shared.end - 1, private.start, private.end - 1, 1 << 16, (1 << 47) - 1]
}

/// `kfd_dbg_device_info_entry`.
pub fn snapshot(exceptions: u64) -> Vec<u32> {
    let long = [&[exceptions][..], &apertures()].concat();
    record(&long, &[&[GPU_ID][..], &GPU.map(|(_, value)| value)].concat())
}

pub fn machine() -> Machine {
    let cores = std::thread::available_parallelism().unwrap();
    let cpu =
        format!("cpu_cores_count {cores}\nsimd_count 0\nmem_banks_count 1\nio_links_count 1\n");
    let gpu = String::from_iter(GPU.map(|(name, value)| format!("{name} {value}\n")))
        + "cpu_cores_count 0\nmem_banks_count 1\ncaches_count 1\nio_links_count 1\nsimd_per_cu 4\n\
           cu_per_simd_array 2\nmax_slots_scratch_cu 32\nlds_size_in_kb 64\nwave_front_size 64\n\
           drm_render_minor 128\nmax_engine_clk_fcompute 1000\nnum_cp_queues 24\n";
    let bank =
        |kind| format!("heap_type {kind}\nsize_in_bytes {}\nflags 0\nwidth 64\n", 8u64 << 30);
    let link = |from, to| format!("type 2\nnode_from {from}\nnode_to {to}\nweight 20\nflags 1\n");
    let cache = "processor_id_low 0\nlevel 1\nsize 16\ncache_line_size 64\ntype 9\nsibling_map 1\n";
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
