//! Owns a device, and knows whether it runs.

use crate::gpu::{self, Device, Event, Resume, Stop};
use crate::isa::{WaveId, WaveInfo, WaveState};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceState {
    Suspended,
    Running(Resume),
    /// Suspended, because the waves of this request wait at a barrier for others.
    Blocked(Resume),
    /// The device cannot be debugged any more.
    Lost,
}

pub struct DeviceControl {
    device: Box<dyn Device>,
    state: DeviceState,
    /// The stops that run control has yet to take.
    stops: Vec<Stop>,
    /// Lines for the user.
    messages: Vec<String>,
}

impl DeviceControl {
    pub fn new(device: Box<dyn Device>) -> Self {
        Self { device, state: DeviceState::Suspended, stops: Vec::new(), messages: Vec::new() }
    }

    /// The device, for calls that leave it running or suspended as it is.
    pub fn raw(&self) -> &dyn Device {
        self.device.as_ref()
    }

    pub fn raw_mut(&mut self) -> &mut dyn Device {
        self.device.as_mut()
    }

    pub fn into_raw(self) -> Box<dyn Device> {
        self.device
    }

    pub fn state(&self) -> &DeviceState {
        &self.state
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, DeviceState::Running(_))
    }

    pub fn is_lost(&self) -> bool {
        self.state == DeviceState::Lost
    }

    /// The next event. The stops of an [`Event::Stopped`] go to [`Self::take_stops`] instead.
    pub fn poll(&mut self) -> Option<Event> {
        if self.is_lost() {
            return None;
        }
        let event = self.device.poll();
        let mut event = self.report_error(event)??;
        match (&mut event, &self.state) {
            (Event::Stopped(stops), _) => {
                self.stops.append(stops);
                self.state = DeviceState::Suspended;
            }
            (Event::Stalled { at_barrier: true }, DeviceState::Running(resume)) => {
                self.state = DeviceState::Blocked(resume.clone());
            }
            (Event::Stalled { .. } | Event::Landmark(_), _) => self.state = DeviceState::Suspended,
            _ => {}
        }
        Some(event)
    }

    /// Suspends the device, so that waves can be examined.
    pub fn suspend(&mut self) {
        if self.is_running() {
            self.state = DeviceState::Suspended;
            let stops = self.device.suspend();
            let stops = self.report_error(stops).unwrap_or_default();
            self.stops.extend(stops);
        }
    }

    pub fn resume(&mut self, resume: Resume) {
        log::debug!("resuming the GPU: {resume:x?}");
        let result = self.device.resume(&resume);
        match self.report_error(result) {
            Some(()) => self.state = DeviceState::Running(resume),
            None if self.is_lost() => {}
            // Asking again would only fail again.
            None => self.state = DeviceState::Blocked(resume),
        }
    }

    /// Makes the request that was blocked worth another try.
    pub fn unblock(&mut self) {
        if matches!(self.state, DeviceState::Blocked(_)) {
            self.state = DeviceState::Suspended;
        }
    }

    pub fn has_stops(&self) -> bool {
        !self.stops.is_empty()
    }

    pub fn take_stops(&mut self) -> Vec<Stop> {
        std::mem::take(&mut self.stops)
    }

    /// As [`Device::read`]. The device is suspended if only that shows the present value.
    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> gpu::Result<usize> {
        let count = self.device.read(address, buffer)?;
        if count == 0 || !self.is_running() || !self.device.caches_reads() {
            return Ok(count);
        }
        self.suspend();
        self.device.read(address, buffer)
    }

    /// Suspends the device, and returns one wave.
    pub fn wave(&mut self, id: WaveId) -> gpu::Result<Box<dyn WaveState + '_>> {
        self.suspend();
        self.device.wave(id)
    }

    /// Suspends the device, and returns all its waves.
    pub fn waves(&mut self) -> Vec<WaveInfo> {
        self.suspend();
        let waves = self.device.waves();
        self.report_error(waves).unwrap_or_default()
    }

    pub fn add_message(&mut self, text: String) {
        self.messages.push(text);
    }

    pub fn take_messages(&mut self) -> Vec<String> {
        std::mem::take(&mut self.messages)
    }

    /// Tells the user of a failure that no request of the client's is there to carry.
    pub fn report_error<T>(&mut self, result: gpu::Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(_) if self.is_lost() => {}
            Err(gpu::Error::Request(text)) => self.messages.push(text),
            Err(gpu::Error::Lost(text)) => {
                self.messages.push(format!("the GPU is lost, but host debugging goes on: {text}"));
                self.state = DeviceState::Lost;
                self.stops.clear();
            }
        }
        None
    }
}
