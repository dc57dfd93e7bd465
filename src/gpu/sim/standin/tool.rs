//! Wraps some of the functions of AMD's runtime, as its interface for tools allows. They tell what the
//! driver's interface does not: the exact size of an allocation, and that code has been loaded.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::imports::Loaded;
use crate::wire::kfd::{self, Purpose};
use crate::wire::{Output, Request};
use crate::{loading, sys};

/// Places in the runtime's table of core functions.
const MEMORY_ALLOCATE: usize = 35;
const SIGNAL_WAIT_RELAXED: usize = 45;
const SIGNAL_WAIT: usize = 46;
const EXECUTABLE_FREEZE: usize = 88;
/// Places in its table of AMD's extensions.
const POOL_GET_INFO: usize = 13;
const POOL_ALLOCATE: usize = 15;
const MEMORY_LOCK: usize = 22;
const IPC_MEMORY_CREATE: usize = 30;
const MEMORY_LOCK_TO_POOL: usize = 42;
/// The attribute of a pool that is in the host's memory.
const ACCESSIBLE_BY_ALL: u64 = 15;

/// All of them return an integer, and take at most so many.
type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, u64) -> u64;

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

    fn call(&self, [a, b, c, d, e, f, g]: [u64; 7]) -> u64 {
        // SAFETY: only a wrapper calls this, so the function has been stored.
        unsafe { std::mem::transmute::<u64, Function>(self.0.load(Relaxed))(a, b, c, d, e, f, g) }
    }

    fn call_for(&self, purpose: Purpose, arguments: [u64; 7]) -> u64 {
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
        extern "C" fn wrapper(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64) -> u64 {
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
        wrap!(core.add(SIGNAL_WAIT_RELAXED), wait);
        wrap!(core.add(SIGNAL_WAIT), wait);
        wrap!(core.add(EXECUTABLE_FREEZE), freeze);
        wrap!(extensions.add(POOL_ALLOCATE), allocate);
        wrap!(extensions.add(MEMORY_LOCK + shift), lock);
        wrap!(extensions.add(IPC_MEMORY_CREATE + shift), refuse_to_share);
        wrap!(extensions.add(MEMORY_LOCK_TO_POOL + shift), lock);
    }
    true
}

fn allocate(original: &Original, arguments @ [pool, size, ..]: [u64; 7]) -> u64 {
    let mut is_hosts = 0_u64;
    GET_INFO.call([pool, ACCESSIBLE_BY_ALL, &raw mut is_hosts as u64, 0, 0, 0, 0]);
    original.call_for([if is_hosts == 0 { kfd::DEVICE } else { kfd::PINNED }, size, 0], arguments)
}

fn lock(original: &Original, arguments @ [address, size, ..]: [u64; 7]) -> u64 {
    original.call_for([kfd::REGISTERED, size, address], arguments)
}

/// Waits for a signal, for `limit` nanoseconds at most. A thread that spun, as HIP's do, would take a core
/// from the GPU.
fn wait(original: &Original, [signal, condition, wanted, limit, ..]: [u64; 7]) -> u64 {
    const BLOCKED: u64 = 0;
    const LONGEST_NAP: Duration = Duration::from_millis(2);
    let wait = |limit| original.call([signal, condition, wanted, limit, BLOCKED, 0, 0]);
    // SAFETY: a signal's handle is the address of its `amd_signal_t`.
    let has_event = unsafe { *((signal + kfd::SIGNAL_SLOT) as *const u64) } != 0;
    if has_event {
        return wait(limit);
    }
    let (start, mut has_rung) = (Instant::now(), false);
    loop {
        let (value, wanted) = (wait(0) as i64, wanted as i64);
        let is_met = [value == wanted, value != wanted, value < wanted, value >= wanted];
        if is_met[condition as usize & 3] || start.elapsed() >= Duration::from_nanos(limit) {
            return value as u64;
        }
        if std::mem::replace(&mut has_rung, true) {
            std::thread::sleep(LONGEST_NAP.min(start.elapsed() / 16));
        } else {
            crate::forward(&Request::new(kfd::DOORBELL, &[]));
        }
    }
}

/// Each process has a GPU of its own.
fn refuse_to_share(_: &Original, _: [u64; 7]) -> u64 {
    const ERROR: u64 = 0x1000;
    let text = "wavestub: the software GPU does not support sharing memory between processes\n";
    sys::print(Output::Stderr, text.as_bytes());
    ERROR
}

fn freeze(original: &Original, arguments: [u64; 7]) -> u64 {
    let status = original.call(arguments);
    crate::forward(&Request::new(kfd::CODE_LOADED, &[CODE_LIST.load(Relaxed)]));
    status
}
