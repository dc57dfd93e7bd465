//! What the server needs from the files of a program and its libraries.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64, PT_DYNAMIC};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::files::Root;

/// A mapped ELF file. Addresses are the file's own; a question about a damaged file finds nothing.
pub struct Elf(Mmap);

impl AsRef<[u8]> for Elf {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Elf {
    pub fn open(root: &Root, path: &Path) -> Option<Self> {
        Self::map(&root.open_to_read(path).ok()?)
    }

    #[allow(unsafe_code)]
    pub fn map(file: &File) -> Option<Self> {
        // SAFETY: linkers replace a file and do not rewrite it in place; the program has the same
        // file mapped, and depends on that as much as we do.
        let bytes = unsafe { Mmap::map(file) }.ok()?;
        FileHeader64::<LE>::parse(&*bytes).is_ok().then_some(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn parse(&self) -> Option<ElfFile64<'_, LE>> {
        ElfFile64::parse(self.bytes()).ok()
    }

    pub fn symbol(&self, name: &str) -> Option<u64> {
        let file = self.parse()?;
        let mut symbols = file.dynamic_symbols().chain(file.symbols());
        Some(symbols.find(|symbol| !symbol.is_undefined() && symbol.name() == Ok(name))?.address())
    }

    /// The symbols that the file takes from libraries.
    pub fn imports(&self) -> Vec<&str> {
        let Some(file) = self.parse() else { return Vec::new() };
        file.dynamic_symbols()
            .filter(|it| it.is_undefined())
            .filter_map(|it| it.name().ok())
            .collect()
    }

    /// The symbol and the address of each function that the file offers to others.
    pub fn exports(&self) -> Vec<(&str, u64)> {
        self.parse().map(|file| functions_among(file.dynamic_symbols())).unwrap_or_default()
    }

    /// The symbol and the address of each function.
    pub fn functions(&self) -> Vec<(&str, u64)> {
        self.parse().map(|file| functions_among(file.symbols())).unwrap_or_default()
    }

    /// The file's addresses, from the first address that is loaded to the last.
    pub fn extent(&self) -> Range<u64> {
        let Some(file) = self.parse() else { return 0..0 };
        let parts = file.segments().map(|it| it.address()..it.address().saturating_add(it.size()));
        parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// The address, the offset in the file and the bytes of the segment that has the code.
    pub fn code(&self) -> Option<(u64, u64, &[u8])> {
        let file = self.parse()?;
        let segment = file.segments().find(|segment| segment.permissions().executable())?;
        Some((segment.address(), segment.file_range().0, segment.data().ok()?))
    }

    /// The bytes of a section from an address on.
    pub fn section_from(&self, name: &str, address: u64) -> Option<&[u8]> {
        let file = self.parse()?;
        let section = file.section_by_name(name)?;
        section.data().ok()?.get(address.checked_sub(section.address())? as usize..)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.parse().is_some_and(|file| file.section_by_name(name).is_some())
    }

    pub fn has_debug_information(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }

    /// Where gdb looks for the debug information that was split off from this file, at `path`.
    pub fn debug_files(&self, path: &Path) -> Vec<PathBuf> {
        const GLOBAL: &str = "/usr/lib/debug";
        let Some(file) = self.parse() else { return Vec::new() };
        let by_id = file.build_id().ok().flatten().and_then(|id| {
            let (first, rest) = id.split_first()?;
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            Some(format!("{GLOBAL}/.build-id/{first:02x}/{rest}.debug").into())
        });
        let directory = path.parent().unwrap_or(path);
        let global = Path::new(GLOBAL).join(directory.strip_prefix("/").unwrap_or(directory));
        let link = file.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name));
        let places = [directory.into(), directory.join(".debug"), global];
        let by_name = places.into_iter().filter_map(|place| Some(place.join(link?)));
        by_id.into_iter().chain(by_name.filter(|other| other != path)).collect()
    }

    pub fn dynamic_address(&self) -> Option<u64> {
        let file = self.parse()?;
        let mut segments = file.elf_program_headers().iter();
        Some(segments.find(|segment| segment.p_type(LE) == PT_DYNAMIC)?.p_vaddr(LE))
    }

    pub fn soname(&self) -> Option<&OsStr> {
        self.dynamic_strings(|entry| entry.d_tag(LE) == DT_SONAME)?.pop()
    }

    /// The libraries that the file names.
    pub fn needed(&self) -> Vec<&OsStr> {
        self.dynamic_strings(|entry| entry.d_tag(LE) == DT_NEEDED).unwrap_or_default()
    }

    /// The directories in which the file asks the loader to look, given its own.
    pub fn search_path(&self, origin: &Path) -> Vec<PathBuf> {
        let lists = self.dynamic_strings(|entry| [DT_RPATH, DT_RUNPATH].contains(&entry.d_tag(LE)));
        let expand = |path: PathBuf| {
            let rest = path.strip_prefix("$ORIGIN").or(path.strip_prefix("${ORIGIN}"));
            rest.map_or_else(|_| path.clone(), |rest| origin.join(rest))
        };
        lists.into_iter().flatten().flat_map(std::env::split_paths).map(expand).collect()
    }

    fn dynamic_strings(
        &self,
        wanted: impl Fn(&object::elf::Dyn64<LE>) -> bool,
    ) -> Option<Vec<&OsStr>> {
        let file = self.parse()?;
        let sections = file.elf_section_table();
        let (entries, strings) = sections.dynamic(LE, self.bytes()).ok()??;
        let strings = sections.strings(LE, self.bytes(), strings).ok()?;
        let entries = entries.iter().filter(|entry| wanted(entry));
        Some(entries.filter_map(|e| e.string(LE, strings).ok().map(OsStr::from_bytes)).collect())
    }

    /// The address of a SystemTap probe.
    pub fn probe(&self, provider: &str, name: &str) -> Option<u64> {
        let file = self.parse()?;
        let section = file.section_by_name(".note.stapsdt")?;
        let mut notes = {
            use object::read::elf::SectionHeader;
            section.elf_section_header().notes(LE, self.bytes()).ok()??
        };
        // A note holds three addresses, the probe's first, and then its names.
        let names = format!("{provider}\0{name}\0");
        while let Some(note) = notes.next().ok()? {
            if note.desc().get(24..).is_some_and(|text| text.starts_with(names.as_bytes())) {
                return note.desc().first_chunk().copied().map(u64::from_le_bytes);
            }
        }
        None
    }
}

fn functions_among<'a>(symbols: impl Iterator<Item: ObjectSymbol<'a>>) -> Vec<(&'a str, u64)> {
    let functions = symbols.filter(|s| s.kind() == SymbolKind::Text && s.is_definition());
    functions.filter_map(|s| Some((s.name().ok()?, s.address()))).collect()
}
