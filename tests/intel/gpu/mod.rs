//! A stand-in for an Intel GPU and its kernel driver, behind `tests/programs/intel/driver.c`.
//!
//! It interprets the compiler's real code, so registers and memory hold what that code puts there.
//! How threads stop and go on follows Intel's documents and driver; no hardware has confirmed it.

mod assembly;
mod debugging;
mod launch;
mod machine;
mod memory;
pub mod module;
mod thread;

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tempfile::TempDir;
use wavestub::gpu::intel::abi::*;

use launch::{Launch, Request};
use machine::{Machine, SIZE};
pub use memory::UNSET;
use module::Module;

/// A kind of GPU.
#[derive(Clone)]
pub struct Model {
    /// As `iga64` names it.
    pub platform: &'static str,
    /// The type, flags, count and size of each set of registers.
    pub sets: Vec<[u32; 4]>,
}

impl Model {
    fn set(&self, kind: u32) -> Option<[u32; 4]> {
        self.sets.iter().find(|set| set[0] == kind).copied()
    }
}

/// How the driver and the GPU behave.
#[derive(Clone, Copy)]
pub struct Script {
    pub offers_debugging: bool,
    /// Another debugger has the GPU, if this is 0, or this tile.
    pub taken: Option<u64>,
    pub tiles: u64,
    /// See [`Machine::false_alarm`].
    pub false_alarm: usize,
    /// How long the answer to an interrupt takes if no thread runs. Intel's driver takes two seconds.
    pub idle_answer: Duration,
    /// Whether the block before a kernel's arguments is of a version that the server knows.
    pub tells_grid: bool,
    /// Whether a page fault comes only once its thread has ended.
    pub blames_no_thread: bool,
    /// The answer to a debugger that comes before the program has opened its GPU.
    pub too_early: wavestub::gpu::intel::abi::Status,
}

impl Default for Script {
    fn default() -> Self {
        let idle_answer = Duration::from_millis(5);
        Self {
            offers_debugging: true,
            taken: None,
            tiles: 0,
            false_alarm: 0,
            idle_answer,
            tells_grid: true,
            blames_no_thread: false,
            too_early: RESULT_ERROR_NOT_AVAILABLE,
        }
    }
}

struct State {
    model: Model,
    script: Script,
    /// The relocated file of the module that the program will load.
    image: Vec<u8>,
    machine: Machine,
    request: Request,
    /// The processes that have started the driver, and whether one asked for debugging.
    programs: Vec<u64>,
    is_debuggable: bool,
    has_faulted: bool,
    /// By the device: the whole GPU is 0, and its tiles follow.
    sessions: HashMap<u64, debugging::Session>,
    left_behind: Vec<&'static str>,
    is_over: bool,
}

/// A result, words and bytes.
type Reply = (Status, Vec<u64>, Vec<u8>);

fn words(words: &[u64]) -> Reply {
    (0, words.into(), Vec::new())
}

