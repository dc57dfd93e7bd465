//! Presents a snapshot or a core dump as a process and a device that can be looked at, and never move.

mod absent_host;
mod core_dump;
mod device;
mod frozen;
mod host;

use std::borrow::Borrow;
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use super::archive::{Blob, CHUNK, Reader};
use super::index::{BlobId, Focus, Index, Listed, Region, Stop};
use super::{Error, Result};
use crate::gpu::{Backend, CoreDump};
use crate::host::symbols::Frame;
use crate::host::{Host, Pid};

const FROZEN: &str = "this is a snapshot, which cannot run or be changed";
/// A larger file would keep gdb waiting, so its chunks are tested only as they are read.
const MAX_VERIFIED_SIZE: u64 = 256 << 20;
/// The most threads, code objects or listed waves. Each kind is searched for every one of them.
const MAX_ITEMS: usize = 1 << 16;

pub struct Opened {
    pub host: Box<dyn Host>,
    pub backend: Option<Box<dyn Backend>>,
    pub pid: Pid,
    pub stop: Stop,
    pub listed: Vec<Listed>,
    /// The frames of each thread of a Python program.
    pub stacks: Vec<(Pid, Vec<Frame>)>,
    /// Lines that tell the user what it is.
    pub notes: Vec<String>,
}

pub fn open(path: &Path) -> Result<Opened> {
    if let Some(dump) = core_dump::read(path) {
        return open_core_dump(dump?);
    }
    let (reader, index) = Reader::open::<Index>(path)?;
    if reader.size() <= MAX_VERIFIED_SIZE {
        reader.verify()?;
    }
    if index.pid <= 0 || index.threads.is_empty() || index.threads.iter().any(|it| it.tid <= 0) {
        return Err(reader.damaged("it names no process"));
    }
    let counts = index.gpu.iter().flat_map(|gpu| [gpu.code.len(), gpu.listed.len()]);
    if counts.chain([index.threads.len()]).any(|count| count > MAX_ITEMS) {
        return Err(reader.damaged(&format!("it has over {MAX_ITEMS} threads or code objects")));
    }
    let Index { pid, program, node, time, stop, left_out, .. } = &index;
    let program = program.path();
    let mut notes =
        vec![format!("snapshot of {} (pid {pid}), taken on {node} at {time}", program.display())];
    notes.extend(stop.fault.clone());
    notes.extend(unavailable(left_out));
    let (pid, stop) = (Pid::from_raw(*pid), stop.clone());
    let listed = index.gpu.as_ref().map(|gpu| gpu.listed.clone()).unwrap_or_default();
    let stacks = index.threads.iter().filter(|thread| !thread.frames.is_empty());
    let stacks = stacks.map(|thread| (Pid::from_raw(thread.tid), thread.frames.clone())).collect();
    let contents = Contents::new(reader, index);
    let backend = device::Stored::new(&contents)?.map(|it| frozen::backend(Box::new(it)));
    Ok(Opened {
        host: Box::new(host::Stored::new(contents)?),
        backend,
        pid,
        stop,
        listed,
        stacks,
        notes,
    })
}

fn unavailable(parts: &[impl Borrow<str>]) -> Option<String> {
    (!parts.is_empty()).then(|| format!("left out, and so unavailable: {}", parts.join(", ")))
}

/// Shows a dump at its first fault, or else in its first wave.
fn open_core_dump(CoreDump { mut device, faults, left_out }: CoreDump) -> Result<Opened> {
    let first = faults.first().map(|(wave, _)| *wave).or(device.waves().first().map(|it| it.id));
    let active = first.and_then(|wave| device.wave(wave)?.exec().ok());
    let fault = faults.first().map(|(_, fault)| fault);
    let lane = fault
        .and_then(|it| it.lanes.first())
        .or(active.and_then(|it| it.first()))
        .unwrap_or_default();
    let text = fault.map(|fault| match faults.len() - 1 {
        0 => fault.text.clone(),
        others => format!("{}; {others} more waves have failed", fault.text),
    });
    let notes =
        [Some(device.name()), text.clone(), unavailable(&left_out)].into_iter().flatten().collect();
    let (reader, index) = absent_host::snapshot()?;
    Ok(Opened {
        pid: Pid::from_raw(index.pid),
        host: Box::new(host::Stored::new(Contents::new(reader, index))?),
        backend: Some(frozen::backend(device)),
        stop: Stop {
            focus: first.map(|it| Focus::Wave(it.0)),
            signal: fault.map(|it| it.kind.signal().0),
            fault: text,
        },
        listed: first.map(|wave| Listed { wave: wave.0, lane: lane.0 }).into_iter().collect(),
        stacks: Vec::new(),
        notes,
    })
}

/// A blob, and a place among its chunks.
type ChunkId = (BlobId, u64);

#[derive(Debug)]
struct Contents {
    reader: Reader,
    index: Index,
    /// The chunk that was last read, since gdb reads a few bytes at a time.
    last: RefCell<Option<(ChunkId, Vec<u8>)>>,
}

impl Contents {
    fn new(reader: Reader, index: Index) -> Rc<Self> {
        Rc::new(Self { reader, index, last: RefCell::default() })
    }

    fn blob(&self, id: BlobId) -> Result<&Blob> {
        self.index.blobs.get(id).ok_or_else(|| self.reader.damaged("a part of it is missing"))
    }

    /// Returns how many leading bytes these regions, which are in order, have.
    fn read(&self, regions: &[Region], address: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while let Some(at) = address.checked_add(done as u64).filter(|_| done < buffer.len()) {
            let region = regions.get(regions.partition_point(|region| region.end() <= at));
            let Some(region) = region.filter(|it| (it.address..it.end()).contains(&at)) else {
                break;
            };
            let wanted = (buffer.len() - done).min((region.end() - at) as usize);
            let offset = region.offset.saturating_add(at - region.address);
            // gdb would say only that it cannot access the memory.
            let complain = |error: &Error| {
                crate::logging::tell(&crate::logging::printable(&format!("wavestub: {error}\n")))
            };
            let part = &mut buffer[done..done + wanted];
            done += match region.blob {
                Some(blob) => self.read_chunk(blob, offset, part).inspect_err(complain)?,
                None => {
                    part.fill(0);
                    wanted
                }
            };
        }
        Ok(done)
    }

    /// Reads at least one byte, and no further than its chunk goes.
    fn read_chunk(&self, id: BlobId, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let (key, mut last) = ((id, offset / CHUNK as u64), self.last.borrow_mut());
        let (_, chunk) = match last.take().filter(|(other, _)| *other == key) {
            Some(kept) => last.insert(kept),
            None => last.insert((key, self.reader.chunk(self.blob(id)?, key.1)?)),
        };
        let mut rest = chunk.get(offset as usize % CHUNK..).unwrap_or_default();
        let count = std::io::Read::read(&mut rest, buffer).ok().filter(|count| *count > 0);
        count.ok_or_else(|| self.reader.damaged("a region is longer than its bytes"))
    }
}
