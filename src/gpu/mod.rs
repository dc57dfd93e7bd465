//! GPUs as the debugger sees them: the [`Device`] trait, and the back ends under it.
//!
//! The trait follows what hardware can do. A device runs or is suspended as a whole, and waves
//! can be examined only while it is suspended. One stop may carry thousands of waves. A step is
//! slow, so stepping is asked for by goal and not by instruction.

pub mod amd;
mod api;
pub mod callers;
mod compatibility;
mod driver;
#[cfg(test)]
pub mod fake;
mod fault_watch;
mod history;
pub mod intel;
mod kind;
pub mod nvidia;
mod program;
mod queues;
mod run;
mod sanitizer;
mod select;
pub mod sim;
mod stored;
mod vendor;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;

use crate::diagnosis::{Finding, Status};
use crate::isa::{self, Apertures, Bundle, Dim3, Isa, WaveId, WaveInfo, WaveState};
pub use api::{Api, GridArguments, QueueUse};
pub use fault_watch::{Alarm, FAULT_WATCH_VARIABLE, FaultWatch, Keeper};
pub use history::{Direction, History, HistoryExtent, Landmark};
pub use kind::{Kind, Request};
pub use program::{AttachKind, Program};
pub use queues::{Argument, Completion, Extent, Naming, Queues, Submission, WorkKind};
pub use run::{
    Access, Fault, FaultKind, Reason, Resume, Step, Stop, TransferHit, Watch, WatchId, Waves,
};
pub use sanitizer::{
    Act, Check, Checks, Deed, HostCall, NamedArray, Proviso, SOURCE_READER, Site, SourceReader,
    Subscript, SubscriptQuery, Violation,
};
pub use select::{BackendId, Backends, Choice, examine, examine_all};
pub use stored::{CoreDump, CoreFormat, FileBytes, StoredDevice};
pub use vendor::{HELPER_VARIABLE, Vendor};

/// The hardware back ends. Where a program could be for several, the first is taken.
pub const VENDORS: &[&Vendor] = &[&nvidia::VENDOR, &amd::VENDOR, &intel::VENDOR];

/// The interfaces whose calls the debugger can follow.
pub const APIS: &[&Api] = &[&sim::HIP, &nvidia::RUNTIME_API, &nvidia::DRIVER_API, &intel::API];

/// A failure, by how much it costs. The text is shown to the user. A device that is lost during a
/// call on a wave also says so in its next [`Device::poll`], which is when it lets go of the
/// program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request failed; the device is as it was.
    #[error("{0}")]
    Request(String),
    /// The device cannot be debugged any more. Host debugging goes on.
    #[error("{0}")]
    Lost(String),
}

impl Error {
    /// Turns a failure into the loss of the device. Run control cannot be left half done, so every
    /// failure there is one.
    fn lost(self) -> Self {
        Self::Lost(self.to_string())
    }

    fn wave_ended() -> Self {
        Self::Request("the wave has ended".into())
    }

    fn running() -> Self {
        Self::Request("the GPU is running".into())
    }
}

impl From<Error> for isa::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Request(text) => Self::Refused(text),
            Error::Lost(text) => Self::Lost(text),
        }
    }
}

