//! Shows the server the files that AMD's run-time compiler is about to delete.

use std::ffi::{CStr, c_char, c_int};

use crate::imports::Loaded;
use crate::wire::Request;
use crate::wire::kfd::{COMPILER_DIRECTORY, SOURCE_DELETED};

pub const HIPRTC: &str = "libhiprtc";

unsafe extern "C" {
    fn remove(path: *const c_char) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
}

pub fn replacement(name: &CStr) -> Option<u64> {
    let function: *const () = match name.to_bytes() {
        b"remove" => show_and_remove as _,
        b"getenv" => read_setting as _,
        _ => return None,
    };
    Some(function as u64)
}

/// Code from the compiler's cache would name the directory of some earlier run. HIP's own kernels, which
/// are compiled at every start, need no source.
unsafe extern "C" fn read_setting(name: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a C string, as to `getenv`.
    unsafe {
        let is_cache = CStr::from_ptr(name) == c"AMD_COMGR_CACHE";
        if is_cache && Loaded::named(HIPRTC).is_some() { c"0".as_ptr() } else { getenv(name) }
    }
}

unsafe extern "C" fn show_and_remove(path: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string, as to `remove`.
    unsafe {
        let mut parts = CStr::from_ptr(path).to_bytes().split(|byte| *byte == b'/');
        if parts.any(|part| part.starts_with(COMPILER_DIRECTORY)) {
            crate::forward(&Request::new(SOURCE_DELETED, &[path as u64]));
        }
        remove(path)
    }
}
