//! Running backwards, on a device that keeps a history.

use super::WatchId;
use crate::isa::WaveId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Forward,
    Backward,
}

/// What a device has done, through which a resume can take it in either direction.
///
/// In the past all waves move in the order in which they once ran, so none can be held. Under
/// [`super::Waves::Only`] the others merely pass their breakpoints. Nothing can be written, and
/// the program's calls wait.
pub trait History {
    /// Sets the direction of the resumes that follow. Turning backward leaves the present, unless
    /// there is no history.
    fn turn(&mut self, direction: Direction);

    /// Remembers this moment of the past, with a wave that stands on a breakpoint as having reported it.
    fn mark(&mut self, wave: WaveId);

    fn return_to_mark(&mut self);

    /// Goes to the present with no stop on the way, and raises [`Landmark::Present`].
    fn return_to_present(&mut self);

    /// The oldest history is forgotten once all of it takes more bytes than this.
    fn set_limit(&mut self, bytes: u64);

    fn extent(&self) -> HistoryExtent;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HistoryExtent {
    /// How many instructions of waves the history has, and how many of those are ahead of the device.
    pub instructions: u64,
    pub ahead: u64,
    pub bytes: u64,
    pub limit: u64,
}

/// Where a device has suspended itself in its history, for no reason of a wave's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Landmark {
    /// The history goes back no further.
    Start,
    /// The wave that is stepped backwards has executed nothing yet.
    StartOfWave,
    /// Something other than a wave has changed these watchpoints' memory here.
    Change(Vec<WatchId>),
    /// The device is live again. These waves will report once more what they have stopped for.
    Present(Vec<WaveId>),
}