impl From<isa::Error> for Error {
    fn from(error: isa::Error) -> Self {
        match error {
            isa::Error::Lost(text) => Self::Lost(text),
            error => Self::Request(error.to_string()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// What to tell the user of the findings that are not good, if any are not.
fn complaints(gpu: &str, is_usable: bool, findings: &[Finding]) -> Option<String> {
    let bad = findings.iter().filter(|finding| finding.status != Status::Ok);
    let lines: String = bad.map(|finding| format!("\n{finding}")).collect();
    let outcome = match is_usable {
        true => "may not be debugged in full",
        false => "cannot be debugged, but host debugging goes on",
    };
    let lines = lines.replace('\n', "\n  ");
    (!lines.is_empty()).then(|| format!("kernels on the {gpu} {outcome}:{lines}"))
}

/// Why a vendor's library could not be opened, in the loader's words.
fn loader_complaint(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or(error.to_string(), ToString::to_string)
}

/// What the server's one thread should sleep on for a back end's sake.
#[derive(Debug, Default)]
pub struct Wakeups<'a> {
    pub readable: Vec<BorrowedFd<'a>>,
    /// The longest that the thread may sleep; zero while there is work to do.
    pub within: Option<Duration>,
}

impl Wakeups<'_> {
    pub fn no_later_than(&mut self, delay: Duration) {
        self.within = Some(self.within.map_or(delay, |other| other.min(delay)));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The launches that have begun to run.
    pub launched: u64,
    /// Those that the back end could not run, although a real GPU might.
    pub refused: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.launched += other.launched;
        self.refused += other.refused;
    }
}

/// One kind of GPU support, alive for the whole server. It gives each process a [`Device`].
pub trait Backend {
    fn isa(&self) -> &'static dyn Isa;

    /// Fails if the server should not even start, when the user has asked for this back end by
    /// name.
    fn require(&self) -> Result<()> {
        Ok(())
    }

    /// Takes in the program that the next [`Backend::check`] is for.
    fn expect(&mut self, _program: &Path) {}

    /// The doctor's findings on whether this machine can debug these GPUs. Nothing is changed.
    fn check(&mut self) -> Vec<Finding>;

    /// Whether the back end is worth trying although [`Backend::check`] has found a problem.
    fn may_work_despite_problems(&self) -> bool {
        false
    }

    /// Makes the checks that leave this process unfit to debug a GPU.
    fn probe(&mut self) -> Vec<Finding> {
        Vec::new()
    }

    /// The names that compilers have for this machine's GPUs, as far as they are known.
    fn targets(&self) -> Vec<String>;

    /// Variables to set in a program that is about to start, given the environment it would have.
    fn environment(
        &mut self,
        _inherited: &[(OsString, OsString)],
    ) -> Result<Vec<(OsString, OsString)>> {
        Ok(Vec::new())
    }

    /// Starts debugging a process's GPU work, whether it has begun any or not. The device starts
    /// out suspended, and raises [`Event::CodeLoaded`] for code that is already there.
    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>>;

    /// Adds what [`Backend::serve`] waits for.
    fn wakeups<'a>(&'a self, _wakeups: &mut Wakeups<'a>) {}

    /// Does a bounded piece of the work that belongs to no open device, without blocking.
    fn serve(&mut self) {}

    /// What checks have found in processes with no open device. The launch in question does not end
    /// before the next [`Backend::serve`].
    fn take_violations(&mut self) -> Vec<(Pid, Fault)> {
        Vec::new()
    }

    /// What is still allocated in the processes that have ended, and in one that is `ending`.
    fn take_leaks(&self, _ending: Option<Pid>) -> Vec<Fault> {
        Vec::new()
    }

    /// How far a launch has got, if such a back end is running one.
    fn progress(&self) -> Option<String> {
        None
    }

    /// How many launches there have been, if the back end runs them itself.
    fn tally(&self) -> Tally {
        Tally::default()
    }

    /// The live processes that have called on such a back end.
    fn users(&self) -> Vec<Pid> {
        Vec::new()
    }

    /// The processes with no open device in which a fault waits for [`Backend::open`].
    fn held_faults(&self) -> Vec<Pid> {
        Vec::new()
    }

    /// Lets such a fault take its course.
    fn release_fault(&mut self, _pid: Pid) {}

    /// Whether [`Backend::environment`] would work in a process, which has yet to run its program.
    fn reaches(&self, _pid: Pid) -> bool {
        true
    }

    /// Whether a program that is no longer debugged would lose its GPU if the server exited.
    fn is_needed(&self) -> bool {
        false
    }
}

/// Names a loaded code object. A device never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeId(pub u64);

/// A code object in a device's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedCode {
    pub id: CodeId,
    pub image: Arc<[u8]>,
    /// What to add to the image's addresses.
    pub bias: u64,
}

/// A kernel launch that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Equal to [`WaveInfo::launch`].
    pub id: u64,
    pub entry: u64,
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
}

impl From<&WaveInfo> for Launch {
    fn from(&WaveInfo { launch: id, entry, grid_dim, block_dim, .. }: &WaveInfo) -> Self {
        Self { id, entry, grid_dim, block_dim }
    }
}

