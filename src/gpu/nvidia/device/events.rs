//! Serves the driver's events: contexts and modules that come and go, attach and detach.

use std::time::Duration;

use super::NvidiaDevice;
use crate::gpu::nvidia::request::status;
use crate::gpu::nvidia::types::{self, Queue};
use crate::gpu::{Error, Event, Program, Result};

/// How long the program may run for an attach or a detach, which takes a tenth of a second.
const MAX_HANDSHAKE_WAIT: Duration = Duration::from_secs(20);

/// What a batch of the driver's events has said, beyond changes to contexts and code.
#[derive(Default)]
pub struct Drained {
    pub has_stopped: bool,
    /// Whether an attach or a detach is complete.
    ends_handshake: bool,
}

impl NvidiaDevice {
    /// Reads and handles the driver's events.
    pub(super) fn drain(&mut self) -> Result<Drained> {
        let mut drained = Drained::default();
        let Some(api) = self.stage.api_mut() else { return Ok(drained) };
        let has_called = api.driver.take_notification();
        if !(has_called | std::mem::take(&mut self.must_drain)) {
            return Ok(drained);
        }
        drained.has_stopped = has_called && !api.interface.has_stop_events();
        for queue in [Queue::Synchronous, Queue::Asynchronous] {
            while let Some(event) = self.stage.require_api()?.next_event(queue)? {
                self.owes_acknowledgement |= queue == Queue::Synchronous;
                drained.has_stopped |= event == types::Event::Suspended;
                drained.ends_handshake |=
                    matches!(event, types::Event::AttachComplete | types::Event::DetachComplete);
                match self.handle_event(event) {
                    Err(Error::Request(text)) => self.events.push(Event::Message(text)),
                    result => result?,
                }
            }
        }
        self.acknowledge_if_due()?;
        Ok(drained)
    }

    /// Acknowledges the driver's events, once the debugger has acknowledged all that they raised.
    pub(super) fn acknowledge_if_due(&mut self) -> Result<()> {
        if self.owes_acknowledgement && !self.events.holds_replies() {
            self.owes_acknowledgement = false;
            self.must_drain = true;
            self.stage.require_api()?.acknowledge()?;
        }
        Ok(())
    }

    fn handle_event(&mut self, event: types::Event) -> Result<()> {
        let api = self.stage.require_api()?;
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
            types::Event::AttachComplete
            | types::Event::DetachComplete
            | types::Event::ImageLoaded { .. }
            | types::Event::Suspended
            | types::Event::Other => {}
        }
        self.owes_acknowledgement |= loaded.is_some() || !unloaded.is_empty();
        for (id, _) in unloaded {
            self.code.unload(api, id);
            self.events.push(Event::CodeUnloaded(id));
        }
        if let Some(image) = loaded {
            self.events.push(Event::CodeLoaded(self.code.load(api, image)?));
        }
        Ok(())
    }

    /// Serves the driver while the program runs, until it says that an attach or detach is done.
    pub(super) fn await_handshake(&mut self, program: &mut dyn Program) -> Result<()> {
        let mut result = Ok(Drained::default());
        let mut is_complete = false;
        let is_done = program.run_until(MAX_HANDSHAKE_WAIT, &mut || {
            // Nobody has breakpoints to set in what is loaded meanwhile.
            self.events.release();
            result = self.acknowledge_if_due().and_then(|()| self.drain());
            is_complete |= result.as_ref().is_ok_and(|drained| drained.ends_handshake);
            result.is_err() || (is_complete && !self.owes_acknowledgement)
        });
        result?;
        if is_done {
            Ok(())
        } else {
            Err(Error::Lost("the driver in the program does not answer".into()))
        }
    }
}
