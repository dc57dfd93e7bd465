//! What AMD's runtime calls in place of the C library and libdrm, where it would reach the driver.
//!
//! Only the runtime's own calls come here. Each function is given what the one that it replaces would be.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::imports::Loaded;
use crate::wire::{CLOCK_KHZ, MAX_TEXT, NAME, Request, is_in_arena, kfd};
use crate::{sys, tool};

const DEVICE_FILES: [&str; 2] = ["/dev/kfd", "/dev/dri/"];
const DRIVER_FILES: &str = "/sys/devices/virtual/kfd/";
const O_RDWR_CLOEXEC: c_int = 0x8_0002;
/// The type of the driver's ioctls.
const KFD: u64 = b'K' as u64;
const MAX_ERRNO: u64 = 4095;

/// What the runtime finds in its environment, whatever the program's has.
const SETTINGS: [(&CStr, &CStr); 2] = [
    // The device has no copy engines, and the runtime would make queues for them anyway.
    (c"HSA_ENABLE_SDMA", c"0"),
    // Small allocations would be cut from a large one, where the checks could not tell them apart.
    (c"HSA_DISABLE_FRAGMENT_ALLOCATOR", c"1"),
];

/// `struct dirent`, with room for a short name.
#[repr(C)]
struct Entry([u64; 2], u16, u8, [u8; 5]);

/// The entries of [`kfd::NODES`].
static NODES: [Entry; 2] =
    [Entry([1, 1], 24, 4, *b"0\0\0\0\0"), Entry([2, 2], 24, 4, *b"1\0\0\0\0")];
/// How many of them have been read. Its address stands for the open directory.
static NODES_READ: AtomicU8 = AtomicU8::new(0);

mod c {
    use std::ffi::{c_char, c_int, c_void};

    unsafe extern "C" {
        pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
        pub fn close(file: c_int) -> c_int;
        pub fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
        pub fn fmemopen(buffer: *mut u8, size: usize, mode: *const c_char) -> *mut c_void;
        pub fn rewind(file: *mut c_void);
        pub fn opendir(path: *const c_char) -> *mut c_void;
        pub fn readdir(directory: *mut c_void) -> *const super::Entry;
        pub fn closedir(directory: *mut c_void) -> c_int;
        pub fn ioctl(file: c_int, request: u64, ...) -> c_int;
        pub fn getenv(name: *const c_char) -> *const c_char;
        pub safe fn __errno_location() -> *mut c_int;
    }
}

pub fn replacement(name: &CStr) -> Option<u64> {
    let function: *const () = match name.to_bytes() {
        b"open" | b"open64" => open as _,
        b"fopen" | b"fopen64" => fopen as _,
        b"opendir" => opendir as _,
        b"readdir" | b"readdir64" => readdir as _,
        b"closedir" => closedir as _,
        b"ioctl" => ioctl as _,
        b"mmap" | b"mmap64" => mmap as _,
        b"munmap" => munmap as _,
        b"madvise" => madvise as _,
        b"getenv" => getenv as _,
        b"dlsym" => dlsym as _,
        b"drmOpenRender" => open_device as _,
        b"drmClose" => c::close as _,
        b"amdgpu_device_initialize" => initialize_device as _,
        b"amdgpu_device_deinitialize" => succeed as _,
        b"amdgpu_get_marketing_name" => marketing_name as _,
        b"amdgpu_query_gpu_info" => describe_gpu as _,
        b"amdgpu_query_info" | b"amdgpu_bo_import" | b"drmCommandWriteRead" => refuse as _,
        _ => return None,
    };
    Some(function as u64)
}

/// Asks the driver. After an error, `errno` is set.
fn ask(name: &'static str, [a, b]: [u64; 2]) -> Option<u64> {
    let [kind, size, address] = tool::PURPOSE.get();
    let result = crate::forward(&Request::new(name, &[a, b, kind, size, address]));
    if (1..=MAX_ERRNO).contains(&result.wrapping_neg()) {
        // SAFETY: each thread has an `errno`.
        unsafe { *c::__errno_location() = result.wrapping_neg() as c_int };
        return None;
    }
    Some(result)
}

/// # Safety
/// The path must be a C string.
unsafe fn starts_with(path: *const c_char, start: &str) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(path) }.to_bytes().starts_with(start.as_bytes())
}

/// The runtime only needs some descriptor to pass back to us.
extern "C" fn open_device() -> c_int {
    // SAFETY: the path is a C string.
    unsafe { c::open(c"/dev/null".as_ptr(), O_RDWR_CLOEXEC) }
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are those of `open`.
    unsafe {
        match DEVICE_FILES.iter().any(|start| starts_with(path, start)) {
            true => open_device(),
            false => c::open(path, flags, mode),
        }
    }
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those of `fopen`, and the new stream has room for the text.
    unsafe {
        if !starts_with(path, DRIVER_FILES) {
            return c::fopen(path, mode);
        }
        let mut text = vec![0_u8; MAX_TEXT];
        let Some(size) = ask(kfd::READ_FILE, [path as u64, text.as_mut_ptr() as u64]) else {
            return std::ptr::null_mut();
        };
        let file = c::fmemopen(std::ptr::null_mut(), MAX_TEXT + 1, c"w+".as_ptr());
        if !file.is_null() {
            sys::fwrite(text.as_ptr(), 1, size as usize, file);
            c::rewind(file);
        }
        file
    }
}

