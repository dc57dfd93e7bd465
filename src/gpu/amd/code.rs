//! The code objects that the runtime has loaded, and the breakpoints in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::{Object, ObjectSegment};

use super::abi::{self, CodeObjectId};
use super::architecture::{Architecture, Word};
use super::library::{Attachment, Location};
use crate::gpu::driver::breakpoints;
use crate::gpu::driver::code_uri::{self, Unreadable};
use crate::gpu::{CodeId, Error, Event, LoadedCode, Result};
use crate::isa::amdgpu::target::Target;

struct Loaded {
    extent: Range<u64>,
    architecture: Architecture,
}

#[derive(Default)]
pub struct Code {
    /// The library's code objects, with `None` for one that is unreadable or not debugged.
    objects: BTreeMap<CodeObjectId, Option<Loaded>>,
    /// What each breakpoint has replaced.
    breakpoints: BTreeMap<u64, Word>,
}

impl Code {
    /// Compares the library's list with ours. `agents` are the kinds of GPU that it debugs.
    pub fn refresh(&mut self, process: &Attachment, agents: &[Architecture]) -> Result<Vec<Event>> {
        let listed = process.code_objects()?;
        let mut events = Vec::new();
        for (id, gone) in self.objects.extract_if(.., |id, _| !listed.contains(id)) {
            let Some(gone) = gone else { continue };
            self.breakpoints.retain(|address, _| !gone.extent.contains(address));
            events.push(Event::CodeUnloaded(CodeId(id.0)));
        }
        for id in listed {
            if self.objects.contains_key(&id) {
                continue;
            }
            let uri = process.library.text(id, abi::CODE_OBJECT_INFO_URI_NAME)?;
            let bias = process.library.info(id, abi::CODE_OBJECT_INFO_LOAD_ADDRESS)? as u64;
            match fetch(process, &uri).and_then(|image| Ok((place(&image, bias, agents)?, image))) {
                Ok((loaded, image)) => {
                    let code = LoadedCode { id: CodeId(id.0), image: image.into(), bias };
                    if loaded.is_some() {
                        events.push(Event::CodeLoaded(code));
                    }
                    self.objects.insert(id, loaded);
                }
                Err(cause) => {
                    let uri = String::from_utf8_lossy(&uri);
                    events.push(Event::Message(format!("cannot read the GPU code {uri}: {cause}")));
                    self.objects.insert(id, None);
                }
            }
        }
        Ok(events)
    }

    pub fn architecture_at(&self, address: u64) -> Result<Architecture> {
        let holder = self.objects.values().flatten().find(|code| code.extent.contains(&address));
        let nothing = || Error::Request(format!("there is no GPU code at {address:#x}"));
        holder.map(|code| code.architecture).ok_or_else(nothing)
    }

    /// What the breakpoint at this address has replaced, if there is one.
    pub fn under_breakpoint(&self, address: u64) -> Option<Word> {
        self.breakpoints.get(&address).copied()
    }

    pub fn insert_breakpoint(&mut self, process: &Attachment, address: u64) -> Result<()> {
        if self.breakpoints.contains_key(&address) {
            return Ok(());
        }
        let (trap, mut original) = (self.architecture_at(address)?.trap, Word::default());
        let is_inserted = address.is_multiple_of(trap.len() as u64)
            && process.read(Location::global(address), &mut original)? == trap.len()
            && process.write(Location::global(address), &trap)? == trap.len();
        if !is_inserted {
            return Err(Error::Request(format!("no GPU breakpoint can be put at {address:#x}")));
        }
        self.breakpoints.insert(address, original);
        Ok(())
    }

    /// Removes a breakpoint, directly through `/proc` if the library has failed.
    pub fn remove_breakpoint(&mut self, process: &Attachment, address: u64) {
        if let Some(original) = self.breakpoints.remove(&address)
            && process.write(Location::global(address), &original).is_err()
        {
            let _ = process.client.memory.write_at(&original, address);
        }
    }

    pub fn remove_all_breakpoints(&mut self, process: &Attachment) {
        while let Some((&address, _)) = self.breakpoints.first_key_value() {
            self.remove_breakpoint(process, address);
        }
    }

    /// Turns bytes read from `address` into those that the program would have.
    pub fn hide(&self, address: u64, bytes: &mut [u8]) {
        breakpoints::hide(&self.breakpoints, address, bytes, |_, original| *original);
    }

    /// Up to `size` bytes of code, as the compiler made them.
    pub fn read(&self, process: &Attachment, address: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        let count = process.read(Location::global(address), &mut bytes)?;
        bytes.truncate(count);
        self.hide(address, &mut bytes);
        Ok(bytes)
    }
}

fn fetch(process: &Attachment, uri: &[u8]) -> std::result::Result<Vec<u8>, Unreadable> {
    code_uri::fetch(process.client.pid, uri, |address, buffer| {
        let count = process.read(Location::global(address), buffer).map_err(|it| it.text)?;
        Ok(count == buffer.len())
    })
}

/// A code object's addresses and GPU, or `None` if that GPU is not debugged.
fn place(
    image: &[u8],
    bias: u64,
    agents: &[Architecture],
) -> std::result::Result<Option<Loaded>, Unreadable> {
    let file = object::File::parse(image)?;
    let end = file.segments().map(|s| s.address().saturating_add(s.size())).max().unwrap_or(0);
    let Ok(target) = Target::of(image) else { return Ok(None) };
    // Code for a generic target names no GPU, and a generation has one breakpoint instruction.
    let exact = agents.iter().find(|agent| agent.target.machine() == target.machine());
    let related = || agents.iter().find(|agent| agent.target.generation() == target.generation());
    let extent = bias..bias.saturating_add(end);
    Ok(exact.or_else(related).map(|&architecture| Loaded { extent, architecture }))
}
