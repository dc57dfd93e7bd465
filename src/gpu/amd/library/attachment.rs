//! The library's calls about one process.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::rc::Rc;

use super::{FIRST_TO_CONVERT_IN_PROCESS, Library, Location, Outcome, take, unless};
use crate::gpu::amd::abi::{self, Given};
use crate::gpu::amd::client::Client;

/// A process that the library is attached to, until this is dropped.
pub struct Attachment {
    pub library: Rc<Library>,
    pub id: abi::ProcessId,
    pub client: Rc<Client>,
    notifier: i32,
}

impl Attachment {
    pub fn new(library: Rc<Library>, client: Client) -> Outcome<Self> {
        let client = Rc::new(client);
        let id = ask!(&library, process_attach(Rc::as_ptr(&client).cast_mut().cast()));
        let id = id.inspect_err(|_| {
            if library.check().is_err() {
                library.finalize();
            }
        })?;
        let mut this = Self { library, id, client, notifier: -1 };
        this.notifier = this.library.info(id, abi::PROCESS_INFO_NOTIFIER)?;
        Ok(this)
    }

    /// A descriptor that is readable when there may be events, and that never blocks.
    pub fn notifier(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the library keeps it open until the process is detached, which after a fatal
        // error another attachment may have brought about.
        self.library.check().is_ok().then(|| unsafe { BorrowedFd::borrow_raw(self.notifier) })
    }

    pub fn set_progress(&self, progress: u32) -> Outcome<()> {
        call!(&self.library, process_set_progress(self.id, progress))
    }

    pub fn set_wave_creation(&self, creation: u32) -> Outcome<()> {
        call!(&self.library, process_set_wave_creation(self.id, creation))
    }

    pub fn make_memory_precise(&self) -> Outcome<()> {
        call!(&self.library, set_memory_precision(self.id, abi::MEMORY_PRECISION_PRECISE))
    }

    /// An event and its kind.
    pub fn next_event(&self) -> Outcome<Option<(abi::EventId, u32)>> {
        let mut event = abi::EventId::default();
        let kind = ask!(&self.library, process_next_pending_event(self.id, &mut event))?;
        Ok((kind != abi::EVENT_KIND_NONE).then_some((event, kind)))
    }

    /// After a fatal error, takes what events the library still gives. It would leave a wave halted
    /// whose stop it has not reported, and the program waiting for ever.
    fn discard_events(&self) {
        let (functions, mut event, mut kind) = (&self.library.functions, Default::default(), 0);
        while !self.library.is_finalized.get()
            // SAFETY: both results have room. The library checks handles, and its own state.
            && unsafe {
                (functions.process_next_pending_event)(self.id, &mut event, &mut kind)
                    == abi::STATUS_SUCCESS
                    && kind != abi::EVENT_KIND_NONE
                    && (functions.event_processed)(event) == abi::STATUS_SUCCESS
            }
        {}
    }

    pub fn agents(&self) -> Outcome<Vec<abi::AgentId>> {
        list!(&self.library, process_agent_list(self.id, null_mut()))
    }

    pub fn code_objects(&self) -> Outcome<Vec<abi::CodeObjectId>> {
        list!(&self.library, process_code_object_list(self.id, null_mut()))
    }

    /// Lists the waves. This preempts every queue, which empties the GPU's caches and brings to
    /// light the waves that have stopped unannounced.
    pub fn waves(&self) -> Outcome<Vec<abi::WaveId>> {
        list!(&self.library, process_wave_list(self.id, null_mut()))
    }

    /// Returns how many leading bytes were read.
    pub fn read(&self, from: Location, buffer: &mut [u8]) -> Outcome<usize> {
        let (Location { wave, lane, space, address }, mut size) = (from, buffer.len() as u64);
        let buffer = buffer.as_mut_ptr().cast();
        let outcome = call!(
            &self.library,
            read_memory(self.id, wave, lane, space, address, &mut size, buffer)
        );
        Ok(unless(abi::STATUS_ERROR_MEMORY_ACCESS, outcome)?.map_or(0, |()| size as usize))
    }

    /// Returns how many leading bytes were written.
    pub fn write(&self, to: Location, data: &[u8]) -> Outcome<usize> {
        let (Location { wave, lane, space, address }, mut size) = (to, data.len() as u64);
        let data = data.as_ptr().cast();
        let outcome = call!(
            &self.library,
            write_memory(self.id, wave, lane, space, address, &mut size, data)
        );
        Ok(unless(abi::STATUS_ERROR_MEMORY_ACCESS, outcome)?.map_or(0, |()| size as usize))
    }

    pub fn convert(&self, from: Location, to: abi::AddressSpaceId) -> Outcome<u64> {
        let (Location { wave, lane, space, address }, mut result, mut room) = (from, 0, 0);
        let library = &self.library;
        if library.version < FIRST_TO_CONVERT_IN_PROCESS {
            call!(
                library,
                convert_address_space(wave, lane, space, address, to, &mut result, &mut room)
            )?;
        } else {
            // SAFETY: these versions have the function with this type, and both results have room.
            library.guard("convert_address_space", || unsafe {
                let old = library.functions.convert_address_space as *const ();
                let convert = std::mem::transmute::<*const (), abi::ConvertInProcess>(old);
                convert(self.id, wave, lane, space, address, to, &mut result, &mut room)
            })?;
        }
        Ok(result)
    }

    pub fn watch(&self, range: &Range<u64>, kind: u32) -> Outcome<abi::WatchpointId> {
        ask!(&self.library, set_watchpoint(self.id, range.start, range.end - range.start, kind))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // Either way the library lets the queues go, and forgets the client before that is freed.
        if call!(&self.library, process_detach(self.id)).is_err() && self.library.check().is_err() {
            self.discard_events();
            self.library.finalize();
        }
    }
}