unsafe extern "C" fn opendir(path: *const c_char) -> *mut c_void {
    // SAFETY: the argument is that of `opendir`.
    unsafe {
        if CStr::from_ptr(path).to_bytes() != kfd::NODES.as_bytes() {
            return c::opendir(path);
        }
    }
    NODES_READ.store(0, Relaxed);
    NODES_READ.as_ptr().cast()
}

unsafe extern "C" fn readdir(directory: *mut c_void) -> *const Entry {
    if directory != NODES_READ.as_ptr().cast() {
        // SAFETY: the C library has opened the directory.
        return unsafe { c::readdir(directory) };
    }
    NODES.get(usize::from(NODES_READ.fetch_add(1, Relaxed))).map_or(std::ptr::null(), |it| it)
}

unsafe extern "C" fn closedir(directory: *mut c_void) -> c_int {
    // SAFETY: the C library has opened any other directory.
    if directory == NODES_READ.as_ptr().cast() { 0 } else { unsafe { c::closedir(directory) } }
}

unsafe extern "C" fn ioctl(file: c_int, request: u64, arguments: u64) -> c_int {
    if request >> 8 & 0xff != KFD {
        // SAFETY: the arguments are those of `ioctl`.
        return unsafe { c::ioctl(file, request, arguments) };
    }
    ask(kfd::IOCTL, [request, arguments]).map_or(-1, |result| result as c_int)
}

/// The addresses that the runtime reserves come from the arena, which is mapped once and for all.
unsafe extern "C" fn mmap(
    at: u64,
    size: u64,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> u64 {
    if (at, access, flags) == (0, sys::PROT_NONE, sys::RESERVATION) {
        return ask(kfd::RESERVE, [size, 0]).unwrap_or(u64::MAX);
    }
    // SAFETY: the arguments are those of `mmap`.
    if is_in_arena(at) { at } else { unsafe { sys::mmap(at, size, access, flags, file, offset) } }
}

unsafe extern "C" fn munmap(at: u64, size: u64) -> c_int {
    // SAFETY: the arguments are those of `munmap`.
    if is_in_arena(at) { 0 } else { unsafe { sys::munmap(at, size) } }
}

unsafe extern "C" fn madvise(at: u64, size: u64, advice: c_int) -> c_int {
    // SAFETY: the arguments are those of `madvise`.
    if is_in_arena(at) { 0 } else { unsafe { sys::madvise(at, size, advice) } }
}

fn own_file() -> Option<Loaded> {
    Loaded::holding(own_file as *const () as u64)
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    static TOOLS: OnceLock<CString> = OnceLock::new();
    // SAFETY: the argument is that of `getenv`, whose result is a C string or null.
    let (name, value) = unsafe {
        let value = c::getenv(name);
        (CStr::from_ptr(name), (!value.is_null()).then(|| CStr::from_ptr(value)))
    };
    let with_our_tool = || {
        let tools = Vec::from_iter(
            value.into_iter().chain(own_file().map(|it| it.path)).map(CStr::to_bytes),
        );
        CString::new(tools.join(&b' ')).unwrap_or_default()
    };
    let setting = SETTINGS.iter().find(|(setting, _)| *setting == name).map(|(_, value)| *value);
    let tools = (name == c"HSA_TOOLS_LIB").then(|| TOOLS.get_or_init(with_our_tool).as_c_str());
    setting.or(tools).or(value).map_or(std::ptr::null(), CStr::as_ptr)
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those of `dlsym`.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            // An export of this name could take the place of a function of the program's.
            b"OnLoad" if sys::is_own_handle(handle) => tool::on_load as *mut c_void,
            // Without this function the runtime manages no memory through libdrm. The loader's error must say so.
            b"amdgpu_device_get_fd" => sys::dlsym(handle, c"no amdgpu_device_get_fd".as_ptr()),
            _ => sys::dlsym(handle, name),
        }
    }
}

extern "C" fn initialize_device(
    _file: c_int,
    major: &mut u32,
    minor: &mut u32,
    handle: &mut usize,
) -> c_int {
    (*major, *minor, *handle) = (3, 60, NODES.as_ptr() as usize);
    0
}

extern "C" fn succeed() -> c_int {
    0
}

extern "C" fn refuse() -> c_int {
    const EINVAL: c_int = 22;
    -EINVAL
}

extern "C" fn marketing_name() -> *const c_char {
    NAME.as_ptr()
}

/// Fills the start of an `amdgpu_gpu_info`, up to the rate of the GPU's clock.
extern "C" fn describe_gpu(_handle: usize, info: &mut [u32; 19]) -> c_int {
    const FAMILY_AI: u32 = 141;
    *info = [0; 19];
    (info[3], info[18]) = (FAMILY_AI, CLOCK_KHZ as u32);
    0
}
