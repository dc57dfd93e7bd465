//! Gives the stand-in to a program that opens HIP's runtime by a path, or in another namespace.
//!
//! The loader looks for no file whose soname it has already loaded, so preloading serves all other ways.

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use crate::files::{NAMES, PATH_SIZE, PLACEHOLDER, alias_for};
use crate::rocm;
use crate::sys::dlsym;

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;
const RTLD_DI_LMID: c_int = 1;
const LM_ID_BASE: c_long = 0;
const LM_ID_NEWLM: c_long = -1;
/// A library's list of those that it needs lies this near its start.
const HEAD_SIZE: u64 = 16 << 20;

/// The path of each of [`NAMES`], which the server writes into the file.
static PATHS: [[u8; PATH_SIZE]; NAMES.len()] = [PLACEHOLDER; NAMES.len()];

type Dlopen = extern "C" fn(*const c_char, c_int) -> *mut c_void;
type Dlmopen = unsafe extern "C" fn(c_long, *const c_char, c_int) -> *mut c_void;

unsafe extern "C" {

    fn dlinfo(handle: *mut c_void, request: c_int, result: &mut c_long) -> c_int;
}

crate::arch::detour!(dlopen, before_dlopen);
crate::arch::detour!(dlmopen, before_dlmopen);

fn path_of(index: usize) -> *const c_char {
    std::hint::black_box(PATHS[index].as_ptr().cast())
}

/// The path of the alias for a name of the runtime.
fn alias_of(name: *const c_char) -> Option<*const c_char> {
    // SAFETY: the program passes a C string, or null.
    let path = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes())?;
    alias_for(path.rsplit(|byte| *byte == b'/').next()?).map(path_of)
}

extern "C" fn before_dlopen(arguments: &mut [*const c_char; 3]) -> *mut c_void {
    let name = &mut arguments[0];
    if let Some(alias) = alias_of(*name) {
        *name = rocm::choose(*name).map_or(alias, CStr::as_ptr);
    }

    next_dlopen()
}

fn next_dlopen() -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { dlsym(RTLD_NEXT, c"dlopen".as_ptr()) }
}

/// Opens a library by its path, for good, whatever its name.
pub fn open(path: &CStr, flags: c_int) -> Option<*mut c_void> {
    // SAFETY: the C library's function has this type.
    let open = unsafe { std::mem::transmute::<*mut c_void, Dlopen>(next_dlopen()) };
    Some(open(path.as_ptr(), RTLD_LAZY | flags)).filter(|handle| !handle.is_null())
}

extern "C" fn before_dlmopen(arguments: &mut [*const c_char; 3]) -> *mut c_void {
    arguments[1] = alias_of(arguments[1]).unwrap_or(arguments[1]);
    let [namespace, name, _] = arguments;
    // SAFETY: the C library's function has this type, and all the names are C strings.
    unsafe {
        let next = dlsym(RTLD_NEXT, c"dlmopen".as_ptr());
        let (open, mut id) =
            (std::mem::transmute::<*mut c_void, Dlmopen>(next), *namespace as c_long);
        if id == LM_ID_BASE || name.is_null() || !may_use_hip(CStr::from_ptr(*name)) {
            return next;
        }
        for index in 0..NAMES.len() {
            let handle = open(id, path_of(index), RTLD_LAZY);
            if id == LM_ID_NEWLM && !handle.is_null() {
                dlinfo(handle, RTLD_DI_LMID, &mut id);
            }
        }
        *namespace = id as *const c_char;
        next
    }
}

/// A namespace that has the stand-in is never freed, and there are only sixteen.
fn may_use_hip(name: &CStr) -> bool {
    let mut head = Vec::new();
    let file = std::fs::File::open(OsStr::from_bytes(name.to_bytes()));
    let is_named = |start: &[u8], head: &[u8]| head.windows(start.len()).any(|part| part == start);
    !name.to_bytes().contains(&b'/')
        || file.and_then(|file| file.take(HEAD_SIZE).read_to_end(&mut head)).is_err()
        || [&b"libamdhip64"[..], b"libhip", b"libroc"].iter().any(|start| is_named(start, &head))
}
