//! A library with amd-dbgapi's C interface over the software GPU, to test `gpu/amd` against.
//!
//! It follows our reading of AMD's header and source, and aborts when a client breaks one of their
//! rules. Preloaded into the server, it gives the server's programs the stand-in for HIP.
//!
//! `WAVESTUB_TEST_DBGAPI` lists the GPU's name and any of these, with commas between:
//!
//! | Word | Effect |
//! |---|---|
//! | `deaf` | Every notification is dropped |
//! | `0.82.1` | The version to claim |
//! | `unplaced` | Waves have no dispatch, as after a late attach |
//! | `busy` | Another debugger has the GPU |
//! | `fatal` | Listing waves fails fatally once the first process has any |
//! | `slow` | The first write of a register other than the PC takes four seconds |
//! | `mixed` | A second GPU is of a kind that wavestub does not know |
//! | `ignorant` | No architecture is known |
#![allow(unsafe_code)]

mod exports;
mod memory;
mod process;
mod registers;
mod waves;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread::ThreadId;

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::SigSet;
use process::Process;
use wavestub::gpu::amd::abi::{Callbacks, Status};
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Backend, Wakeups};
use wavestub::isa::amdgpu::target::Target;

type Outcome<T = ()> = Result<T, Status>;

struct Options {
    target: Target,
    version: [u32; 3],
    words: Vec<String>,
}

impl Options {
    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|other| other == word)
    }

    fn is_precise(&self) -> bool {
        self.target.has_accumulators()
    }
}

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let words = std::env::var("WAVESTUB_TEST_DBGAPI").unwrap_or_default();
    let words: Vec<String> = words.split(',').map(Into::into).collect();
    let version = |word: &String| {
        word.split('.').map(|n| n.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    let target = Target::from_name(&words[0]).unwrap_or(Target::GFX90A);
    Options { target, version: words.iter().find_map(version).unwrap_or([0, 77, 2]), words }
});

/// Ends the server, and so the test.
fn broken(rule: &str) -> ! {
    eprintln!("the client broke a rule of amd-dbgapi: {rule}");
    std::process::abort()
}

fn require(holds: bool, rule: &str) {
    if !holds {
        broken(rule);
    }
}

macro_rules! call_back {
    ($callbacks:expr, $name:ident($($argument:expr),*)) => {{
        let function = $callbacks.$name;
        // SAFETY: the client has given this function for just such calls.
        unsafe { function($($argument),*) }
    }};
}
use call_back;

struct State {
    sim: Sim,
    /// With the thread that initialized the library.
    client: Option<(Callbacks, ThreadId)>,
    processes: BTreeMap<u64, Process>,
    processes_seen: u64,
    is_dead: bool,
    /// Wakes the thread that plays the GPU, once there is one.
    doorbell: Option<File>,
}

// SAFETY: every reference count in it is reached only through the mutex.
unsafe impl Send for State {}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    let (sim, processes) =
        (Sim::new(Default::default()).expect("the software GPU starts"), BTreeMap::new());
    Mutex::new(State {
        sim,
        client: None,
        processes,
        processes_seen: 0,
        is_dead: false,
        doorbell: None,
    })
});
/// How many callers wait for the state. The GPU lets them go first.
static CALLERS: AtomicUsize = AtomicUsize::new(0);

fn state() -> MutexGuard<'static, State> {
    CALLERS.fetch_add(1, SeqCst);
    let state = STATE.lock().unwrap();
    CALLERS.fetch_sub(1, SeqCst);
    state
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn equip_programs() {
        // What is preloaded after this library is meant for them.
        let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
        let theirs = ("LD_PRELOAD".into(), preloads.split_once(':').unwrap_or_default().1.into());
        for (name, value) in state().sim.environment(&[theirs]).unwrap() {
            // SAFETY: the server has no other thread yet.
            unsafe { std::env::set_var(name, value) };
        }
    }
    equip_programs
};

impl State {
    /// Lets the GPU's thread know that something has changed.
    fn wake(&mut self) {
        let mut doorbell: &File = self.doorbell.get_or_insert_with(|| {
            let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
            let doorbell = File::from(OwnedFd::from(EventFd::from_flags(flags).unwrap()));
            let (copy, mask) = (doorbell.try_clone().unwrap(), SigSet::thread_get_mask().unwrap());
            SigSet::all().thread_block().unwrap();
            std::thread::spawn(|| play_gpu(copy));
            mask.thread_set_mask().unwrap();
            doorbell
        });
        doorbell.write_all(&1u64.to_ne_bytes()).unwrap();
    }
}

fn play_gpu(mut doorbell: File) {
    loop {
        while CALLERS.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        let _ = doorbell.read(&mut [0; 8]);
        let mut state = STATE.lock().unwrap();
        state.sim.serve();
        state.processes.values_mut().for_each(Process::run);
        let mut wakeups = Wakeups::default();
        state.sim.wakeups(&mut wakeups);
        state.processes.values().for_each(|process| process.device.wakeups(&mut wakeups));
        let all = wakeups.readable.iter().map(AsRawFd::as_raw_fd).chain([doorbell.as_raw_fd()]);
        let mut all: Vec<_> =
            all.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
        let limit = wakeups.within.map_or(-1, |limit| limit.as_millis() as i32);
        drop(state);
        // SAFETY: the list has this length. A descriptor that is closed meanwhile only ends the wait.
        unsafe { libc::poll(all.as_mut_ptr(), all.len() as _, limit) };
    }
}
