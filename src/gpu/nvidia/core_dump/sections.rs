//! The sections of a core dump, which form a tree: each names a table, and the entry there that it is of.

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{EM_CUDA, ET_CORE, FileHeader64, SHT_LOUSER};
use object::read::elf::{FileHeader, SectionHeader};

use crate::gpu::FileBytes;
use crate::gpu::nvidia::types::Fields;

/// The kinds of section, as `cudacoredump.h` numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ManagedMemory = 1,
    GlobalMemory = 2,
    LocalMemory = 3,
    SharedMemory = 4,
    Registers = 5,
    RelocatedImage = 7,
    Calls = 8,
    Devices = 9,
    Contexts = 10,
    Sms = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
    Modules = 16,
    Predicates = 17,
    Parameters = 18,
    UniformRegisters = 19,
    UniformPredicates = 20,
    ConstantBanks = 21,
}

/// An entry of a table: the table's section, and the entry's place.
pub type Owner = (u32, u32);
/// What the sections at the top of the tree are of.
pub const ROOT: Owner = (0, 0);

#[derive(Clone, Debug)]
pub struct Section {
    pub number: u32,
    pub address: u64,
    bytes: Range<usize>,
    entry_size: usize,
}

impl Section {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }
}

pub struct Sections {
    file: FileBytes,
    by_owner: HashMap<(Owner, u32), Section>,
    /// Global and managed memory, in address order.
    pub memory: Vec<Section>,
}

pub fn is_core_dump(head: &[u8]) -> bool {
    let mut fields = Fields(head.get(16..).unwrap_or_default());
    head.starts_with(b"\x7fELF")
        && fields.u32() == u32::from(ET_CORE.0) | u32::from(EM_CUDA.0) << 16
}

impl Sections {
    pub fn read(file: FileBytes) -> Result<Self, String> {
        let bytes = (*file).as_ref();
        let headers = FileHeader64::<LE>::parse(bytes).and_then(|it| it.section_headers(LE, bytes));
        let headers = headers.ok().filter(|all| !all.is_empty()).ok_or("its end is missing")?;
        let (mut by_owner, mut memory, mut total) = (HashMap::new(), Vec::new(), 0);
        for (number, header) in (0..).zip(headers) {
            let Some(kind @ 1..) = header.sh_type(LE).0.checked_sub(SHT_LOUSER) else { continue };
            let size = header
                .data(LE, bytes)
                .map_err(|_| format!("section {number} lies beyond its end"))?
                .len();
            let (start, entry_size) =
                (header.sh_offset(LE) as usize, header.sh_entsize(LE) as usize);
            // Sections that shared their bytes could describe any number of warps.
            total += size;
            if total > bytes.len() {
                return Err("its sections overlap".into());
            }
            let start = start.min(bytes.len());
            let section = Section {
                number,
                address: header.sh_addr(LE),
                bytes: start..start + size,
                entry_size,
            };
            if kind == Kind::GlobalMemory as u32 || kind == Kind::ManagedMemory as u32 {
                memory.push(section);
            } else {
                by_owner.insert(((header.sh_link(LE), header.sh_info(LE)), kind), section);
            }
        }
        memory.sort_by_key(|section| (section.address, section.bytes.len()));
        Ok(Self { file, by_owner, memory })
    }

    pub fn get(&self, owner: Owner, kind: Kind) -> Option<&Section> {
        self.by_owner.get(&(owner, kind as u32))
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        self.by_owner.keys().any(|(_, other)| *other == kind as u32)
    }

    pub fn bytes(&self, section: &Section) -> &[u8] {
        &(*self.file).as_ref()[section.bytes.clone()]
    }

    /// The bytes of a section, or none if there is no such.
    pub fn contents(&self, owner: Owner, kind: Kind) -> &[u8] {
        self.get(owner, kind).map_or(&[], |section| self.bytes(section))
    }

    /// The entries of a table. Later drivers add fields, and those that an earlier one lacks read as zero.
    pub fn table(&self, owner: Owner, kind: Kind) -> impl Iterator<Item = (Owner, Fields<'_>)> {
        const MIN_ENTRY_SIZE: usize = 8;
        let table = self.get(owner, kind).filter(|it| it.entry_size >= MIN_ENTRY_SIZE);
        table.into_iter().flat_map(|table| {
            let entries = self.bytes(table).chunks_exact(table.entry_size).map(Fields);
            (0..).map(|place| (table.number, place)).zip(entries)
        })
    }

    /// Returns how many leading bytes of global memory the dump has.
    pub fn read_global(&self, address: u64, buffer: &mut [u8]) -> usize {
        let before = &self.memory[..self.memory.partition_point(|it| it.address <= address)];
        // A constant bank may have a section of its own within a larger one.
        let Some(section) = before.iter().rfind(|it| it.addresses().contains(&address)) else {
            return 0;
        };
        let rest = &self.bytes(section)[(address - section.address) as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    }
}