impl Launch {
    /// The launches that these waves belong to.
    pub fn of(waves: &[WaveInfo]) -> Vec<Self> {
        let mut launches = BTreeMap::new();
        for wave in waves.iter().filter(|wave| wave.is_placed()) {
            launches.entry(wave.launch).or_insert(wave.into());
        }
        launches.into_values().collect()
    }
}

/// What a device knows of where a launch has come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Some call of the host's.
    Host,
    /// The call that [`Device::tag_next_launch`] was told of.
    Tagged(usize),
    /// A kernel, with its launch if the device has and names that.
    Kernel(Option<Launch>),
    /// What was said of it when a snapshot was taken.
    Described(String),
}

#[derive(Clone, Debug)]
pub enum Event {
    /// None of this code runs, and the call that loads it does not return, until
    /// [`Device::acknowledge`]. An id comes again when more of its functions have been loaded.
    CodeLoaded(LoadedCode),
    /// The breakpoints in this code are gone with it. Its addresses may be used again only after
    /// [`Device::acknowledge`].
    CodeUnloaded(CodeId),
    /// From now on [`Device::hit_hook`] must hear of each host thread that reaches one of these
    /// addresses. None does until [`Device::acknowledge`].
    Hooks(Vec<u64>),
    /// The device has suspended itself because of these waves.
    Stopped(Vec<Stop>),
    /// The device has suspended itself because the [`Waves::Only`] that were resumed have had their
    /// turn: they wait at a barrier for waves that are held, or have run for a while.
    Stalled { at_barrier: bool },
    /// A transfer has moved all its bytes, and the device runs on. No later work of the transfer's
    /// stream starts until [`Watchpoints::release_transfer`].
    TransferHit(TransferHit),
    /// The device has suspended itself on its way through its [`History`].
    Landmark(Landmark),
    /// A line for the user.
    Message(String),
}

/// The GPU work of one process. All calls come from one thread.
pub trait Device {
    /// The device's name for the user, as in `software GPU (gfx90a)`.
    fn name(&self) -> String;

    /// The apertures, if they are the same for all waves and known before there is one.
    fn apertures(&self) -> Option<Apertures>;

    /// Which image of a bundle this device would load.
    fn choose(&self, bundle: &Bundle) -> Option<usize>;

    /// Promises the bias at which this image will be loaded, if the device has a say in it. Each
    /// promise serves one load of these bytes. From now on the image's data can be read and
    /// written there, and breakpoints set in it.
    fn reserve(&mut self, _image: &Arc<[u8]>) -> Option<u64> {
        None
    }

    /// The address in the program of the bundle that some code was loaded from, if that is known.
    fn origin(&self, _code: CodeId) -> Option<u64> {
        None
    }

    /// The other form of an address that only the device can have code at, if the device takes it
    /// in two. A wave shows its PC in the form of the last breakpoint that it has reported.
    fn other_form(&self, _address: u64) -> Option<u64> {
        None
    }

    /// Whether [`Device::attach_driver`] should be called each time that the program's libraries change.
    fn awaits_library(&self) -> bool {
        false
    }

    /// Attaches to the driver in the program, if its library is there.
    fn attach_driver(
        &mut self,
        _program: &mut dyn Program,
        _attach_kind: AttachKind,
    ) -> Result<()> {
        Ok(())
    }

    /// Detaches from the driver in the program, just before [`Device::detach`].
    fn detach_driver(&mut self, _program: &mut dyn Program) -> Result<()> {
        Ok(())
    }

    /// Has a detach leave a failed kernel as it is, for a [`FaultWatch`] to deliver.
    fn keep_fault(&mut self, _: std::rc::Weak<Keeper>) {}

    /// Takes in that a host thread has reached one of the [`Event::Hooks`].
    fn hit_hook(&mut self, _address: u64) -> Result<()> {
        Ok(())
    }

    /// Whether the threads that have reached a hook must still wait there.
    fn holds_host(&self) -> bool {
        false
    }

    /// The hook that ends the process at once. A child of `vfork` may come there too.
    fn exit_hook(&self) -> Option<u64> {
        None
    }

