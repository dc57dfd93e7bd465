//! Shows the server the files that AMD's run-time compiler is about to delete.

use std::ffi::{CStr, c_char, c_int};

use crate::wire::Request;
use crate::wire::kfd::{COMPILER_DIRECTORY, SOURCE_DELETED};

unsafe extern "C" {
    fn remove(path: *const c_char) -> c_int;
}

pub fn replacement(name: &CStr) -> Option<u64> {
    (name == c"remove").then_some(show_and_remove as *const () as u64)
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