fn fail(status: Status) -> Reply {
    (status, Vec::new(), Vec::new())
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Gpu {
    shared: Arc<Shared>,
    directory: TempDir,
}

impl Gpu {
    pub fn start(model: Model, script: Script, image: Vec<u8>) -> Self {
        let mut machine = Machine::default();
        machine.false_alarm = script.false_alarm;
        let state = State {
            model,
            script,
            image,
            machine,
            request: Request::default(),
            programs: Vec::new(),
            is_debuggable: false,
            has_faulted: false,
            sessions: HashMap::new(),
            left_behind: Vec::new(),
            is_over: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let gpu = Self { shared, directory: tempfile::tempdir().unwrap() };
        let listener = UnixListener::bind(gpu.socket()).unwrap();
        let shared = gpu.shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().is_over) {
                shared.spawn(|shared| drop(shared.serve(stream.unwrap())));
            }
        });
        gpu.shared.spawn(Shared::run);
        gpu
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join("gpu")
    }

    pub fn broken_rules(&self) -> Vec<String> {
        self.shared.lock().machine.broken_rules.clone()
    }

    /// What debuggers had not undone when they detached.
    pub fn left_behind(&self) -> Vec<&'static str> {
        self.shared.lock().left_behind.clone()
    }

    /// Whether the program was started with the variable that asks for debugging.
    pub fn was_asked_to_debug(&self) -> bool {
        self.shared.lock().is_debuggable
    }

    /// Returns once a kernel has threads.
    pub fn await_launch(&self) {
        let is_empty = |state: &mut State| state.machine.slots.iter().all(Option::is_none);
        drop(self.shared.wait(self.shared.lock(), crate::support::settings::timeout(), is_empty));
    }

    /// Ends the debug sessions, as a reset of the GPU does.
    pub fn reset(&self) {
        let mut state = self.shared.lock();
        state.machine.fail();
        let detached = [DEBUG_EVENT_TYPE_DETACHED.into(), 0, 0, 0, 0, 0];
        state.sessions.values_mut().for_each(|session| session.events.push_back(detached));
        self.shared.changed.notify_all();
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.shared.lock().is_over = true;
        self.shared.changed.notify_all();
        let _ = UnixStream::connect(self.socket());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A panic ends the GPU, and is reported as a broken rule.
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let shared = self.clone();
        std::thread::spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&shared)));
            let Err(panic) = outcome else { return };
            let text = panic.downcast_ref::<String>().cloned().unwrap_or_default();
            let mut state = shared.lock();
            state.machine.broken_rules.push(format!("the test GPU has panicked: {text}"));
            state.is_over = true;
            shared.changed.notify_all();
        });
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        limit: Duration,
        mut goes_on: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(state, limit, |it| !it.is_over && goes_on(it));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn run(&self) {
        loop {
            let mut guard = self.lock();
            let state = &mut *guard;
            let (has_moved, exceptions) = state.machine.run(&state.model);
            state.has_faulted |= exceptions.iter().any(|(_, fault)| fault.is_some());
            state.raise(exceptions);
            state.answer_interrupts();
            self.changed.notify_all();
            match (state.is_over, has_moved, state.awaits_interrupt()) {
                (true, ..) => return,
                // Lets calls take the lock.
                (_, true, _) => drop(self.changed.wait_timeout(guard, Duration::from_micros(50))),
                (.., limit) => {
                    drop(self.changed.wait_timeout(guard, limit.unwrap_or(Duration::MAX)))
                }
            }
        }
    }

    fn serve(&self, mut stream: UnixStream) -> std::io::Result<()> {
        loop {
            let mut head = [0; 96];
            stream.read_exact(&mut head)?;
            let name = std::ffi::CStr::from_bytes_until_nul(&head).unwrap().to_str().unwrap();
            let word = |index: usize| wavestub::bytes::little_endian(&head[24 + 8 * index..]);
            let mut data = vec![0; word(8) as usize];
            stream.read_exact(&mut data)?;
            let (status, mut words, data) = self.answer(name, std::array::from_fn(word), data);
            self.changed.notify_all();
            words.resize(7, 0);
            let all = [0, 0, 0, status.into()].into_iter().chain(words).chain([data.len() as u64]);
            stream.write_all(&all.flat_map(u64::to_le_bytes).chain(data).collect::<Vec<_>>())?;
        }
    }

    fn answer(&self, name: &str, all: [u64; 8], data: Vec<u8>) -> Reply {
        let mut guard = self.lock();
        let state = &mut *guard;
        let [first, second, third, ..] = all.map(|word| word as usize);
        match name {
            _ if state.is_over => return fail(RESULT_ERROR_DEVICE_LOST),
            "init" if second == 1 && !state.script.offers_debugging => {
                return fail(RESULT_ERROR_UNINITIALIZED);
            }
            "init" => {
                state.programs.push(all[0]);
                state.is_debuggable |= second == 1;
            }
            "describe" => {
                let tiles = if first == 0 { state.script.tiles } else { 0 };
                return words(
                    &[&SIZE[..], &[tiles, state.script.offers_debugging.into()]].concat(),
                );
            }
            "sets" => {
                let sets = state.model.sets.iter().flatten().flat_map(|word| word.to_le_bytes());
                return (0, Vec::new(), sets.collect());
            }
            "size" => {
                return words(&[state.model.set(first as u32).map_or(0, |set| set[3].into())]);
            }
            "load" => {
                let (image, platform) = (state.image.clone(), state.model.platform);
                state.machine.module =
                    Some(Module::load(image, platform, &mut state.machine.memory));
                state.announce_module(DEBUG_EVENT_TYPE_MODULE_LOAD, None);
                let is_held =
                    |it: &mut State| it.sessions.values().any(|it| !it.unacknowledged.is_empty());
                drop(self.wait(guard, Duration::MAX, is_held));
            }
            "unload" => {
                state.announce_module(DEBUG_EVENT_TYPE_MODULE_UNLOAD, None);
                for (address, _) in state.machine.module.take().unwrap().sections {
                    state.machine.memory.unmap(address);
                }
            }
            "fill" => state.machine.memory.at(all[0], second).unwrap().fill(third as u8),
            "group" => state.request.group_size = [first, second, third],
            "argument" => drop(state.request.arguments.insert(first, data)),
            "allocate" => return words(&[state.machine.memory.allocate(first) | 0xffff << 48]),
            "launch" => {
                state.request.kernel = String::from_utf8(data).unwrap();
                let machine = &mut state.machine;
                let kernel = &machine.module.as_ref().unwrap().kernels[&state.request.kernel];
                let last = machine.launch.take();
                let launch = Launch::new(&state.request, first, kernel, &mut machine.memory, last);
                if !state.script.tells_grid {
                    launch.hide_grid(&mut machine.memory);
                }
                machine.launch = Some(launch);
                let state = self.wait(guard, Duration::MAX, |state| !state.machine.is_idle());
                if state.is_over || state.machine.launch.as_ref().unwrap().has_failed {
                    return fail(RESULT_ERROR_DEVICE_LOST);
                }
            }
            "copy" => {
                return (0, Vec::new(), state.machine.memory.at(all[0], second).unwrap().into());
            }
            "attach" => return state.attach(all[0], all[1]),
            "event" => {
                let is_quiet = |it: &mut State| {
                    it.sessions.get(&all[0]).is_some_and(|it| it.events.is_empty())
                };
                let mut state = self.wait(guard, Duration::from_millis(all[1]), is_quiet);
                return state.take_event(all[0]).unwrap_or(fail(RESULT_NOT_READY));
            }
            _ => return state.debug(name, all, &data),
        }
        words(&[])
    }
}
