//! Maps the registers of the target description onto the kernel's register sets.

use std::arch::x86_64::__cpuid_count;

use crate::tdesc::{Feature, RegisterSpec};

/// Byte offsets in `user_regs_struct` of the registers that the server itself uses.
pub mod general {
    use std::mem::offset_of;

    use libc::user_regs_struct as Regs;

    pub const PC: usize = offset_of!(Regs, rip);
    pub const STACK_POINTER: usize = offset_of!(Regs, rsp);
    pub const FLAGS: usize = offset_of!(Regs, eflags);
    /// Among the flags: the next instruction sets off no hardware breakpoint.
    pub const RESUME_FLAG: u64 = 1 << 16;
    /// Among the flags: string instructions go downwards. It is clear at a call.
    pub const DIRECTION_FLAG: u64 = 1 << 10;
    pub const SYSCALL_ARGUMENTS: [usize; 6] = [
        offset_of!(Regs, rdi),
        offset_of!(Regs, rsi),
        offset_of!(Regs, rdx),
        offset_of!(Regs, r10),
        offset_of!(Regs, r8),
        offset_of!(Regs, r9),
    ];
    pub const SYSCALL_NUMBER: usize = offset_of!(Regs, orig_rax);
    /// A call is also asked for by its number here.
    pub const SYSCALL_RESULT: usize = offset_of!(Regs, rax);
    pub const THREAD_POINTER: usize = offset_of!(Regs, fs_base);
    pub const SIZE: usize = size_of::<Regs>();
}

/// The size of the FXSAVE area. XSAVE's header follows, and starts with the components in use.
const LEGACY_AREA: usize = 512;
const X87_STATUS: usize = 2;
const X87_STACK: usize = 32;

/// What `PTRACE_GETREGSET` can fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterSet {
    General,
    Extended,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    set: RegisterSet,
    offset: usize,
    /// How many bytes are stored; the rest of the value is zero.
    length: usize,
    component: u32,
    is_x87_tags: bool,
}

/// The registers that this machine has.
#[derive(Debug)]
pub struct RegisterFile {
    features: Vec<Feature>,
    slots: Vec<Slot>,
    /// The size of the XSAVE area; zero without XSAVE.
    xsave_size: usize,
}

/// Every feature that a machine can have, and whether this one has it.
fn features() -> impl Iterator<Item = (bool, Feature)> {
    macro_rules! xml {
        ($name:literal) => {
            include_str!(concat!("../../../../xml-targets/x86_64/", $name, ".xml"))
        };
    }
    let leaf_7 = __cpuid_count(7, 0);
    let has_protection_keys = is_x86_feature_detected!("avx2") && leaf_7.ecx & 1 << 4 != 0;
    let all = [
        (true, xml!("core")),
        (true, xml!("sse")),
        (true, xml!("linux")),
        (true, xml!("segments")),
        (is_x86_feature_detected!("avx"), xml!("avx")),
        (is_x86_feature_detected!("avx512f"), xml!("avx512")),
        (has_protection_keys, xml!("pkeys")),
    ];
    all.into_iter().map(|(is_present, file)| (is_present, Feature::parse(file)))
}

pub fn all_features() -> Vec<Feature> {
    features().map(|(_, feature)| feature).collect()
}

impl RegisterFile {
    pub fn detect() -> Self {
        let present = features().filter_map(|(is_present, feature)| is_present.then_some(feature));
        let features: Vec<_> = present.collect();
        let slots = features.iter().flat_map(|f| &f.registers).map(Slot::new).collect();
        let has_xsave = is_x86_feature_detected!("xsave");
        let xsave_size = if has_xsave { __cpuid_count(0xd, 0).ecx as usize } else { 0 };
        Self { features, slots, xsave_size }
    }

    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// A set's ELF note type, and the most bytes that it can have.
    pub fn note(&self, set: RegisterSet) -> (i32, usize) {
        const NT_X86_XSTATE: i32 = 0x202;
        match (set, self.xsave_size) {
            (RegisterSet::General, _) => (libc::NT_PRSTATUS, general::SIZE),
            (RegisterSet::Extended, 0) => (libc::NT_PRFPREG, LEGACY_AREA),
            (RegisterSet::Extended, size) => (NT_X86_XSTATE, size),
        }
    }

    pub fn set_of(&self, number: usize) -> Option<RegisterSet> {
        self.slots.get(number).map(|slot| slot.set)
    }

