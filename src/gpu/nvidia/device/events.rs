//! Serves the driver's events: contexts and modules that come and go, attach and detach.

use std::time::Duration;

use super::{NvidiaDevice, connected};
use crate::gpu::nvidia::request::status;
use crate::gpu::nvidia::types::{self, Queue};
use crate::gpu::{Error, Event, Program, Result};

/// How long the program may run for an attach or a detach, which takes a tenth of a second.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(20);

impl NvidiaDevice {
    /// Reads the driver's events. Returns whether one says that the devices have stopped.
    pub(super) fn drain(&mut self) -> Result<bool> {
        let mut has_stopped = false;
        let Some(api) = &mut self.api else { return Ok(false) };
        if !(api.driver.take_notification() | std::mem::take(&mut self.must_drain)) {
            return Ok(false);
        }
        for queue in [Queue::Synchronous, Queue::Asynchronous] {
            while let Some(event) = connected(&mut self.api)?.next_event(queue)? {
                if queue == Queue::Synchronous {
                    self.owed.get_or_insert(0);
                }
                has_stopped |= event == types::Event::Suspended;
                match self.handle_event(event) {
                    Err(Error::Request(text)) => self.events.push_back(Event::Message(text)),
                    result => result?,
                }
            }
        }
        self.settle()?;
        Ok(has_stopped)
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        if self.owed.take_if(|count| *count == 0).is_some() {
            self.must_drain = true;
            connected(&mut self.api)?.acknowledge()?;
        }
        Ok(())
    }

    fn handle_event(&mut self, event: types::Event) -> Result<()> {
        let api = connected(&mut self.api)?;
        let (mut loaded, mut unloaded) = (None, Vec::new());
        match event {
            types::Event::ImageLoaded { image, is_system: false } => loaded = Some(image),
            types::Event::FunctionsLoaded { context, module } => {
                loaded = self.code.find(context, module).map(|(_, image)| image)
            }
            types::Event::ImageUnloaded(image) => {
                unloaded.extend(self.code.find(image.context, image.module))
            }
            types::Event::ContextCreated { device, context } => {
                if self.contexts.values().all(|other| *other != device) {
                    self.running.insert(device);
                    self.sm_counts.insert(device, api.sm_count(device)?);
                    self.kinds.extend(api.sm_type(device));
                }
                self.contexts.insert(context, device);
            }
            types::Event::ContextDestroyed { context } => {
                unloaded.extend(self.code.modules_of(context));
                self.cache.forget_context(context);
                if let Some(device) = self
                    .contexts
                    .remove(&context)
                    .filter(|d| self.contexts.values().all(|other| other != d))
                {
                    self.running.remove(&device);
                    self.sm_counts.remove(&device);
                    self.warps.forget_device(device);
                }
            }
            types::Event::InternalError(code) => {
                return Err(Error::Lost(format!(
                    "the driver has failed: {}",
                    status::meaning(code)
                )));
            }
            types::Event::AttachComplete | types::Event::DetachComplete => {
                self.handshake_is_done = true
            }
            types::Event::ImageLoaded { .. } | types::Event::Suspended | types::Event::Other => {}
        }
        let before = self.events.len();
        for (id, _) in unloaded {
            self.code.unload(api, id);
            self.events.push_back(Event::CodeUnloaded(id));
        }
        if let Some(image) = loaded {
            self.events.push_back(Event::CodeLoaded(self.code.load(api, image)?));
        }
        if let count @ 1.. = self.events.len() - before {
            *self.owed.get_or_insert(0) += count;
        }
        Ok(())
    }

    /// Serves the driver while the program runs, until it says that an attach or detach is done.
    pub(super) fn await_handshake(&mut self, program: &mut dyn Program) -> Result<()> {
        let mut result = Ok(());
        self.handshake_is_done = false;
        let is_done = program.run_until(HANDSHAKE_LIMIT, &mut || {
            // Nobody has breakpoints to set in what is loaded meanwhile.
            self.owed = self.owed.map(|_| 0);
            result = self.settle().and_then(|()| self.drain()).map(drop);
            result.is_err() || self.handshake_is_done && self.owed.is_none()
        });
        result?;
        if is_done {
            Ok(())
        } else {
            Err(Error::Lost("the driver in the program does not answer".into()))
        }
    }
}
