//! Reads the dynamic loader's list of what a process has loaded.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::elf::Elf;
use super::{Host, Pid, Result};
use super::{loader, relative};

/// Byte offsets in the loader's `struct r_debug` and `struct link_map`, which the ABI fixes.
pub mod layout {
    pub const R_MAP: u64 = 8;
    pub const R_NEXT: u64 = 40;
    pub const L_ADDR: u64 = 0;
    pub const L_NAME: u64 = 8;
    pub const L_LD: u64 = 16;
    pub const L_NEXT: u64 = 24;
    pub const L_PREV: u64 = 32;
    /// The size of the public part.
    pub const LINK_MAP_SIZE: usize = 40;
}
use layout::*;

/// More namespaces than glibc can have, and more entries than any sound dynamic section.
const MAX_NAMESPACES: usize = 64;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// The loader's name for it, unless that is a relative one which would lead elsewhere.
    pub name: PathBuf,
    /// The address of the library's `link_map`; zero before the loader has made one.
    pub link_map: u64,
    pub bias: u64,
    /// The address of the library's dynamic section.
    pub dynamic: u64,
    /// The address of the library's namespace's `r_debug`.
    pub namespace: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LinkMaps {
    /// The program's own load bias.
    pub bias: u64,
    /// The program's own `link_map`; `None` until the loader has run.
    pub main: Option<u64>,
    pub libraries: Vec<Library>,
    /// The loader, which is in memory from the start; `None` in a static program.
    pub loader: Option<Library>,
    /// Where the program's dynamic section points to the first `r_debug`.
    pub debug_pointer: Option<u64>,
    /// The first namespace's `r_debug`, and its last `link_map`.
    pub namespace: u64,
    pub last: Option<u64>,
}

pub fn read(host: &dyn Host, pid: Pid) -> Result<LinkMaps> {
    let vector = host.auxiliary_vector(pid)?;
    let auxiliary = |key| auxiliary(&vector, key);
    let mut headers =
        vec![0; size_of::<libc::Elf64_Phdr>() * usize::from(auxiliary(libc::AT_PHNUM) as u16)];
    host.read_exact(pid, auxiliary(libc::AT_PHDR), &mut headers)?;
    let segment = |kind: u32| {
        let mut headers = headers.chunks_exact(size_of::<libc::Elf64_Phdr>());
        let header = headers.find(|header| word(header, 0) as u32 == kind)?;
        Some(word(header, std::mem::offset_of!(libc::Elf64_Phdr, p_vaddr)))
    };
    let bias = segment(libc::PT_PHDR).map_or(0, |at| auxiliary(libc::AT_PHDR).wrapping_sub(at));
    let loaded = |kind| segment(kind).map(|address| address.wrapping_add(bias));

    let mut maps = LinkMaps { bias, ..LinkMaps::default() };
    maps.debug_pointer = loaded(libc::PT_DYNAMIC).and_then(|at| find_debug_pointer(host, pid, at));
    maps.namespace = maps.debug_pointer.and_then(|at| host.read_u64(pid, at).ok()).unwrap_or(0);
    let mut namespace = maps.namespace;
    let is_loader_itself = maps.debug_pointer.is_none()
        && loaded(libc::PT_INTERP).is_none()
        && auxiliary(libc::AT_BASE) == 0;
    let own = is_loader_itself.then(|| loader_run_by_name(host, pid)).flatten();
    if let Some(loader) = &own {
        (maps.bias, maps.namespace, namespace) = (loader.bias, loader.namespace, loader.namespace);
    }
    for _ in 0..MAX_NAMESPACES {
        if namespace == 0 {
            break;
        }
        read_namespace(host, pid, namespace, &mut maps);
        let version = host.read_u64(pid, namespace).unwrap_or(0) as u32;
        namespace = if version < 2 {
            0
        } else {
            host.read_u64(pid, namespace.wrapping_add(R_NEXT)).unwrap_or(0)
        };
    }

    resolve_relative_names(host, pid, auxiliary(libc::AT_SYSINFO_EHDR), &mut maps.libraries);

    if let Some(loader) = own {
        maps.libraries.retain(|library| library.bias != loader.bias);
        maps.libraries.splice(..0, program_as_library(host, pid, &maps));
        maps.loader = Some(loader);
        return Ok(maps);
    }
    let base = auxiliary(libc::AT_BASE);
    maps.loader = maps.libraries.iter().find(|library| library.bias == base).cloned();
    if let (None, Some(name)) = (&maps.loader, loaded(libc::PT_INTERP)) {
        let name = read_path(host, pid, name);
        let file = Elf::open(&host.root(pid), &name);
        let loaded = |address: Option<u64>| address.map_or(0, |at| at.wrapping_add(base));
        if maps.namespace == 0 {
            maps.namespace = loaded(file.as_ref().and_then(|file| file.symbol("_r_debug")));
        }
        let dynamic = loaded(file.and_then(|file| file.dynamic_address()));
        maps.loader =
            Some(Library { name, link_map: 0, bias: base, dynamic, namespace: maps.namespace });
    }
    Ok(maps)
}

/// The loader, if it is the file that the process has executed.
fn loader_run_by_name(host: &dyn Host, pid: Pid) -> Option<Library> {
    let name = host.executable(pid).ok().filter(|name| loader::is_loader(name))?;
    let file = Elf::open(&host.root(pid), &name)?;
    let bias = host.mappings(pid).iter().find(|mapping| mapping.name == name)?.range.start;
    let [dynamic, namespace] =
        [file.dynamic_address()?, file.symbol("_r_debug")?].map(|it| it.wrapping_add(bias));
    Some(Library { name, link_map: 0, bias, dynamic, namespace })
}