    /// Whether a fault has stopped the device for good, so that [`Device::resume`] would end the
    /// program.
    fn has_failed(&self) -> bool {
        false
    }

    /// Whether a kernel is one with which the runtime does work of its own, such as a copy.
    fn is_runtime_kernel(&self, _symbol: &str) -> bool {
        false
    }

    /// How many steps of one wave take a few seconds.
    fn steps_per_turn(&self) -> usize {
        1000
    }

    /// Whether [`Waves::AllBut`] may name any wave.
    fn can_hold_waves(&self) -> bool {
        true
    }

    /// Whether the device's memory lies in host mappings that the host's threads cannot access,
    /// where a debugger reads zeros.
    fn hides_in_host(&self) -> bool {
        false
    }

    /// Adds what [`Device::poll`] waits for.
    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>);

    /// Does a bounded piece of work, without blocking, and returns the next event if there is one.
    /// It is called whether the device runs or not, and whether host threads run or not.
    fn poll(&mut self) -> Result<Option<Event>>;

    /// Acknowledges the oldest [`Event`] that waits for it.
    fn acknowledge(&mut self) -> Result<()>;

    /// Holds every wave, and starts no new one. Returns the stops that were not yet reported.
    /// Does nothing to a suspended device.
    fn suspend(&mut self) -> Result<Vec<Stop>>;

    /// Lets a suspended device go on. A wave that reported a breakpoint, or ended a step on one,
    /// passes it once. A wave that reported a fault takes it: its launch fails as it would have
    /// with no debugger, unless that is a [`Violation`] which is not fatal.
    fn resume(&mut self, resume: &Resume) -> Result<()>;

    /// The waves of a suspended device, in a stable order; an error if the device runs.
    fn waves(&mut self) -> Result<Vec<WaveInfo>>;

    /// One wave of a suspended device; an error if it has ended.
    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>>;

    fn launches(&mut self) -> Result<Vec<Launch>>;

    /// Takes in that a host thread is about to launch a kernel.
    fn tag_next_launch(&mut self, _thread: Pid, _tag: usize) {}

    fn launcher(&self, _launch: u64) -> Launcher {
        Launcher::Host
    }

    /// Reads global memory that the device owns, suspended or not. Returns how many leading bytes
    /// it owns and has read: zero means that the host should be asked.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize>;

    /// Whether a read may give an old value while the device runs.
    fn caches_reads(&self) -> bool {
        false
    }

    /// Writes global memory that the device owns. The result is as for [`Device::read`].
    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize>;

    /// The length and text of an instruction, where the driver can tell more than the ISA.
    fn disassemble(&mut self, _address: u64) -> Option<(usize, String)> {
        None
    }

    /// Inserts a breakpoint. Inserting twice, or removing what is not there, is no error. Reads
    /// never show a breakpoint.
    fn insert_breakpoint(&mut self, address: u64) -> Result<()>;

    fn remove_breakpoint(&mut self, address: u64) -> Result<()>;

    fn watchpoints(&mut self) -> Option<&mut dyn Watchpoints> {
        None
    }

    /// How the program's work is followed, on a device that has no [`Watchpoints`].
    fn queues(&self) -> Option<&'static Queues> {
        None
    }

    /// Whether kernels can write to an address, be the memory the device's or the host's.
    fn reaches(&mut self, address: u64) -> bool {
        self.read(address, &mut [0]) != Ok(0)
    }

    fn history(&mut self) -> Option<&mut dyn History> {
        None
    }

    /// Whether the device shows a moment of its [`History`].
    fn is_in_past(&self) -> bool {
        false
    }

    /// Removes all breakpoints and watchpoints and lets the program's GPU work go on undebugged.
    /// A device whose process has ended, or has called `exec`, is simply dropped.
    fn detach(self: Box<Self>) -> Result<()>;
}

/// Data breakpoints. One that is accepted is never missed.
pub trait Watchpoints {
    fn insert(&mut self, watch: Watch) -> Result<WatchId>;

    fn remove(&mut self, id: WatchId) -> Result<()>;

    /// Lets the stream of the oldest [`Event::TransferHit`] that is still held go on.
    fn release_transfer(&mut self) {}
}
