//! Wraps some of the functions of AMD's runtime, as its interface for tools allows. They tell what the
//! driver's interface does not: the exact size of an allocation, and that code has been loaded.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::imports::Loaded;
use crate::wire::Request;
use crate::wire::kfd::{self, Purpose};
use crate::{loading, sys};

/// Places in the runtime's table of core functions.
const MEMORY_ALLOCATE: usize = 35;
const EXECUTABLE_FREEZE: usize = 88;
/// Places in its table of AMD's extensions.
const POOL_GET_INFO: usize = 13;
const POOL_ALLOCATE: usize = 15;
const MEMORY_LOCK: usize = 22;
const MEMORY_LOCK_TO_POOL: usize = 42;
/// The attribute of a pool that is in the host's memory.
const ACCESSIBLE_BY_ALL: u64 = 15;

/// All of them return a status, and take at most so many integers.
type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, u64) -> u32;

/// The start of `HsaApiTable`.
#[repr(C)]
pub struct Tables {
    version: [u32; 4],
    core: *mut Function,
    extensions: *mut Function,
}

/// A function of the runtime's, once the tool has been loaded.
struct Original(AtomicU64);

impl Original {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Takes the function from its place in a table, and puts the wrapper there.
    fn wrap(&self, place: &mut Function, wrapper: Function) {
        self.0.store(std::mem::replace(place, wrapper) as usize as u64, Relaxed);
    }

    fn call(&self, [a, b, c, d, e, f, g]: [u64; 7]) -> u32 {
        // SAFETY: only a wrapper calls this, so the function has been stored.
        unsafe { std::mem::transmute::<u64, Function>(self.0.load(Relaxed))(a, b, c, d, e, f, g) }
    }

    fn call_for(&self, purpose: Purpose, arguments: [u64; 7]) -> u32 {
        let outer = PURPOSE.replace(purpose);
        let status = self.call(arguments);
        PURPOSE.set(outer);
        status
    }
}

static GET_INFO: Original = Original::new();
/// The address of the runtime's `r_debug`, where its list of code objects starts.
static CODE_LIST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// What the thread's call of the runtime is for.
    pub static PURPOSE: Cell<Purpose> = const { Cell::new([0; 3]) };
}

/// Puts a wrapper in a place of a table. `$call` has the original and the arguments.
macro_rules! wrap {
    ($place:expr, $call:expr) => {{
        static ORIGINAL: Original = Original::new();
        extern "C" fn wrapper(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64) -> u32 {
            $call(&ORIGINAL, [a, b, c, d, e, f, g])
        }
        ORIGINAL.wrap(&mut *$place, wrapper);
    }};
}

pub extern "C" fn on_load(&Tables { core, extensions, .. }: &Tables) -> bool {
    // SAFETY: every release of the runtime has functions at these places.
    unsafe {
        GET_INFO.0.store(*extensions.add(POOL_GET_INFO) as usize as u64, Relaxed);
        let runtime = Loaded::holding(core as u64);
        let runtime = runtime.and_then(|file| loading::open(file.path, loading::RTLD_NOLOAD));
        let export = |name| sys::symbol(runtime?, name);
        CODE_LIST.store(export(c"_amdgpu_r_debug").unwrap_or(0), Relaxed);
        // This function and one more were put into the middle of the table.
        let shift = export(c"hsa_amd_memory_async_copy_on_engine").map_or(0, |_| 2);
        wrap!(core.add(MEMORY_ALLOCATE), allocate);
        wrap!(core.add(EXECUTABLE_FREEZE), freeze);
        wrap!(extensions.add(POOL_ALLOCATE), allocate);
        wrap!(extensions.add(MEMORY_LOCK + shift), lock);
        wrap!(extensions.add(MEMORY_LOCK_TO_POOL + shift), lock);
    }
    true
}

fn allocate(original: &Original, arguments @ [pool, size, ..]: [u64; 7]) -> u32 {
    let mut is_hosts = 0_u64;
    GET_INFO.call([pool, ACCESSIBLE_BY_ALL, &raw mut is_hosts as u64, 0, 0, 0, 0]);
    original.call_for([if is_hosts == 0 { kfd::DEVICE } else { kfd::PINNED }, size, 0], arguments)
}

fn lock(original: &Original, arguments @ [address, size, ..]: [u64; 7]) -> u32 {
    original.call_for([kfd::REGISTERED, size, address], arguments)
}

fn freeze(original: &Original, arguments: [u64; 7]) -> u32 {
    let status = original.call(arguments);
    crate::forward(&Request::new(kfd::CODE_LOADED, &[CODE_LIST.load(Relaxed)]));
    status
}
