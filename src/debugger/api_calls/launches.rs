//! Logs the host's stack at each launch.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::functions::Function;
use crate::bytes::little_endian;
use crate::debugger::gpu::{Inspector, Sizes};
use crate::gpu::GridArguments;
use crate::host::python::Python;
use crate::host::symbols::{Frame, Site};
use crate::host::unwind::Unwinder;
use crate::host::{Host, ThreadId, arch};
use crate::isa::Dim3;

const MAX_KNOWN: usize = 1 << 14;
/// The most bytes of a stack that are read to recognize it.
const MAX_SPAN: u64 = 1 << 20;
/// Python's frames may take this long, and besides one part in so many of the program's time.
const PYTHON_TIME: Duration = Duration::from_secs(3);
const PYTHON_SHARE: u32 = 10;

/// The stacks that have been unwound, by their innermost callers' PCs and stack pointers. To
/// compare return addresses is far quicker than to unwind again.
#[derive(Default)]
pub struct KnownStacks {
    by_caller: HashMap<(u64, u64), Vec<Known>>,
    count: usize,
    /// Looked for with the first stack.
    python: Option<Interpreter>,
}

/// Reading Python's frames takes ten times as long as the rest of a launch, so the time is rationed.
struct Interpreter {
    python: Python,
    since: Instant,
    spent: Duration,
    /// The user has asked for launches that wait for their kernels, and so for their exact origins.
    is_unrationed: bool,
}

impl Interpreter {
    fn of(host: &dyn Host, thread: ThreadId) -> Option<Self> {
        let python = Python::of(thread)?;
        let is_blocking = |(name, value): &(OsString, OsString)| {
            name.as_encoded_bytes().ends_with(b"_LAUNCH_BLOCKING") && value != "0"
        };
        let is_unrationed = host.environment(thread.pid).iter().any(is_blocking);
        Some(Self { python, since: Instant::now(), spent: Duration::ZERO, is_unrationed })
    }

    fn merge(&mut self, host: &mut dyn Host, thread: ThreadId, native: &[Site]) -> Vec<Site> {
        let start = Instant::now();
        let is_allowed = self.spent < PYTHON_TIME + self.since.elapsed() / PYTHON_SHARE;
        let runs = match is_allowed || self.is_unrationed {
            true => self.python.threads().runs(host, thread),
            false => vec![vec![Frame::named("(Python code that was not read)")]],
        };
        self.spent += start.elapsed();
        self.python.merge(native, runs)
    }
}

impl KnownStacks {
    /// The tag in the log of launches for the stack of a thread that is at a function's first
    /// instruction, and will return to `caller`.
    pub fn tag(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        caller: (u64, u64),
        inspector: &mut Inspector,
    ) -> Option<usize> {
        if self.count >= MAX_KNOWN {
            self.forget();
        }
        if self.count == 0 && self.python.is_none() {
            self.python = Interpreter::of(host, thread);
        }
        let all = self.by_caller.entry(caller).or_default();
        let place = match all.iter().position(|it| it.is_there(host, thread)) {
            Some(place) => place,
            None => {
                let mut stack = Unwinder::new(host, thread).unwind(host, thread);
                let sites = stack.sites.get(1..)?.to_vec();
                all.push(Known { returns: stack.returns.split_off(1), sites, tag: None });
                self.count += 1;
                all.len() - 1
            }
        };
        let Known { sites, tag, .. } = &mut all[place];
        if tag.is_none() {
            // One native stack may run any Python code.
            if let Some(it) = self.python.as_mut().filter(|it| it.python.runs_in(sites)) {
                return inspector.launch_log.tag(&it.merge(host, thread, sites));
            }
            *tag = inspector.launch_log.tag(sites);
        }
        *tag
    }

    /// Takes in that code may have moved.
    pub fn forget(&mut self) {
        (self.by_caller, self.count) = Default::default();
    }
}

struct Known {
    /// Each caller's PC and stack pointer.
    returns: Vec<(u64, u64)>,
    sites: Vec<Site>,
    tag: Option<usize>,
}

impl Known {
    fn is_there(&self, host: &dyn Host, thread: ThreadId) -> bool {
        let (Some(first), Some(last)) = (self.returns.first(), self.returns.last()) else {
            return false;
        };
        let start = arch::return_slot(first.1);
        let mut bytes = vec![0; last.1.saturating_sub(start).min(MAX_SPAN) as usize];
        host.read_exact(thread.pid, start, &mut bytes).is_ok()
            && self.returns.iter().all(|&(pc, stack)| {
                let slot = bytes.get(arch::return_slot(stack).wrapping_sub(start) as usize..);
                slot.and_then(|it| it.get(..8)).map(little_endian) == Some(pc)
            })
    }
}

/// The thread is at the first instruction of a function that launches.
pub fn note(
    host: &mut dyn Host,
    thread: ThreadId,
    function: &Function,
    stacks: &mut KnownStacks,
    inspector: &mut Inspector,
) -> Option<()> {
    let caller =
        arch::return_place(host, thread).ok().filter(|it| !function.library.contains(&it.0))?;
    let tag = stacks.tag(host, thread, caller, inspector)?;
    inspector.launch_log.note(tag, sizes(host, thread, function.grid?));
    inspector.device.raw_mut().tag_next_launch(thread.tid, tag);
    Some(())
}

fn sizes(host: &mut dyn Host, thread: ThreadId, form: GridArguments) -> Option<Sizes> {
    let [first, a, b, c, d, e, f] =
        std::array::from_fn(|index| arch::argument(host, thread, index).unwrap_or(0));
    let numbers = match form {
        GridArguments::Structures => [a, a >> 32, b, c, c >> 32, d],
        GridArguments::Numbers => [a, b, c, d, e, f],
        GridArguments::Pointer => {
            let mut bytes = [[0; 4]; 6];
            host.read_exact(thread.pid, first, bytes.as_flattened_mut()).ok()?;
            bytes.map(|number| little_endian(&number))
        }
        GridArguments::Unknown => return None,
    };
    let [a, b, c, d, e, f] = numbers.map(|number| number as u32);
    Some((Dim3::new(a, b, c), Dim3::new(d, e, f)))
}
