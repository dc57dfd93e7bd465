//! The few things that the stand-in needs from the C library and `std` does not offer.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::wire::{ARENA_SIZE, Output};

pub const PROT_NONE: c_int = 0;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const MAP_PRIVATE: c_int = 2;
const MAP_FIXED: c_int = 0x10;
const MAP_ANONYMOUS: c_int = 0x20;
const MAP_NORESERVE: c_int = 0x4000;
const MADV_DONTDUMP: c_int = 16;
const RTLD_DL_LINKMAP: c_int = 2;
pub const RTLD_DEFAULT: *mut c_void = std::ptr::null_mut();
/// The flags of a mapping that only takes addresses.
pub const RESERVATION: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

type Hook = extern "C" fn();

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
}

unsafe extern "C" {
    static stdout: *mut c_void;
    static stderr: *mut c_void;
    pub fn fwrite(data: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fflush(file: *mut c_void) -> c_int;
    pub fn mmap(at: u64, size: u64, access: c_int, flags: c_int, fd: c_int, offset: u64) -> u64;
    pub fn munmap(at: u64, size: u64) -> c_int;
    pub fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn madvise(at: u64, size: u64, advice: c_int) -> c_int;
    safe fn dlerror() -> *const c_char;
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
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    match unsafe { mmap(range.start, range.end - range.start, PROT_NONE, RESERVATION, -1, 0) } {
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
    symbol(RTLD_DEFAULT, c"__tsan_init").is_some()
}

pub fn on_fork(before: Hook, parent: Hook, child: Hook) {
    pthread_atfork(before, parent, child);
}

/// The address of a symbol. A failure leaves no error for the program to find.
pub fn symbol(handle: *mut c_void, name: &CStr) -> Option<u64> {
    // SAFETY: the name is a C string, and callers have their handles from the loader.
    let address = unsafe { dlsym(handle, name.as_ptr()) } as u64;
    if address == 0 {
        dlerror();
    }
    (address != 0).then_some(address)
}

pub fn loader_error() -> String {
    let text = Some(dlerror()).filter(|text| !text.is_null());
    // SAFETY: the loader's error is a C string.
    text.map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into()).unwrap_or_default()
}

fn own_link_map() -> *const LinkMap {
    static OWN: AtomicPtr<LinkMap> = AtomicPtr::new(std::ptr::null_mut());
    if OWN.load(Relaxed).is_null() {
        let mut own = std::ptr::null();
        // SAFETY: the call fills in two results.
        unsafe { dladdr1(own_link_map as *const c_void, &mut [0; 4], &mut own, RTLD_DL_LINKMAP) };
        OWN.store(own.cast_mut(), Relaxed);
    }
    OWN.load(Relaxed)
}

/// glibc's handles are its link maps.
pub fn is_own_handle(handle: *mut c_void) -> bool {
    handle.cast_const().cast() == own_link_map()
}

/// The paths of the files that were loaded after the stand-in. Nothing is allocated, and no function is
/// called that a sanitizer wraps, so this works before any constructor has run.
pub fn loaded_paths() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the loader keeps its list well formed, and does not change it under its own constructors.
    unsafe {
        let files = std::iter::successors(own_link_map().as_ref(), |file| file.next.as_ref());
        files.map(|file| CStr::from_ptr(file.name))
    }
}
