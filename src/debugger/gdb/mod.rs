//! What is gdb's and not the target's: guesses at its intent, and what is made up for its sake.

mod intent;
mod libraries;
mod link_map;
mod recovery;
mod selection;
mod solib_event;

pub use intent::{LastResume, OwnHalts};
pub use libraries::{LibraryList, list_libraries, scan_libraries, shadow_file};
pub use link_map::FakeLinkMaps;
pub use recovery::Recovery;
pub use selection::Selection;
pub use solib_event::{SolibEventThread, library_messenger};

use crate::host::ThreadId;

/// What one client can and cannot do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// The client reads target descriptions and XML lists.
    pub reads_xml: bool,
    /// The client tells bfloat16 from half in debug information.
    pub knows_bfloat16: bool,
    /// The client reads the list of libraries whenever it is told to, whatever probes the loader has.
    pub ignores_probes: bool,
    /// The client does not say whose memory it means, so it is shown only the wave that has just
    /// stopped.
    pub has_one_view: bool,
    /// The client keeps the memory that it has read even after it has written a register.
    pub keeps_memory: bool,
}

/// The parts that begin afresh with each connection.
#[derive(Debug, Default)]
pub struct GdbState {
    pub quirks: Quirks,
    pub last_resume: LastResume,
    pub own_halts: OwnHalts,
    pub recovery: Recovery,
    pub link_maps: FakeLinkMaps,
    pub solib_thread: Option<SolibEventThread>,
}

impl GdbState {
    pub fn solib_thread_id(&self) -> Option<ThreadId> {
        self.solib_thread.as_ref().map(SolibEventThread::id)
    }
}
