//! Finds where a process's C library and loader make the system calls that the shim must see.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use crate::host::arch::Site;
use crate::host::elf::Elf;
use crate::host::maps::{self, Mapping};
use crate::host::{Host, Pid, libraries, loader};

/// How the file names of glibc and musl begin. Before glibc 2.34, `libpthread` has its own `sigaction`.
const C_LIBRARIES: [&str; 5] = ["libc.so", "libc-2.", "libpthread", "ld-musl-", "libc.musl-"];
/// Go makes its own system calls, on stacks that have no room for the shim.
const GO_SECTION: &str = ".go.buildinfo";

const ALWAYS_SEEN: [i64; 6] = [
    libc::SYS_sigaltstack,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_prctl,
    libc::SYS_unshare,
    libc::SYS_setns,
];

/// What a site is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The site is the library's `sigaction`.
    Handlers,
    Always,
    Exit,
    Libraries,
    Ioctls,
}

/// A site in a process.
pub struct Placed {
    pub site: Site,
    pub bias: u64,
    pub used_for: Use,
}

#[derive(Default)]
pub struct Found {
    pub sites: Vec<Placed>,
    /// The address of `__cxa_atexit`.
    pub register_at_exit: Option<u64>,
}

pub enum Search {
    Found(Found),
    /// The loader has yet to map the C library.
    TooEarly,
    Unsupported,
}

struct Scanned {
    sites: Vec<(Site, Use)>,
    /// What to add to an offset in the file to get its own address of that code.
    shift: u64,
    register_at_exit: Option<u64>,
}

/// The sites of the files seen so far. A script starts hundreds of programs with one C library.
#[derive(Default)]
pub struct Sites(HashMap<(PathBuf, u64), Rc<Scanned>>);

impl Sites {
    pub fn search(&mut self, host: &dyn Host, pid: Pid) -> Search {
        let program = std::fs::File::open(host.path_to_executable(pid)).ok();
        let Some(program) = program.as_ref().and_then(Elf::map) else { return Search::Unsupported };
        if program.has_section(GO_SECTION) || has_auditor(host, pid) {
            return Search::Unsupported;
        }
        let code = Vec::from_iter(host.mappings(pid).into_iter().filter(|it| it.is_executable));
        let has_library = code.iter().any(|mapping| is_named(mapping, &C_LIBRARIES));
        let has_loader = code.iter().any(|mapping| is_named(mapping, &loader::NAMES));
        if has_loader && !has_library {
            return Search::TooEarly;
        }
        let entry = libraries::entry_point(host, pid).unwrap_or(0);
        let mut found = Found::default();
        for mapping in &code {
            let is_static = !has_library && mapping.range.contains(&entry);
            let is_library = is_static || is_named(mapping, &C_LIBRARIES);
            if !is_library && !is_named(mapping, &loader::NAMES) {
                continue;
            }
            let Some(scanned) = self.scan(host, pid, mapping, is_library) else {
                return Search::Unsupported;
            };
            let bias = mapping.range.start.wrapping_sub(mapping.offset.wrapping_add(scanned.shift));
            let sites = scanned.sites.iter().cloned().map(|(site, used_for)| Placed {
                site,
                bias,
                used_for,
            });
            found.register_at_exit =
                scanned.register_at_exit.map(|it| it.wrapping_add(bias)).or(found.register_at_exit);
            found.sites.extend(
                sites.filter(|it| mapping.range.contains(&it.site.address.wrapping_add(bias))),
            );
        }
        let hides_handlers = found.sites.iter().any(|placed| placed.used_for == Use::Handlers);
        if hides_handlers { Search::Found(found) } else { Search::Unsupported }
    }

    fn scan(
        &mut self,
        host: &dyn Host,
        pid: Pid,
        mapping: &Mapping,
        is_library: bool,
    ) -> Option<Rc<Scanned>> {
        let key = (mapping.name.clone(), mapping.inode);
        if let Some(known) = self.0.get(&key) {
            return Some(Rc::clone(known));
        }
        let file = Elf::map(&maps::open(pid, &host.root(pid), &mapping.name)?)?;
        let (start, offset, code) = file.code()?;
        let calls = |number, used_for| {
            Site::of_call(start, code, number).into_iter().map(move |site| (site, used_for))
        };
        let function = |name| {
            let address = file.symbol(name)?;
            Some((address, code.get(address.checked_sub(start)? as usize..)?))
        };
        let mut sites = Vec::new();
        if is_named(mapping, &loader::NAMES) {
            sites.extend(calls(libc::SYS_mprotect, Use::Libraries));
        }
        if is_library {
            sites.extend(calls(libc::SYS_rt_sigaction, Use::Handlers));
            sites.extend(ALWAYS_SEEN.into_iter().flat_map(|number| calls(number, Use::Always)));
            sites.extend(calls(libc::SYS_ioctl, Use::Ioctls));
            let any = function("syscall").and_then(|(at, code)| Site::of_function(at, code));
            sites.extend(any.map(|site| (site, Use::Always)));
            let exit = function("_exit")
                .and_then(|(at, code)| Site::in_place_of_function(at, code, libc::SYS_exit_group));
            sites.extend(exit.map(|site| (site, Use::Exit)));
        }
        let register_at_exit = file.symbol("__cxa_atexit").filter(|_| is_library);
        let scanned =
            Rc::new(Scanned { sites, shift: start.wrapping_sub(offset), register_at_exit });
        self.0.insert(key, Rc::clone(&scanned));
        Some(scanned)
    }
}

fn is_named(mapping: &Mapping, starts: &[&str]) -> bool {
    let name = mapping.name.file_name().unwrap_or_default().as_encoded_bytes();
    starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Whether an address is in the code of a process's loader.
pub fn is_in_loader(host: &dyn Host, pid: Pid, address: u64) -> bool {
    host.mappings(pid).iter().any(|it| it.range.contains(&address) && is_named(it, &loader::NAMES))
}

/// An auditing library brings a C library of its own, which the loader maps before the program's.
fn has_auditor(host: &dyn Host, pid: Pid) -> bool {
    host.environment(pid).iter().any(|(name, value)| name == "LD_AUDIT" && !value.is_empty())
}
