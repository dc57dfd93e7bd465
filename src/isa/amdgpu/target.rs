//! The GPUs whose machine code we can decode.

use std::fmt;

use crate::isa::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Gfx906,
    Gfx90a,
}

/// The machine numbers in the low byte of a code object's `e_flags`.
#[rustfmt::skip]
const MACHINES: &[(u8, &str)] = &[
    (0x20, "gfx600"), (0x21, "gfx601"), (0x22, "gfx700"), (0x23, "gfx701"), (0x24, "gfx702"),
    (0x25, "gfx703"), (0x26, "gfx704"), (0x28, "gfx801"), (0x29, "gfx802"), (0x2a, "gfx803"),
    (0x2b, "gfx810"), (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"),
    (0x30, "gfx908"), (0x31, "gfx909"), (0x32, "gfx90c"), (0x33, "gfx1010"), (0x34, "gfx1011"),
    (0x35, "gfx1012"), (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"),
    (0x3a, "gfx602"), (0x3b, "gfx705"), (0x3c, "gfx805"), (0x3d, "gfx1035"), (0x3e, "gfx1034"),
    (0x3f, "gfx90a"), (0x40, "gfx940"), (0x41, "gfx1100"), (0x42, "gfx1013"), (0x43, "gfx1150"),
    (0x44, "gfx1103"), (0x45, "gfx1036"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x48, "gfx1200"),
    (0x4a, "gfx1151"), (0x4b, "gfx941"), (0x4c, "gfx942"), (0x4e, "gfx1201"), (0x4f, "gfx950"),
    (0x51, "gfx9-generic"), (0x52, "gfx10-1-generic"), (0x53, "gfx10-3-generic"),
    (0x54, "gfx11-generic"), (0x55, "gfx1152"), (0x59, "gfx12-generic"),
];

impl Target {
    pub const ALL: [Self; 2] = [Self::Gfx90a, Self::Gfx906];

    /// Feature flags, as in `gfx90a:xnack+`, are ignored.
    pub fn from_name(name: &str) -> Result<Self> {
        let processor = name.split(':').next().unwrap_or(name);
        Self::ALL.into_iter().find(|target| target.name() == processor).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(" and ");
            Error::Unsupported(format!(
                "code for {processor} is not supported, only for {known}; \
                 rebuild with --offload-arch={}",
                Self::ALL[0]
            ))
        })
    }

    pub fn from_elf_flags(e_flags: u32) -> Result<Self> {
        match MACHINES.iter().find(|(machine, _)| *machine == e_flags as u8) {
            Some((_, name)) => Self::from_name(name),
            None => Self::from_name(&format!("AMD GPU machine {:#x}", e_flags as u8)),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx906 => "gfx906",
            Self::Gfx90a => "gfx90a",
        }
    }

    /// How many lanes a wave has.
    pub fn wave_size(self) -> u8 {
        64
    }

    /// Whether there are accumulator registers, `a0` to `a255`.
    pub fn has_accumulators(self) -> bool {
        self == Self::Gfx90a
    }

    /// Whether a wave starts with all three work-item ids in `v0`, ten bits each.
    pub fn packs_work_item_ids(self) -> bool {
        self == Self::Gfx90a
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_found_by_name_and_by_flags() {
        assert_eq!(Target::from_name("gfx90a:xnack+"), Ok(Target::Gfx90a));
        assert_eq!(Target::from_elf_flags(0x52f), Ok(Target::Gfx906));
    }

    #[test]
    fn another_target_is_named_with_the_remedy() {
        let text = Target::from_elf_flags(0x2a).unwrap_err().to_string();
        assert!(text.contains("gfx803") && text.contains("--offload-arch=gfx90a"), "{text}");
    }
}
