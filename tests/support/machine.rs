//! A made-up `/sys`, `/dev` and `/proc`, for the server's checks to examine.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::toolchain::processor;

pub const NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";
/// Traps, firmware that can debug, and four watchpoints.
pub const CAPABLE: u64 = 0x2000_8280;

pub struct Machine(TempDir);

impl Machine {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A processor and one GPU, with a driver that can debug it.
    pub fn with_amd(arch: &str) -> Self {
        let machine = Self::empty().with("dev/kfd", "1.17");
        let machine =
            machine.with(&format!("{NODES}/0/properties"), "cpu_cores_count 8\nsimd_count 0");
        machine.with_amd_gpu(1, arch, CAPABLE)
    }

    pub fn with_amd_gpu(self, node: u32, arch: &str, capability: u64) -> Self {
        let digits = &processor(arch)[3..];
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = u32::from_str_radix(rest, 16).unwrap();
        let (version, minor) = (format!("{major}{:02}{:02}", rest >> 4, rest & 15), 127 + node);
        let properties = format!(
            "simd_count 416\ngfx_target_version {version}\ndrm_render_minor {minor}\n\
             fw_version 45\ncapability {capability}\n"
        );
        self.with(&format!("{NODES}/{node}/properties"), &properties)
            .with(&format!("dev/dri/renderD{minor}"), "")
    }

    /// One GPU, whose driver has EU debugging switched on or off.
    pub fn with_intel(is_on: bool) -> Self {
        let device = "sys/class/drm/card0/device";
        Self::empty()
            .with(&format!("{device}/vendor"), "0x8086\n")
            .with(&format!("{device}/enable_eudebug"), if is_on { "1\n" } else { "0\n" })
            .with(&format!("{device}/drm/renderD128"), "")
            .with("dev/dri/renderD128", "")
    }

    pub fn with_gpu_on_bus(self, vendor: &str) -> Self {
        let device = "sys/bus/pci/devices/0000:03:00.0";
        self.with(&format!("{device}/vendor"), vendor)
            .with(&format!("{device}/class"), "0x038000\n")
    }

    pub fn with(self, file: &str, text: &str) -> Self {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn without(self, file: &str) -> Self {
        fs::remove_file(self.path().join(file)).unwrap();
        self
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// What makes the server look here.
    pub fn variable(&self) -> String {
        format!("WAVESTUB_MACHINE={}", self.path().display())
    }
}
