//! Calls about streams and events, and how other calls queue work and wait for it.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::{Call, Result, Status, require};
use crate::gpu::sim::check::Issued;
use crate::gpu::sim::streams::{Callback, StreamId, Work};
use crate::gpu::sim::ticket::Ticket;
use crate::gpu::sim::wire::{Action, Words};

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
/// The least and the greatest priority. Neither has any effect.
const PRIORITIES: [i32; 2] = [1, -1];
/// A call that queues work waits while there is more than this.
const MAX_QUEUED: usize = 4096;

#[derive(Default)]
pub struct Handles {
    streams: HashMap<u64, Stream>,
    events: HashMap<u64, Event>,
    has_callback_thread: bool,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    flags: u32,
    priority: i32,
}

#[derive(Clone)]
struct Event {
    flags: u32,
    record: Option<Record>,
}

#[derive(Clone)]
enum Record {
    Queued {
        ticket: Ticket,
        time: Rc<Cell<Option<Instant>>>,
        issued: Option<Arc<Issued>>,
    },
    /// The event was recorded in the capture with this id.
    Captured(u64),
}

impl Call<'_> {
    pub(super) fn stream_call(&mut self, [a, b, c, ..]: Words) -> Option<Result> {
        Some(match self.name {
            "hipStreamCreate" | "hipExtStreamCreateWithCUMask" => self.create_stream(a, 0, 0),
            "hipStreamCreateWithFlags" => self.create_stream(a, b as u32, 0),
            "hipStreamCreateWithPriority" => self.create_stream(a, b as u32, c as i32),
            "hipStreamDestroy" => {
                self.runtime.streams.streams.remove(&a).map(drop).ok_or(Status::InvalidHandle)
            }
            "hipStreamGetFlags" => self.settings(a).and_then(|found| self.store32(b, found.flags)),
            "hipStreamGetPriority" => {
                self.settings(a).and_then(|found| self.store32(b, found.priority as u32))
            }
            "hipStreamGetDevice" => self.stream(a).and_then(|_| self.store32(b, 0)),
            "hipDeviceGetStreamPriorityRange" => {
                for (out, priority) in [a, b].into_iter().zip(PRIORITIES) {
                    let _ = self.store32(out, priority as u32);
                }
                Ok(())
            }
            "hipStreamSynchronize" => self.wait_for_stream(a),
            "hipStreamQuery" => {
                let is_idle =
                    self.ahead_of(a).and_then(|it| require(it.is_empty(), Status::NotReady));
                is_idle.and_then(|()| self.wait_for_stream(a))
            }
            "hipStreamWaitEvent" => self.order_after_event(a, b),
            "hipStreamAddCallback" => self.add_callback(a, b, [a, 0, c]),
            "hipLaunchHostFunc" => self.add_callback(a, b, [c, 0, 0]),
            "hipEventCreate" => self.create_event(a, 0),
            "hipEventCreateWithFlags" => self.create_event(a, b as u32),
            "hipEventDestroy" => {
                self.runtime.streams.events.remove(&a).map(drop).ok_or(Status::InvalidHandle)
            }
            "hipEventRecord" | "hipEventRecordWithFlags" => self.record_event(a, b),
            "hipEventSynchronize" => self.wait_for_event(a),
            "hipEventQuery" => {
                let is_over =
                    self.awaited(a).and_then(|it| require(it.is_none(), Status::NotReady));
                is_over.and_then(|()| self.wait_for_event(a))
            }
            "hipEventElapsedTime" => self.elapsed_time(a, b, c),
            _ => return None,
        })
    }

    fn create_stream(&mut self, out: u64, flags: u32, priority: i32) -> Result {
        require(out != 0 && flags <= NON_BLOCKING, Status::InvalidValue)?;
        let handle = self.new_handle();
        let priority = priority.clamp(PRIORITIES[1], PRIORITIES[0]);
        self.runtime.streams.streams.insert(handle, Stream { flags, priority });
        self.store64(out, handle)
    }

    pub(super) fn stream(&mut self, handle: u64) -> Result<StreamId> {
        if handle == PER_THREAD_STREAM || (handle == 0 && self.is_per_thread) {
            let own = self.thread.own_stream.unwrap_or_else(|| StreamId(self.new_handle()));
            return Ok(*self.thread.own_stream.insert(own));
        }
        if handle == 0 || handle == LEGACY_STREAM {
            return Ok(StreamId::NULL);
        }
        require(self.runtime.streams.streams.contains_key(&handle), Status::InvalidHandle)?;
        Ok(StreamId(handle))
    }

    fn settings(&mut self, handle: u64) -> Result<Stream> {
        self.stream(handle)?;
        Ok(self.runtime.streams.streams.get(&handle).copied().unwrap_or_default())
    }

    fn is_blocking(&mut self, handle: u64) -> Result<bool> {
        Ok(self.settings(handle)?.flags != NON_BLOCKING)
    }

    /// Queues work in a stream, or adds it to the graph that the stream is capturing.
    pub(super) fn enqueue(&mut self, handle: u64, work: Work) -> Result {
        if let Some(node_work) = &mut self.node_work {
            node_work.push(work);
            return Ok(());
        }
        let (stream, node) = (self.stream(handle)?, self.new_handle());
        match self.runtime.graphs.capturing(stream) {
            Some((_, graph)) => graph.append(node, work),
            None => drop(self.push(handle, work, None)?),
        }
        Ok(())
    }

    /// The work also waits for an `event`.
    fn push(
        &mut self,
        handle: u64,
        mut work: Work,
        event: Option<u64>,
    ) -> Result<(Ticket, Option<Arc<Issued>>)> {
        let after = event.map_or(Ok(None), |event| self.awaited(event))?.into_iter().collect();
        if let Work::Transfer(transfer) = &mut work {
            transfer.issuer = self.thread.id;
        }
        let (stream, is_blocking) = (self.stream(handle)?, self.is_blocking(handle)?);
        self.answer.after.extend(self.machine.streams.backlog(MAX_QUEUED));
        let ticket = self.machine.streams.push(stream, is_blocking, work, after);
        Ok((ticket, self.issue(Some(ticket), handle, event)?))
    }

    /// Tells the checks, if there are any, of new work in a stream.
    pub(super) fn issue(
        &mut self,
        ticket: Option<Ticket>,
        handle: u64,
        event: Option<u64>,
    ) -> Result<Option<Arc<Issued>>> {
        let stream = (self.stream(handle)?.0, self.is_blocking(handle)?);
        let (event, shadows) = (event.and_then(|it| self.recorded(it)), self.shadows());
        let is_checked = shadows.checks.any();
        Ok(is_checked
            .then(|| shadows.order.issue(ticket, stream, event.as_deref(), shadows.caller.clone())))
    }

    fn recorded(&mut self, event: u64) -> Option<Arc<Issued>> {
        match &self.event(event).ok()?.record {
            Some(Record::Queued { issued, .. }) => issued.clone(),
            _ => None,
        }
    }

    /// Does this once the device is idle, and before the call returns.
    pub(super) fn after_all_streams(&mut self, work: Work) {
        self.shadows().order.wait_for_all();
        let (own, tails) = (StreamId(self.new_handle()), self.machine.streams.tails());
        self.answer.after.push(self.machine.streams.push(own, false, work, tails));
    }

    fn ahead_of(&mut self, handle: u64) -> Result<Vec<Ticket>> {
        require(!self.is_capturing(handle), Status::StreamCaptureUnsupported)?;
        let (stream, is_blocking) = (self.stream(handle)?, self.is_blocking(handle)?);
        Ok(self.machine.streams.ahead_of(stream, is_blocking))
    }

    pub(super) fn wait_for_stream(&mut self, handle: u64) -> Result {
        self.ahead_of(handle).map(|tickets| self.answer.after.extend(tickets))?;
        let stream = (self.stream(handle)?.0, self.is_blocking(handle)?);
        self.shadows().order.wait_for_stream(stream);
        Ok(())
    }

    fn wait_for_event(&mut self, event: u64) -> Result {
        self.awaited(event).map(|ticket| self.answer.after.extend(ticket))?;
        self.recorded(event).inspect(|issued| self.shadows().order.wait_for(issued));
        Ok(())
    }

    pub(super) fn wait_for_device(&mut self) {
        self.shadows().order.wait_for_all();
        self.answer.after.extend(self.machine.streams.tails());
    }

    pub(super) fn add_callback(
        &mut self,
        stream: u64,
        function: u64,
        arguments: [u64; 3],
    ) -> Result {
        require(function != 0, Status::InvalidValue)?;
        self.enqueue(stream, Work::Callback(Callback { function, arguments }))?;
        if !std::mem::replace(&mut self.runtime.streams.has_callback_thread, true) {
            self.answer.actions.push(Action::StartCallbackThread);
        }
        Ok(())
    }

    fn create_event(&mut self, out: u64, flags: u32) -> Result {
        require(out != 0, Status::InvalidValue)?;
        let handle = self.new_handle();
        self.runtime.streams.events.insert(handle, Event { flags, record: None });
        self.store64(out, handle)
    }

    fn event(&mut self, handle: u64) -> Result<&mut Event> {
        self.runtime.streams.events.get_mut(&handle).ok_or(Status::InvalidHandle)
    }

    pub(super) fn record_event(&mut self, event: u64, handle: u64) -> Result {
        self.event(event)?;
        let stream = self.stream(handle)?;
        let record = match self.runtime.graphs.capturing(stream) {
            Some((capture, _)) => Record::Captured(capture),
            None => {
                let time = Rc::default();
                let (ticket, issued) = self.push(handle, Work::Stamp(Rc::clone(&time)), None)?;
                Record::Queued { ticket, time, issued }
            }
        };
        self.event(event)?.record = Some(record);
        Ok(())
    }

    /// What has to finish before an event has happened.
    fn awaited(&mut self, event: u64) -> Result<Option<Ticket>> {
        match &self.event(event)?.record {
            Some(Record::Queued { ticket, time, .. }) => {
                Ok(time.get().is_none().then_some(*ticket))
            }
            Some(Record::Captured(_)) => Err(Status::CapturedEvent),
            None => Ok(None),
        }
    }

    fn order_after_event(&mut self, handle: u64, event: u64) -> Result {
        let stream = self.stream(handle)?;
        if let Some(Record::Captured(capture)) = self.event(event)?.record {
            return self.runtime.graphs.join(stream, capture);
        }
        self.push(handle, Work::Marker, Some(event)).map(drop)
    }

    fn elapsed_time(&mut self, out: u64, start: u64, end: u64) -> Result {
        let (start, end) = (self.time(start)?, self.time(end)?);
        let (start, end) = start.zip(end).ok_or(Status::NotReady)?;
        let seconds = (end - start).as_secs_f32() - (start - end).as_secs_f32();
        self.store32(out, (seconds * 1000.0).to_bits())
    }

    fn time(&mut self, event: u64) -> Result<Option<Instant>> {
        let event = self.event(event)?;
        match &event.record {
            Some(Record::Queued { time, .. }) if event.flags & DISABLE_TIMING == 0 => {
                Ok(time.get())
            }
            _ => Err(Status::InvalidHandle),
        }
    }
}