    /// Copies a register out of its set. `None` if the set or `value` is too short.
    pub fn extract(&self, number: usize, set: &[u8], value: &mut [u8]) -> Option<()> {
        let slot = self.slots.get(number)?;
        value.fill(0);
        if slot.is_x87_tags {
            let tags = full_tags(*set.get(slot.offset)?, set.get(..LEGACY_AREA)?);
            value.get_mut(..2)?.copy_from_slice(&tags.to_le_bytes());
        } else {
            let stored = set.get(slot.offset..slot.offset + slot.length)?;
            value.get_mut(..slot.length)?.copy_from_slice(stored);
        }
        Some(())
    }

    /// Copies a register into its set.
    pub fn insert(&self, number: usize, set: &mut [u8], value: &[u8]) -> Option<()> {
        let slot = self.slots.get(number)?;
        if slot.is_x87_tags {
            *set.get_mut(slot.offset)? = short_tags(u16::from_le_bytes(*value.first_chunk()?));
        } else {
            let stored = set.get_mut(slot.offset..slot.offset + slot.length)?;
            stored.copy_from_slice(value.get(..slot.length)?);
        }
        // The kernel resets a component that the header does not mark as in use.
        let in_use = set.get_mut(LEGACY_AREA + slot.component as usize / 8);
        if let (RegisterSet::Extended, Some(in_use)) = (slot.set, in_use) {
            *in_use |= 1 << (slot.component % 8);
        }
        Some(())
    }
}

impl Slot {
    fn new(spec: &RegisterSpec) -> Self {
        let from = spec.text("from").expect("a host register says where it is kept");
        let component = from.strip_prefix("xsave").and_then(|n| n.parse().ok()).unwrap_or(0);
        let start = if component < 2 { 0 } else { __cpuid_count(0xd, component).ebx as usize };
        Self {
            set: if from == "general" { RegisterSet::General } else { RegisterSet::Extended },
            offset: start + spec.number("at").expect("a host register has an offset"),
            length: spec.number("stored").unwrap_or(spec.size),
            component,
            is_x87_tags: from == "x87-tags",
        }
    }
}

const TAG_EMPTY: u16 = 3;

/// FXSAVE keeps one bit for each x87 register, and gdb wants the two bits of FSAVE.
fn full_tags(occupied: u8, area: &[u8]) -> u16 {
    let top = usize::from(area[X87_STATUS + 1] >> 3 & 7);
    (0..8).fold(0, |tags, physical| {
        let value = &area[X87_STACK + 16 * ((physical + 8 - top) % 8)..][..10];
        let exponent = u16::from_le_bytes([value[8], value[9]]) & 0x7fff;
        let tag = match exponent {
            _ if occupied & 1 << physical == 0 => TAG_EMPTY,
            0 if value[..8] == [0; 8] => 1,
            1..0x7fff if value[7] & 0x80 != 0 => 0,
            _ => 2,
        };
        tags | tag << (2 * physical)
    })
}

fn short_tags(tags: u16) -> u8 {
    (0..8).fold(0, |bits, n| bits | u8::from(tags >> (2 * n) & 3 != TAG_EMPTY) << n)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_agrees_with_the_kernels_structure() {
        let file = RegisterFile::detect();
        let offset = |name: &str| {
            let mut specs = file.features.iter().flat_map(|f| &f.registers);
            file.slots[specs.position(|spec| spec.name == name).unwrap()].offset
        };
        assert_eq!(offset("rip"), general::PC);
        assert_eq!(offset("rax"), general::SYSCALL_RESULT);
        assert_eq!(offset("orig_rax"), general::SYSCALL_NUMBER);
        assert_eq!(offset("fs_base"), general::THREAD_POINTER);
        assert_eq!(offset("rsp"), std::mem::offset_of!(libc::user_regs_struct, rsp));
    }

    #[test]
    fn x87_tags_tell_empty_zero_and_valid_apart() {
        let mut area = [0; LEGACY_AREA];
        area[X87_STATUS + 1] = 6 << 3;
        area[X87_STACK + 7..X87_STACK + 10].copy_from_slice(&[0x80, 0xff, 0x3f]); // st0 = 1.0
        let tags = full_tags(0b1100_0000, &area);
        assert_eq!(tags, 0b01_00_11_11_11_11_11_11);
        assert_eq!(short_tags(tags), 0b1100_0000);
    }
}
