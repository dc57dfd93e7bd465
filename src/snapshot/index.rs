//! What a snapshot says of itself. These types are format version 1: a field may be added if it has a
//! default, and none may change its name or meaning.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use super::archive::Blob;
use crate::gpu;
use crate::host::symbols::Frame;
use crate::isa::{Apertures, Axes, Cluster, Dim3, LaneMask, Register, WaveId, WaveInfo};

/// A place in [`Index::blobs`].
pub type BlobId = usize;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub writer: String,
    pub node: String,
    pub time: String,
    pub pid: i32,
    pub program: Name,
    pub auxiliary_vector: Vec<u8>,
    pub stop: Stop,
    pub threads: Vec<Thread>,
    pub memory: Vec<Region>,
    pub files: BTreeMap<Name, BlobId>,
    pub gpu: Option<Gpu>,
    /// What did not fit, in words for the user.
    pub left_out: Vec<String>,
    pub blobs: Vec<Blob>,
}

/// A path, with `%` and what is not printable ASCII written as `%XX`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    pub fn new(path: &Path) -> Self {
        const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');
        Self(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    /// A file's name with no `.` or doubled slash, so that all ways to write a path give one name.
    pub fn of_file(path: &Path) -> Self {
        Self::new(&path.components().collect::<PathBuf>())
    }

    pub fn path(&self) -> PathBuf {
        OsString::from_vec(percent_decode_str(&self.0).collect()).into()
    }
}

/// What gdb is shown first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stop {
    pub focus: Option<Focus>,
    /// A Linux signal number.
    pub signal: Option<i32>,
    /// What the device said of its fault.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Focus {
    Thread(i32),
    Wave(u64),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    pub tid: i32,
    pub name: Option<String>,
    pub core: Option<u32>,
    pub handle: Option<u64>,
    pub signal_info: Option<Vec<u8>>,
    /// The thread's registers, by their names in `xml-targets`.
    pub registers: BTreeMap<String, Vec<u8>>,
    /// In a Python program, the native frames and Python's, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

/// Memory whose bytes are in a blob, from `offset` on. With no blob they are zeros.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Region {
    pub address: u64,
    pub size: u64,
    pub blob: Option<BlobId>,
    pub offset: u64,
}

impl Region {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub isa: String,
    pub name: String,
    pub apertures: Option<Windows>,
    pub code: Vec<Code>,
    pub launches: Vec<Launch>,
    /// By their ids, where launches have come from, in words.
    #[serde(default)]
    pub launchers: BTreeMap<u64, String>,
    pub waves: Vec<Wave>,
    /// The waves that were threads, in gdb's order.
    pub listed: Vec<Listed>,
    pub memory: Vec<Region>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub wave: u64,
    /// The lane in focus.
    pub lane: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Windows {
    pub shared: Range<u64>,
    pub private: Range<u64>,
}

impl From<Apertures> for Windows {
    fn from(Apertures { shared, private }: Apertures) -> Self {
        Self { shared, private }
    }
}

impl From<Windows> for Apertures {
    fn from(Windows { shared, private }: Windows) -> Self {
        Self { shared, private }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Code {
    pub image: BlobId,
    pub bias: u64,
    pub target: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: u64,
    pub entry: u64,
    pub grid_dim: [u32; 3],
    pub block_dim: [u32; 3],
}

fn triple(Dim3 { x, y, z }: Dim3) -> [u32; 3] {
    [x, y, z]
}

impl From<gpu::Launch> for Launch {
    fn from(gpu::Launch { id, entry, grid_dim, block_dim }: gpu::Launch) -> Self {
        Self { id, entry, grid_dim: triple(grid_dim), block_dim: triple(block_dim) }
    }
}

impl From<Launch> for gpu::Launch {
    fn from(Launch { id, entry, grid_dim, block_dim }: Launch) -> Self {
        Self { id, entry, grid_dim: grid_dim.into(), block_dim: block_dim.into() }
    }
}

/// What is kept of every wave.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wave {
    pub id: u64,
    pub launch: Launch,
    pub block: [u32; 3],
    /// The cluster's position and its size.
    #[serde(default)]
    pub cluster: Option<[[u32; 3]; 2]>,
    pub axes: [u8; 3],
    pub index: u32,
    pub width: u8,
    pub lanes: u64,
    pub pc: Option<u64>,
    pub exec: Option<u64>,
    /// Each lane's PC; empty on a device with one PC for a wave.
    pub lane_pcs: Vec<Option<u64>>,
    pub apertures: Option<Windows>,
    /// The wave's [`State`], unless that was left out.
    pub state: Option<BlobId>,
    pub shared: Option<Region>,
    /// How much shared memory the launch has asked for.
    #[serde(default)]
    pub shared_size: Option<u64>,
    pub constant: Option<Region>,
}

impl Wave {
    /// The record of a wave, with nothing of what changes as it runs.
    pub fn new(info: &WaveInfo) -> Self {
        Self {
            id: info.id.0,
            launch: gpu::Launch::from(info).into(),
            block: triple(info.block),
            cluster: info.cluster.map(|cluster| [cluster.index, cluster.dim].map(triple)),
            axes: info.axes.order(),
            index: info.index,
            width: info.width,
            lanes: info.lanes.0,
            pc: None,
            exec: None,
            lane_pcs: Vec::new(),
            apertures: None,
            state: None,
            shared: None,
            shared_size: None,
            constant: None,
        }
    }

    /// The wave as the debugger describes it, or `None` if no wave can be so.
    pub fn info(&self) -> Option<WaveInfo> {
        let gpu::Launch { id: launch, entry, grid_dim, block_dim } = self.launch.into();
        Some(WaveInfo {
            id: WaveId(self.id),
            launch,
            entry,
            grid_dim,
            block_dim,
            block: self.block.into(),
            cluster: self.cluster.map(|[at, dim]| Cluster { index: at.into(), dim: dim.into() }),
            axes: Axes::ALL.into_iter().find(|axes| axes.order() == self.axes)?,
            index: self.index,
            width: Some(self.width).filter(|width| (1..=64).contains(width))?,
            lanes: LaneMask(self.lanes),
        })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub registers: Vec<Words>,
    pub private: Vec<Stack>,
    /// Each lane's return addresses, on a device that unwinds by itself.
    pub return_addresses: Option<Vec<Option<Vec<u64>>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum File {
    Scalar,
    Vector,
    Accumulator,
    Special,
}

impl File {
    pub fn of(register: Register) -> (Self, u16) {
        match register {
            Register::Scalar(number) => (Self::Scalar, number),
            Register::Vector(number) => (Self::Vector, number),
            Register::Accumulator(number) => (Self::Accumulator, number),
            Register::Special(number) => (Self::Special, number),
        }
    }
}

/// Registers in a row. With no lane, they are the same for all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Words {
    pub file: File,
    pub lane: Option<u8>,
    pub first: u16,
    pub values: Vec<u32>,
}

/// Private memory. With no lane, it is the same for all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stack {
    pub lane: Option<u8>,
    pub start: u64,
    pub bytes: Vec<u8>,
}