/// The program that such a loader has loaded. A client takes the loader for the program, and so must
/// hear of this as a library.
fn program_as_library(host: &dyn Host, pid: Pid, maps: &LinkMaps) -> Option<Library> {
    let link_map = maps.main?;
    let [bias, dynamic] =
        [L_ADDR, L_LD].map(|field| host.read_u64(pid, link_map + field).unwrap_or(0));
    let name =
        host.mappings(pid).into_iter().find(|mapping| mapping.range.contains(&dynamic))?.name;
    Some(Library { name, link_map, bias, dynamic, namespace: maps.namespace })
}

fn auxiliary(vector: &[u8], key: u64) -> u64 {
    let entry = vector.chunks_exact(16).find(|entry| word(entry, 0) == key);
    entry.map_or(0, |entry| word(entry, 8))
}

/// The symbol of the function that starts at an address of a process.
pub fn function_at(host: &dyn Host, pid: Pid, address: u64) -> Option<String> {
    let (maps, root) = (read(host, pid).ok()?, host.root(pid));
    let libraries = maps.libraries.into_iter().map(|library| (library.name, library.bias));
    let files = libraries.chain([(host.executable(pid).ok()?, maps.bias)]);
    let (path, bias) = files.filter(|(_, bias)| *bias <= address).max_by_key(|(_, bias)| *bias)?;
    let file = Elf::open(&root, &path)?;
    file.functions().into_iter().find(|(_, at)| *at == address - bias).map(|(name, _)| name.into())
}

/// The program's own first instruction.
pub fn entry_point(host: &dyn Host, pid: Pid) -> Result<u64> {
    Ok(auxiliary(&host.auxiliary_vector(pid)?, libc::AT_ENTRY))
}

pub fn program_headers(host: &dyn Host, pid: Pid) -> Result<u64> {
    Ok(auxiliary(&host.auxiliary_vector(pid)?, libc::AT_PHDR))
}

/// The file name that was passed to `execve`.
pub fn name_at_exec(host: &dyn Host, pid: Pid) -> Result<PathBuf> {
    Ok(read_path(host, pid, auxiliary(&host.auxiliary_vector(pid)?, libc::AT_EXECFN)))
}

/// The function that the loader calls before and after each change of its list.
pub fn notification_address(host: &dyn Host, pid: Pid) -> Option<u64> {
    let loader = read(host, pid).ok()?.loader?;
    let address = Elf::open(&host.root(pid), &loader.name)?.symbol("_dl_debug_state")?;
    Some(address.wrapping_add(loader.bias))
}

fn find_debug_pointer(host: &dyn Host, pid: Pid, dynamic: u64) -> Option<u64> {
    const DT_DEBUG: u64 = 21;
    for entry in (0..MAX_DYNAMIC_ENTRIES).map(|index| dynamic.wrapping_add(16 * index)) {
        match host.read_u64(pid, entry).ok()? {
            0 => break,
            DT_DEBUG => return Some(entry + 8),
            _ => {}
        }
    }
    None
}

/// Stops at the first entry that does not point back, which also ends any cycle.
fn read_namespace(host: &dyn Host, pid: Pid, namespace: u64, maps: &mut LinkMaps) {
    let mut previous = 0;
    let mut link_map = host.read_u64(pid, namespace.wrapping_add(R_MAP)).unwrap_or(0);
    let mut entry = [0; LINK_MAP_SIZE];
    while link_map != 0 && host.read_exact(pid, link_map, &mut entry).is_ok() {
        let field = |offset: u64| word(&entry, offset as usize);
        if field(L_PREV) != previous {
            break;
        }
        let name = read_path(host, pid, field(L_NAME));
        if maps.main.is_none() {
            maps.main = Some(link_map);
        } else if !name.as_os_str().is_empty() {
            let (bias, dynamic) = (field(L_ADDR), field(L_LD));
            maps.libraries.push(Library { name, link_map, bias, dynamic, namespace });
        }
        if namespace == maps.namespace {
            maps.last = Some(link_map);
        }
        previous = link_map;
        link_map = field(L_NEXT);
    }
}

/// Whether the loader's own list has another name for a library.
pub fn is_renamed(host: &dyn Host, pid: Pid, library: &Library) -> bool {
    let (name, mut first) = (host.read_u64(pid, library.link_map.wrapping_add(L_NAME)), [0]);
    let is_read = name.and_then(|name| host.read_exact(pid, name, &mut first)).is_ok();
    is_read && library.name.is_absolute() && first != *b"/"
}

fn read_path(host: &dyn Host, pid: Pid, address: u64) -> PathBuf {
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    let count = host.read(pid, address, &mut bytes).unwrap_or(0);
    bytes.truncate(bytes[..count].iter().position(|byte| *byte == 0).unwrap_or(count));
    OsString::from_vec(bytes).into()
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| bytes[offset + i]))
}

/// Gives an absolute name to each library whose own would lead to another file, or to none.
/// `vdso` is the address of the one library that has no file.
fn resolve_relative_names(host: &dyn Host, pid: Pid, vdso: u64, libraries: &mut [Library]) {
    let is_relative = |library: &Library| library.name.is_relative() && library.bias != vdso;
    if !libraries.iter().any(is_relative) {
        return;
    }
    let (mappings, root) = (host.mappings(pid), host.root(pid));
    for library in libraries.iter_mut().filter(|library| is_relative(library)) {
        let mapping = mappings.iter().find(|mapping| mapping.range.contains(&library.dynamic));
        if let Some(mapping) = mapping.filter(|mapping| mapping.name.is_absolute()) {
            library.name = relative::true_name(&root, &library.name, &mapping.name);
        }
    }
}
