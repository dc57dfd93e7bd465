//! The few things that the stand-in needs from the C library and `std` does not offer.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::wire::{ARENA_SIZE, Output};

const PROT_NONE: c_int = 0;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const MAP_PRIVATE: c_int = 2;
const MAP_FIXED: c_int = 0x10;
const MAP_ANONYMOUS: c_int = 0x20;
const MAP_NORESERVE: c_int = 0x4000;
const MADV_DONTDUMP: c_int = 16;
const RTLD_DL_LINKMAP: c_int = 2;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

type Hook = extern "C" fn();

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
    previous: *const LinkMap,
}

unsafe extern "C" {
    static stdout: *mut c_void;
    static stderr: *mut c_void;
    fn fwrite(data: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fflush(file: *mut c_void) -> c_int;
    fn mmap(at: u64, size: u64, access: c_int, flags: c_int, fd: c_int, offset: u64) -> u64;
    fn munmap(at: u64, size: u64) -> c_int;
    pub fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn madvise(at: u64, size: u64, advice: c_int) -> c_int;
    fn dladdr1(
        address: *const c_void,
        info: &mut [usize; 4],
        map: &mut *const LinkMap,
        flags: c_int,
    ) -> c_int;
    safe fn pthread_atfork(before: Hook, parent: Hook, child: Hook) -> c_int;
}

/// Prints through the program's own C streams, so that text keeps its place among the program's.
pub fn print(output: Output, text: &[u8]) {
    // SAFETY: the C library's streams are always valid, and do their own locking.
    unsafe {
        let file = if output == Output::Stdout { stdout } else { stderr };
        fwrite(text.as_ptr(), 1, text.len(), file);
        fflush(file);
    }
}

/// Takes these addresses, which must be free, and leaves them inaccessible.
pub fn reserve(range: Range<u64>) -> io::Result<()> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    match unsafe { mmap(range.start, range.end - range.start, PROT_NONE, flags, -1, 0) } {
        u64::MAX => Err(io::Error::last_os_error()),
        start if start == range.start => {
            keep_out_of_core_files(range);
            Ok(())
        }
        elsewhere => {
            // SAFETY: this mapping has just been made.
            unsafe { munmap(elsewhere, range.end - range.start) };
            Err(io::ErrorKind::AddrInUse.into())
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Open,
    /// Only a debugger can reach the memory.
    Closed,
    /// What the process writes is its own.
    Copy,
}

/// Maps their part of the arena's file over these addresses.
///
/// # Safety
/// They must have come from [`reserve`].
pub unsafe fn map(range: Range<u64>, file: BorrowedFd<'_>, sharing: Sharing) -> io::Result<()> {
    let protection = if sharing == Sharing::Closed { PROT_NONE } else { PROT_READ_WRITE };
    let kind = if sharing == Sharing::Copy { MAP_PRIVATE } else { MAP_SHARED };
    let (size, flags) = (range.end - range.start, kind | MAP_FIXED | MAP_NORESERVE);
    let offset = range.start % ARENA_SIZE;
    // SAFETY: the caller owns what is replaced.
    let start = unsafe { mmap(range.start, size, protection, flags, file.as_raw_fd(), offset) };
    if start != range.start {
        return Err(io::Error::last_os_error());
    }
    keep_out_of_core_files(range);
    Ok(())
}

/// Dumping a sparse file would fill in all of it.
fn keep_out_of_core_files(range: Range<u64>) {
    // SAFETY: this advice changes no contents.
    unsafe { madvise(range.start, range.end - range.start, MADV_DONTDUMP) };
}

pub fn has_thread_sanitizer() -> bool {
    // SAFETY: the name is a C string.
    !unsafe { dlsym(std::ptr::null_mut(), c"__tsan_init".as_ptr()) }.is_null()
}

pub fn on_fork(before: Hook, parent: Hook, child: Hook) {
    pthread_atfork(before, parent, child);
}

/// The major version of HIP that the files loaded with the stand-in were linked with, or else 6. A
/// few constants differ.
pub fn linked_hip_version() -> u64 {
    let mut own = std::ptr::null();
    // SAFETY: the call fills in two results, and the loader keeps its list well formed.
    let files = unsafe {
        dladdr1(linked_hip_version as *const c_void, &mut [0; 4], &mut own, RTLD_DL_LINKMAP);
        let earlier = std::iter::successors(own.as_ref(), |file| file.previous.as_ref());
        Vec::from_iter(std::iter::successors(earlier.last(), |file| file.next.as_ref()))
    };
    let versions = [(5, c"libamdhip64.so.5"), (7, c"libamdhip64.so.7")];
    let linked = versions.into_iter().find(|(_, name)| files.iter().any(|file| needs(file, name)));
    linked.map_or(6, |(version, _)| version)
}

fn needs(file: &LinkMap, soname: &CStr) -> bool {
    // SAFETY: a dynamic section ends in a zero tag, and nothing past that is read.
    let entries = (0..).map(|index| unsafe { *file.dynamic.add(index) });
    let entries = entries.take_while(|[tag, _]| *tag != 0);
    let Some([_, strings]) = entries.clone().find(|[tag, _]| *tag == DT_STRTAB) else {
        return false;
    };
    // glibc relocates this entry in place where it can; other loaders do not.
    let strings = if strings < file.bias { strings + file.bias } else { strings };
    entries.filter(|[tag, _]| *tag == DT_NEEDED).any(|[_, offset]| {
        // SAFETY: the loader has used this very string.
        soname == unsafe { CStr::from_ptr((strings + offset) as *const c_char) }
    })
}
