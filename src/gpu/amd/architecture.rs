//! What the library says about one kind of GPU.

use super::abi::{self, AddressSpaceId, ArchitectureId, RegisterId};
use super::library::Library;
use crate::gpu::{Error, Result};
use crate::isa::amdgpu::target::{Generation, Target};

/// The unit that instructions are made of. The breakpoint instruction is one word.
pub type Word = [u8; 4];

#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    pub id: ArchitectureId,
    pub target: Target,
    pub trap: Word,
    /// How far past a breakpoint instruction a wave stops.
    pub pc_adjust: u64,
    pub max_instruction_size: usize,
    pub pc: RegisterId,
    pub generic: AddressSpaceId,
    pub shared: AddressSpaceId,
    pub private: AddressSpaceId,
}

impl Architecture {
    /// `None` for a GPU that wavestub does not know.
    pub fn new(library: &Library, id: ArchitectureId) -> Result<Option<Self>> {
        let machine = library.info(id, abi::ARCHITECTURE_INFO_ELF_AMDGPU_MACHINE)?;
        let Ok(target) = Target::from_elf_flags(machine) else { return Ok(None) };
        let odd = |_| Error::Request(format!("the breakpoint of {target} is not one word long"));
        Ok(Some(Self {
            id,
            target,
            trap: library.breakpoint_instruction(id)?.try_into().map_err(odd)?,
            pc_adjust: library.info(id, abi::ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_PC_ADJUST)?,
            max_instruction_size: library
                .info(id, abi::ARCHITECTURE_INFO_LARGEST_INSTRUCTION_SIZE)?
                as usize,
            pc: library.info(id, abi::ARCHITECTURE_INFO_PC_REGISTER)?,
            // By their DWARF numbers.
            generic: library.address_space(id, 1)?,
            shared: library.address_space(id, 3)?,
            private: library.address_space(id, 5)?,
        }))
    }

    /// Whether a word is the instruction at which a wave waits for its block.
    pub fn is_barrier(&self, word: &[u8]) -> bool {
        matches!(
            (self.target.generation(), word),
            (Generation::Gfx9 | Generation::Gfx10, [0, 0, 0x8a, 0xbf])
                | (Generation::Gfx11, [0, 0, 0xbd, 0xbf])
                | (Generation::Gfx12, [_, _, 0x94, 0xbf])
        )
    }
}
