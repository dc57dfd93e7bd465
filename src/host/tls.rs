//! Finds a thread's copy of a thread-local variable under glibc, without `libthread_db`.
//!
//! glibc describes its private structures in `_thread_db_*` symbols, each three 32-bit words:
//! a field's size in bits, its count and its offset. Reading those from the library's own file
//! saves asking gdb for symbols, which costs hundreds of round trips at every connection.

use super::elf::Elf;
use super::{Error, Host, Pid, Result, ThreadId, libraries};

/// Where the thread control block points to the table of modules, and the size of an entry.
const DTV_POINTER: u64 = 8;
const DTV_ENTRY: u64 = 16;

/// The address of byte `offset` of a module's block. A `link_map` of zero is a static program.
pub fn address(host: &mut dyn Host, thread: ThreadId, link_map: u64, offset: u64) -> Result<u64> {
    let pointer = host.thread_pointer(thread)?;
    let unallocated =
        || Error::request("the thread has no storage for this module's variables yet");
    if pointer == 0 {
        return Err(unallocated());
    }
    let pid = thread.pid;
    let word = |base: u64, offset: u64| host.read_u64(pid, base.wrapping_add(offset));
    let table = word(pointer, DTV_POINTER)?;
    let mut module = 1;
    if link_map != 0 {
        let glibc = Glibc::find(host, pid)?;
        // A module in static storage lies at a fixed distance below every thread's pointer.
        let distance = word(link_map, glibc.offset("link_map_l_tls_offset")?)?;
        if distance as i64 > 0 {
            return Ok(pointer.wrapping_sub(distance).wrapping_add(offset));
        }
        module = word(link_map, glibc.offset("link_map_l_tls_modid")?)?;
        // A table older than the module may still hold the block of one that was unloaded.
        if module == 0 || word(table, 0)? < glibc.generation(module)? {
            return Err(unallocated());
        }
    }
    match word(table, DTV_ENTRY.wrapping_mul(module))? {
        0 | u64::MAX => Err(unallocated()),
        block => Ok(block.wrapping_add(offset)),
    }
}

struct Glibc<'a> {
    host: &'a dyn Host,
    pid: Pid,
    /// The thread library and the loader, with their biases.
    files: Vec<(Elf, u64)>,
}

impl<'a> Glibc<'a> {
    fn find(host: &'a dyn Host, pid: Pid) -> Result<Self> {
        let maps = libraries::read(host, pid)?;
        let root = host.root(pid);
        let threads = maps.libraries.iter().filter(|library| {
            let name = library.name.file_name().unwrap_or_default().to_string_lossy();
            ["libc.so", "libc-", "libpthread"].iter().any(|prefix| name.starts_with(prefix))
        });
        let open =
            |library: &libraries::Library| Some((Elf::open(&root, &library.name)?, library.bias));
        let mut files: Vec<_> = threads.chain(&maps.loader).filter_map(open).collect();
        files.extend(Elf::open(&root, &host.executable(pid)?).map(|file| (file, maps.bias)));
        Ok(Self { host, pid, files })
    }

    fn symbol(&self, name: &str) -> Result<u64> {
        let mut files = self.files.iter();
        files.find_map(|(file, bias)| Some(file.symbol(name)?.wrapping_add(*bias))).ok_or_else(
            || {
                Error::request(format!(
                    "thread-local storage needs glibc's `{name}`, which this program lacks"
                ))
            },
        )
    }

    fn word(&self, base: u64, offset: u64) -> Result<u64> {
        self.host.read_u64(self.pid, base.wrapping_add(offset))
    }

    fn offset(&self, field: &str) -> Result<u64> {
        Ok(self.word(self.symbol(&format!("_thread_db_{field}"))?, 4)? >> 32)
    }

    /// The loader's generation count at the time that a module was loaded.
    fn generation(&self, mut module: u64) -> Result<u64> {
        const SLOT_SIZE: u64 = 16;
        let first = self.offset("rtld_global__dl_tls_dtv_slotinfo_list")?;
        let mut list = self.word(self.symbol("_rtld_global")?, first)?;
        loop {
            match self.word(list, self.offset("dtv_slotinfo_list_len")?)? {
                0 => {
                    return Err(Error::request(
                        "the loader's list of thread-local modules is damaged",
                    ));
                }
                length if module < length => break,
                length => module -= length,
            }
            list = self.word(list, self.offset("dtv_slotinfo_list_next")?)?;
        }
        let slots = list.wrapping_add(self.offset("dtv_slotinfo_list_slotinfo")?);
        self.word(
            slots.wrapping_add(SLOT_SIZE.wrapping_mul(module)),
            self.offset("dtv_slotinfo_gen")?,
        )
    }
}
