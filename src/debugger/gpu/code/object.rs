//! One code object of a process, loaded or not.

use std::path::PathBuf;

use super::likeness::Signature;
use crate::gpu::CodeId;
use crate::shadow::{CodeMap, Placed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadState {
    /// Listed at a made-up address, so that breakpoints can be set in the code.
    Placeholder,
    /// The device has promised to load the code here.
    Reserved,
    Loaded(CodeId),
    /// Listed where it was, since its file is still part of the program, or a wave is shown on its
    /// tombstone.
    Unloaded,
}

/// A host file that holds GPU code, and the bias at which it is loaded.
pub type Source = (PathBuf, u64);

pub struct CodeObject {
    /// The shadow's file name.
    pub name: String,
    pub placed: Placed,
    pub state: LoadState,
    pub source: Option<Source>,
    pub signature: Signature,
    /// The address of the bundle that the code was loaded from, if the device tells.
    pub origin: Option<u64>,
}

impl CodeObject {
    pub fn is_on_device(&self) -> bool {
        matches!(self.state, LoadState::Reserved | LoadState::Loaded(_))
    }
}

/// The one among the objects of a map that has this address.
pub fn object_at<'a>(
    objects: &'a [CodeObject],
    map: &CodeMap,
    address: u64,
) -> Option<&'a CodeObject> {
    let placed = map.find(address)?;
    objects.iter().find(|object| object.placed.is(placed))
}
