//! Redirects the calls that one loaded file makes to others, by changing its table of addresses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

use crate::arch::{ADDRESS_RELOCATIONS, number, system_call};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_NEEDED: u64 = 1;
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// The size of a symbol, which starts with the offset of its name.
const SYMBOL_SIZE: u64 = 24;
const PAGE: u64 = 4096;
const PROT_READ: u64 = 1;
const PROT_READ_WRITE: u64 = 3;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Info {
    bias: u64,
    path: *const c_char,
    segments: *const Segment,
    count: u16,
    loads: u64,
    unloads: u64,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical: u64,
    file_size: u64,
    size: u64,
    alignment: u64,
}

#[repr(C)]
struct Relocation {
    place: u64,
    kind: u32,
    symbol: u32,
    addend: u64,
}

unsafe extern "C" {
    fn dl_iterate_phdr(
        each: extern "C" fn(&Info, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

/// Whether the file's name in a path begins so.
pub fn is_named(path: &CStr, start: &str) -> bool {
    let name = path.to_bytes().rsplit(|byte| *byte == b'/').next();
    name.is_some_and(|name| name.starts_with(start.as_bytes()))
}

/// A file that the loader has loaded. What it refers to lasts until the file is unloaded.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub bias: u64,
    pub path: &'static CStr,
    /// How many files the process had unloaded when this one was listed.
    pub unloads: u64,
    segments: &'static [Segment],
}

impl Loaded {
    pub fn all() -> Vec<Self> {
        extern "C" fn add(info: &Info, _: usize, all: *mut c_void) -> c_int {
            // SAFETY: the loader describes a file, and passes on the list that it was given.
            unsafe {
                let segments = std::slice::from_raw_parts(info.segments, info.count.into());
                let file = Loaded {
                    bias: info.bias,
                    path: CStr::from_ptr(info.path),
                    unloads: info.unloads,
                    segments,
                };
                (*all.cast::<Vec<Loaded>>()).push(file);
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: the function takes such a list.
        unsafe { dl_iterate_phdr(add, (&raw mut all).cast()) };
        all
    }

    pub fn named(start: &str) -> Option<Self> {
        Self::all().into_iter().find(|file| is_named(file.path, start))
    }

    pub fn holding(address: u64) -> Option<Self> {
        Self::all().into_iter().find(|file| file.holds(address))
    }

    pub fn holds(self, address: u64) -> bool {
        self.ranges(PT_LOAD).any(|range| range.contains(&address))
    }

    fn ranges(self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        let segments = self.segments.iter().filter(move |segment| segment.kind == kind);
        segments.map(move |it| self.bias + it.address..self.bias + it.address + it.size)
    }

    fn values(self, tag: u64) -> impl Iterator<Item = u64> {
        // SAFETY: a dynamic segment is a list of tags and values.
        let entry = |address: u64| unsafe { *(address as *const [u64; 2]) };
        let entries = self.ranges(PT_DYNAMIC).flat_map(|range| range.step_by(16)).map(entry);
        entries.take_while(|entry| entry[0] != 0).filter(move |it| it[0] == tag).map(|it| it[1])
    }

    fn address(self, tag: u64) -> Option<u64> {
        // glibc relocates these entries in place where it can; other loaders do not.
        self.values(tag)
            .next()
            .map(|value| if value < self.bias { value + self.bias } else { value })
    }

    /// # Safety
    /// The file's table of strings must start there, and have a string at the offset.
    unsafe fn string(table: u64, offset: u64) -> &'static CStr {
        // SAFETY: passed on to the caller.
        unsafe { CStr::from_ptr((table + offset) as *const c_char) }
    }

    pub fn needs(self, soname: &CStr) -> bool {
        // SAFETY: the loader has used this very string.
        let is_it = |strings, offset| soname == unsafe { Self::string(strings, offset) };
        self.address(DT_STRTAB).is_some_and(|it| self.values(DT_NEEDED).any(|at| is_it(it, at)))
    }

    fn relocations(self, tags: (u64, u64)) -> &'static [Relocation] {
        let Some((start, size)) = self.address(tags.0).zip(self.values(tags.1).next()) else {
            return &[];
        };
        // SAFETY: the loader has applied these very relocations.
        unsafe {
            std::slice::from_raw_parts(start as *const _, size as usize / size_of::<Relocation>())
        }
    }

    /// Gives each function that the file calls by name another address, if `replacement` has one.
    pub fn redirect(self, replacement: impl Fn(&CStr) -> Option<u64>) {
        let Some((symbols, strings)) = self.address(DT_SYMTAB).zip(self.address(DT_STRTAB)) else {
            return;
        };
        let tables =
            [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].map(|it| self.relocations(it));
        for relocation in tables.into_iter().flatten() {
            if !ADDRESS_RELOCATIONS.contains(&relocation.kind) {
                continue;
            }
            let symbol = symbols + SYMBOL_SIZE * u64::from(relocation.symbol);
            // SAFETY: such a relocation names one of the file's symbols.
            let name = unsafe { Self::string(strings, (*(symbol as *const u32)).into()) };
            if let Some(address) = replacement(name) {
                self.store(self.bias + relocation.place, address);
            }
        }
    }

    fn store(self, place: u64, address: u64) {
        let page = place / PAGE * PAGE;
        // The loader makes only whole pages read-only.
        let is_sealed =
            self.ranges(PT_GNU_RELRO).any(|it| it.contains(&place) && page + PAGE <= it.end);
        // SAFETY: the place is an entry of the file's table of addresses, and is made writable first.
        unsafe {
            let protect =
                |access| system_call(number::MPROTECT, [page, PAGE, access, 0, 0, 0]) == 0;
            if !is_sealed || protect(PROT_READ_WRITE) {
                (place as *mut u64).write_volatile(address);
            }
            if is_sealed {
                protect(PROT_READ);
            }
        }
    }
}
