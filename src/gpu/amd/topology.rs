//! The GPUs that AMD's compute driver knows, as it describes them under `/sys`.

use std::collections::HashMap;

use crate::diagnosis::Machine;

pub const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

const CAN_WATCH: u64 = 0x80;
const CAN_TRAP: u64 = 0x8000;
const FIRMWARE_CAN_DEBUG: u64 = 0x2000_0000;

pub struct Node {
    /// The GPU's name for compilers, as in `gfx90a`.
    pub target: String,
    pub render_node: String,
    pub firmware: u64,
    capability: u64,
}

impl Node {
    pub fn can_trap(&self) -> bool {
        self.capability & CAN_TRAP != 0
    }

    pub fn has_usable_firmware(&self) -> bool {
        self.capability & FIRMWARE_CAN_DEBUG != 0
    }

    pub fn can_watch(&self) -> bool {
        self.capability & CAN_WATCH != 0
    }

    /// The first firmware with which the driver debugs this GPU, where we know it.
    pub fn oldest_firmware(&self) -> Option<u64> {
        let known =
            [("gfx906", 459), ("gfx908", 60), ("gfx90a", 51), ("gfx101", 144), ("gfx103", 89)];
        known.into_iter().find(|(start, _)| self.target.starts_with(start)).map(|(_, least)| least)
    }
}

/// The nodes that are GPUs. Processors are nodes too, and a GPU that a container may not use cannot
/// be read.
pub fn gpus(machine: &Machine) -> Vec<Node> {
    let gpu = |node: String| {
        let text = machine.read(&format!("{node}/properties"))?;
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        let properties: HashMap<_, u64> =
            pairs.filter_map(|(name, value)| Some((name, value.trim().parse().ok()?))).collect();
        let get = |name| properties.get(name).copied().unwrap_or(0);
        let version = get("gfx_target_version");
        (get("simd_count") > 0).then(|| Node {
            target: target_name(version / 10000, version / 100 % 100, version % 100),
            render_node: format!("/dev/dri/renderD{}", get("drm_render_minor")),
            firmware: get("fw_version"),
            capability: get("capability"),
        })
    };
    machine.list(NODES).into_iter().filter_map(gpu).collect()
}

pub fn target_name(major: u64, minor: u64, step: u64) -> String {
    format!("gfx{major}{minor:x}{step:x}")
}
