//! The GPUs whose code objects we can open, and what sets them apart.

use std::fmt;

use super::metadata::{self, Kernel};
use crate::isa::{Error, Register, Result, image};

/// The special registers, as `xml-targets/gpu/amdgpu.xml` numbers them.
pub mod special {
    use super::Register;

    pub const SCC: Register = Register::Special(0);
    pub const MODE: Register = Register::Special(1);
    pub const FLAT_SCRATCH_LO: Register = Register::Special(2);
    pub const FLAT_SCRATCH_HI: Register = Register::Special(3);
}

/// GPUs of one generation lay out their instructions alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// GPUs of one family have the same registers and nearly the same opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx940,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    Gfx1200,
}

/// What code was built for: a GPU, and a size of wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    machine: u8,
    family: Family,
    wave_size: u8,
}

/// The GPUs' names, by the machine number in the low byte of a code object's `e_flags`.
#[rustfmt::skip]
const MACHINES: &[(Family, &[(u8, &str)])] = &[
    (Family::Gfx900, &[
        (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x31, "gfx909"), (0x32, "gfx90c"),
        (0x51, "gfx9-generic"),
    ]),
    (Family::Gfx906, &[(0x2f, "gfx906")]),
    (Family::Gfx908, &[(0x30, "gfx908")]),
    (Family::Gfx90a, &[(0x3f, "gfx90a")]),
    (Family::Gfx940, &[
        (0x40, "gfx940"), (0x4b, "gfx941"), (0x4c, "gfx942"), (0x4f, "gfx950"),
        (0x5f, "gfx9-4-generic"),
    ]),
    (Family::Gfx1010, &[
        (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"),
        (0x52, "gfx10-1-generic"),
    ]),
    (Family::Gfx1030, &[
        (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"),
        (0x3e, "gfx1034"), (0x3d, "gfx1035"), (0x45, "gfx1036"), (0x53, "gfx10-3-generic"),
    ]),
    (Family::Gfx1100, &[
        (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"),
        (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"),
        (0x54, "gfx11-generic"),
    ]),
    (Family::Gfx1200, &[(0x48, "gfx1200"), (0x4e, "gfx1201"), (0x59, "gfx12-generic")]),
];

/// GPUs too old for any debugger, which are known only so that a refusal can name them.
#[rustfmt::skip]
const OLD_MACHINES: &[(u8, &str)] = &[
    (0x20, "gfx600"), (0x21, "gfx601"), (0x22, "gfx700"), (0x23, "gfx701"), (0x24, "gfx702"),
    (0x25, "gfx703"), (0x26, "gfx704"), (0x28, "gfx801"), (0x29, "gfx802"), (0x2a, "gfx803"),
    (0x2b, "gfx810"), (0x3a, "gfx602"), (0x3b, "gfx705"), (0x3c, "gfx805"),
];

impl Target {
    pub const GFX906: Self = Self::new(0x2f, Family::Gfx906);
    pub const GFX90A: Self = Self::new(0x3f, Family::Gfx90a);
    pub const GFX942: Self = Self::new(0x4c, Family::Gfx940);
    pub const GFX1030: Self = Self::new(0x36, Family::Gfx1030);
    pub const GFX1031: Self = Self::new(0x37, Family::Gfx1030);
    pub const GFX1100: Self = Self::new(0x41, Family::Gfx1100);

    /// The targets that the software GPU runs, in the order in which it picks from a bundle.
    pub const SIMULATED: [Self; 6] =
        [Self::GFX90A, Self::GFX906, Self::GFX942, Self::GFX1030, Self::GFX1031, Self::GFX1100];

    const fn new(machine: u8, family: Family) -> Self {
        let is_rdna =
            matches!(family, Family::Gfx1010 | Family::Gfx1030 | Family::Gfx1100 | Family::Gfx1200);
        Self { machine, family, wave_size: if is_rdna { 32 } else { 64 } }
    }

    /// Every GPU, each with the size of wave that compilers pick for it.
    pub fn all() -> impl Iterator<Item = Self> {
        MACHINES.iter().flat_map(|&(family, members)| {
            members.iter().map(move |&(machine, _)| Self::new(machine, family))
        })
    }

    /// Feature flags, as in `gfx90a:xnack+`, are ignored.
    pub fn from_name(name: &str) -> Result<Self> {
        let processor = name.split(':').next().unwrap_or(name);
        Self::all().find(|target| target.name() == processor).ok_or_else(|| {
            Error::Unsupported(format!(
                "code for {processor} is not supported, only that for gfx900 to gfx1201; \
                 rebuild with your GPU's name, as in --offload-arch={}",
                Self::SIMULATED[0]
            ))
        })
    }

    /// The flags do not tell the size of a wave: see [`Target::of`].
    pub fn from_elf_flags(e_flags: u32) -> Result<Self> {
        let machine = e_flags as u8;
        match name_of(machine) {
            Some(name) => Self::from_name(name),
            None => Self::from_name(&format!("AMD GPU machine {machine:#x}")),
        }
    }

    /// The target of a linked code object, with the wave size of its first kernel. A GPU that is
    /// newer than all known ones is taken to be like the last, whose code is not decoded.
    pub fn of(code_object: &[u8]) -> Result<Self> {
        Self::with_kernels(&image::parse(code_object)?, &metadata::kernels(code_object)?)
    }

    pub(super) fn with_kernels(file: &image::Elf<'_>, kernels: &[Kernel]) -> Result<Self> {
        let e_flags = file.elf_header().e_flags.get(file.endian());
        let target = match e_flags.0 as u8 {
            machine if name_of(machine).is_none() => Self::new(machine, Family::Gfx1200),
            _ => Self::from_elf_flags(e_flags.0)?,
        };
        kernels.first().map_or(Ok(target), |kernel| target.with_wave_size(kernel.wave_width))
    }

    pub fn with_wave_size(self, lanes: u32) -> Result<Self> {
        if lanes != 64 && (lanes != 32 || self.generation() == Generation::Gfx9) {
            return Err(Error::Malformed(format!("{self} has no waves of {lanes} lanes")));
        }
        Ok(Self { wave_size: lanes as u8, ..self })
    }

    pub fn name(self) -> &'static str {
        name_of(self.machine).unwrap_or("an unknown AMD GPU")
    }

    /// The major and minor version and the stepping, which the name spells.
    pub fn version(self) -> [u32; 3] {
        let digits = self.name().trim_start_matches("gfx");
        let (major, rest) = digits.split_at(digits.len().saturating_sub(2));
        let rest = u32::from_str_radix(rest, 16).unwrap_or(0);
        [major.parse().unwrap_or(0), rest >> 4, rest & 15]
    }

    /// The low byte of `e_flags`.
    pub fn machine(self) -> u8 {
        self.machine
    }

    pub fn family(self) -> Family {
        self.family
    }

    pub fn generation(self) -> Generation {
        use Family::*;
        match self.family {
            Gfx900 | Gfx906 | Gfx908 | Gfx90a | Gfx940 => Generation::Gfx9,
            Gfx1010 | Gfx1030 => Generation::Gfx10,
            Gfx1100 => Generation::Gfx11,
            Gfx1200 => Generation::Gfx12,
        }
    }

    /// How many lanes a wave has.
    pub fn wave_size(self) -> u8 {
        self.wave_size
    }

    /// Whether the target's instructions can be decoded, which every analysis of code needs. Where
    /// they cannot, their lengths are still known.
    pub fn can_decode(self) -> bool {
        self.generation() != Generation::Gfx12
    }

    pub fn is_simulated(self) -> bool {
        Self::SIMULATED.iter().any(|target| target.machine == self.machine)
    }

    /// Whether the hardware tells each wave where its scratch memory is. Compilers then reach the
    /// stack with `scratch_*` instructions, and not through a buffer.
    pub fn has_architected_scratch(self) -> bool {
        self.family == Family::Gfx940 || self.generation() >= Generation::Gfx11
    }

    /// The stack and frame pointers are this many times a lane's private address.
    pub fn stack_scale(self) -> u32 {
        if self.has_architected_scratch() { 1 } else { self.wave_size.into() }
    }

    /// How many of `s0` and up there are. On gfx9 the next four operand numbers mean other things.
    pub fn scalar_registers(self) -> u16 {
        if self.generation() == Generation::Gfx9 { 102 } else { 106 }
    }

    /// Whether there are accumulator registers, `a0` to `a255`.
    pub fn has_accumulators(self) -> bool {
        matches!(self.family, Family::Gfx908 | Family::Gfx90a | Family::Gfx940)
    }

    /// Whether memory and matrix instructions can name vector registers and accumulators alike.
    pub fn has_unified_registers(self) -> bool {
        matches!(self.family, Family::Gfx90a | Family::Gfx940)
    }

    /// Whether the scalar unit computes with floats.
    pub fn has_scalar_floats(self) -> bool {
        self.name().starts_with("gfx115") || self.generation() >= Generation::Gfx12
    }

    /// Whether a wave starts with all three work-item ids in `v0`, ten bits each.
    pub fn packs_work_item_ids(self) -> bool {
        self.family == Family::Gfx90a || self.has_architected_scratch()
    }
}

fn name_of(machine: u8) -> Option<&'static str> {
    let mut all = MACHINES.iter().flat_map(|(_, members)| *members).chain(OLD_MACHINES);
    all.find(|(number, _)| *number == machine).map(|(_, name)| *name)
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
        assert_eq!(Target::from_name("gfx90a:xnack+"), Ok(Target::GFX90A));
        assert_eq!(Target::from_elf_flags(0x52f), Ok(Target::GFX906));
        for target in Target::all().chain(Target::SIMULATED) {
            assert_eq!(Target::from_name(target.name()), Ok(target));
        }
    }

    #[test]
    fn only_rdna_has_a_choice_of_wave_size() {
        assert_eq!(Target::GFX1030.stack_scale(), 32);
        assert_eq!(Target::GFX1030.with_wave_size(64).map(Target::stack_scale), Ok(64));
        assert!(Target::GFX942.with_wave_size(32).is_err());
    }

    #[test]
    fn another_target_is_named_with_the_remedy() {
        let text = Target::from_elf_flags(0x2a).unwrap_err().to_string();
        assert!(text.contains("gfx803") && text.contains("--offload-arch=gfx90a"), "{text}");
    }
}
