//! A device as a file has kept it: in a snapshot, or in a vendor's core dump.

use super::{Fault, Launch, Launcher, LoadedCode, Result};
use crate::isa::{Apertures, Isa, WaveId, WaveInfo, WaveState};

/// The methods are as those of [`Device`](super::Device).
pub trait StoredDevice {
    fn isa(&self) -> &'static dyn Isa;

    fn name(&self) -> String;

    fn apertures(&self) -> Option<Apertures> {
        None
    }

    /// The names that compilers have for the code's targets.
    fn targets(&self) -> Vec<String>;

    /// Hands the code objects over.
    fn take_code(&mut self) -> Vec<LoadedCode>;

    fn waves(&self) -> Vec<WaveInfo>;

    fn wave(&mut self, id: WaveId) -> Option<Box<dyn WaveState + '_>>;

    fn launches(&self) -> Vec<Launch> {
        Launch::of(&self.waves())
    }

    fn launcher(&self, launch: u64) -> Launcher;

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<usize>;
}

/// A vendor's core dump, which has a device and no host.
pub struct CoreDump {
    pub device: Box<dyn StoredDevice>,
    /// The waves that have failed, in the order of their grids.
    pub faults: Vec<(WaveId, Fault)>,
    /// The kinds of memory that it lacks, in words for the user.
    pub left_out: Vec<&'static str>,
}

/// A file's contents, for as long as they are needed.
pub type FileBytes = Box<dyn AsRef<[u8]>>;

/// How a vendor's core dumps are read.
pub struct CoreFormat {
    /// Whether a file that begins with these bytes is one.
    pub is_one: fn(&[u8]) -> bool,
    /// The error says what is damaged.
    pub read: fn(FileBytes) -> std::result::Result<CoreDump, String>,
}
