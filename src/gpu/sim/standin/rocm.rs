//! Notices ROCm's own libraries as they are loaded, and hands HIP's calls to AMD's HIP in a process
//! for which the server has chosen that.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::imports::{Loaded, is_named};
use crate::wire::{self, MAX_TEXT, Request};
use crate::{compiler, driver, loading, sys};

/// The libraries that talk to the driver.
const RUNTIME: [&str; 2] = [crate::files::ROCR, "libhsakmt"];
const COMPILER: &str = "libamd_comgr";
/// The compiler deletes its files through this, unless it has it built in.
const LLVM: &str = "libLLVM";

/// The path of AMD's HIP, or none if the stand-in serves the process.
static CHOICE: OnceLock<Option<CString>> = OnceLock::new();
/// The handle of AMD's HIP, once it has been opened.
static HIP: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Every library calls this, if it is there, after its relocation and before its constructors. Unlike a
/// constructor of ours, it thus hears of libraries that are opened later.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    let is_rocm = |path: &CStr| RUNTIME.iter().chain([&COMPILER]).any(|name| is_named(path, name));
    if sys::loaded_paths().any(is_rocm) {
        redirect_new_libraries(false);
    }
}

/// Redirects the libraries that have been loaded since the last call, or all of them `again`.
fn redirect_new_libraries(again: bool) {
    static SEEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    static UNLOADS: AtomicU64 = AtomicU64::new(0);
    let all = Loaded::all();
    let has_compiler = all.iter().any(|file| is_named(file.path, COMPILER));
    let is_due = |file: &&Loaded| has_compiler || !is_named(file.path, LLVM);
    let now = Vec::from_iter(all.iter().filter(is_due).map(|file| file.bias));
    let mut seen =
        std::mem::replace(&mut *SEEN.lock().unwrap_or_else(PoisonError::into_inner), now);
    // A new library may lie where one that has been unloaded was.
    let unloads = all.first().map_or(0, |file| file.unloads);
    if UNLOADS.swap(unloads, Release) != unloads || again {
        seen.clear();
    }
    let Some(&own) = all.iter().find(|file| file.holds(__gmon_start__ as *const () as u64)) else {
        return;
    };
    for file in all.iter().filter(is_due).filter(|file| !seen.contains(&file.bias)) {
        if RUNTIME.iter().any(|name| is_named(file.path, name)) {
            file.redirect(driver::replacement);
        } else if [COMPILER, LLVM].iter().any(|name| is_named(file.path, name)) {
            file.redirect(compiler::replacement);
        } else if !HIP.load(Acquire).is_null() && file.bias != own.bias {
            // Calls that go straight to AMD's HIP meet a breakpoint there once, and add no frame.
            let is_ours = |name: &CStr| {
                [&b"hip"[..], b"__hip"].iter().any(|start| name.to_bytes().starts_with(start))
                    && sys::symbol(sys::RTLD_DEFAULT, name).is_some_and(|it| own.holds(it))
            };
            file.redirect(|name| is_ours(name).then(|| look_up(name)).flatten());
        }
    }
}

/// The path of AMD's HIP, if the process is to run on that. `opened` is the name by which the program
/// is opening HIP, or null.
pub fn choose(opened: *const c_char) -> Option<&'static CStr> {
    if CHOICE.get().is_none() {
        let mut path = vec![0; MAX_TEXT];
        let request = Request::new(wire::CHOOSE_HIP, &[opened as u64, path.as_mut_ptr() as u64]);
        let is_real = crate::forward(&request) != 0;
        // The server gives every thread that asks the same answer.
        let _ = CHOICE
            .set(CStr::from_bytes_until_nul(&path).ok().filter(|_| is_real).map(CStr::to_owned));
    }
    CHOICE.get()?.as_deref()
}

/// Opens AMD's HIP if the process is to run on that, and returns whether it is.
pub fn is_chosen() -> bool {
    let Some(path) = choose(std::ptr::null()) else { return false };
    // No lock is held, since another thread may come here from a constructor, with the loader's.
    if HIP.load(Acquire).is_null() {
        let handle = loading::open(path, 0).ok_or_else(|| io::Error::other(sys::loader_error()));
        HIP.store(crate::or_die(handle), Release);
        redirect_new_libraries(true);
    }
    true
}

/// A function of AMD's HIP, or of hipRTC where that is a library of its own.
pub fn look_up(name: &CStr) -> Option<u64> {
    let in_hiprtc = || {
        let file = Loaded::named(compiler::HIPRTC)?;
        sys::symbol(loading::open(file.path, loading::RTLD_NOLOAD)?, name)
    };
    let compiles = name.to_bytes().starts_with(b"hiprtc");
    compiles.then(in_hiprtc).flatten().or_else(|| sys::symbol(HIP.load(Acquire), name))
}
