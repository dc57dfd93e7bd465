//! A [`Device`] for unit tests, which runs nothing: a test says where its waves stop.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::{Device, Error, Event, Launch, Reason, Result, Resume, Stop, Wakeups};
use crate::isa::{
    self, Apertures, Bundle, Dim3, Isa, Lane, LaneMask, Register, Space, WaveId, WaveInfo,
    WaveState,
};

/// Blocks have two waves of this many lanes.
const WIDTH: u8 = 4;

#[derive(Clone, Copy)]
struct Wave {
    info: WaveInfo,
    /// `None` if the wave cannot be read.
    pc: Option<u64>,
}

#[derive(Default)]
struct State {
    waves: Vec<Wave>,
    running: Option<Resume>,
    events: VecDeque<Event>,
    is_lost: bool,
}

/// Clones are handles to one device.
#[derive(Clone)]
pub struct FakeDevice(Rc<RefCell<State>>);

impl FakeDevice {
    /// The waves have ids from zero on, and are at address zero.
    pub fn new(count: u32) -> Self {
        let wave = |number: u32| {
            let info = WaveInfo {
                launch: 0,
                grid_dim: Dim3::new(count, 1, 1),
                block_dim: Dim3::new(2 * u32::from(WIDTH), 1, 1),
                block: Dim3::new(number / 2, 0, 0),
                index: number % 2,
                ..WaveInfo::unplaced(WaveId(number.into()), WIDTH)
            };
            Wave { info, pc: Some(0) }
        };
        Self(Rc::new(RefCell::new(State {
            waves: (0..count).map(wave).collect(),
            ..State::default()
        })))
    }

    /// Any instruction set will do, since the device has no code.
    pub fn isa(&self) -> &'static dyn Isa {
        isa::ALL[0]
    }

    /// What the device has been told to run, unless it is suspended.
    pub fn running(&self) -> Option<Resume> {
        self.0.borrow().running.clone()
    }

    /// Suspends the device with this event.
    pub fn raise(&self, event: Event) {
        let mut state = self.0.borrow_mut();
        assert!(state.running.take().is_some(), "a suspended device has no events");
        state.events.push_back(event);
    }

    pub fn stop(&self, waves: &[WaveId], pc: u64, reason: &Reason) {
        for wave in waves {
            if let Some(own) = &mut self.0.borrow_mut().waves[wave.0 as usize].pc {
                *own = pc;
            }
        }
        let stops = waves.iter().map(|wave| Stop { wave: *wave, reason: reason.clone() });
        self.raise(Event::Stopped(stops.collect()));
    }

    pub fn make_unreadable(&self, wave: WaveId) {
        self.0.borrow_mut().waves[wave.0 as usize].pc = None;
    }

    pub fn lose(&self) {
        self.0.borrow_mut().is_lost = true;
    }

    fn check_present(&self) -> Result<()> {
        if self.0.borrow().is_lost { Err(Error::Lost("it is unplugged".into())) } else { Ok(()) }
    }

    fn suspended_waves(&self) -> Result<Vec<Wave>> {
        self.check_present()?;
        let state = self.0.borrow();
        if state.running.is_some() { Err(Error::running()) } else { Ok(state.waves.clone()) }
    }
}

impl Device for FakeDevice {
    fn name(&self) -> String {
        "fake GPU".into()
    }

    fn apertures(&self) -> Option<Apertures> {
        None
    }

    fn choose(&self, _bundle: &Bundle) -> Option<usize> {
        None
    }

    fn hides_in_host(&self) -> bool {
        true
    }

    fn wakeups<'a>(&'a self, _wakeups: &mut Wakeups<'a>) {}

    fn poll(&mut self) -> Result<Option<Event>> {
        self.check_present()?;
        Ok(self.0.borrow_mut().events.pop_front())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.check_present()
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        self.0.borrow_mut().running = None;
        self.check_present().map(|()| Vec::new())
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.suspended_waves()?;
        self.0.borrow_mut().running = Some(resume.clone());
        Ok(())
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        Ok(self.suspended_waves()?.iter().map(|wave| wave.info).collect())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        Ok(Box::new(*self.suspended_waves()?.get(id.0 as usize).ok_or_else(Error::wave_ended)?))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        Ok(Launch::of(&self.waves()?))
    }

    fn read(&mut self, _address: u64, _buffer: &mut [u8]) -> Result<usize> {
        Ok(0)
    }

    fn write(&mut self, _address: u64, _data: &[u8]) -> Result<usize> {
        Ok(0)
    }

    fn insert_breakpoint(&mut self, _address: u64) -> Result<()> {
        self.check_present()
    }

    fn remove_breakpoint(&mut self, _address: u64) -> Result<()> {
        self.check_present()
    }

    fn detach(self: Box<Self>) -> Result<()> {
        self.check_present()
    }
}

fn missing<T>() -> isa::Result<T> {
    Err(isa::Error::Refused("the fake wave has no such thing".into()))
}

impl WaveState for Wave {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> isa::Result<u64> {
        self.pc.map_or_else(missing, Ok)
    }

    fn exec(&mut self) -> isa::Result<LaneMask> {
        Ok(self.info.lanes)
    }

    fn apertures(&mut self) -> isa::Result<Apertures> {
        missing()
    }

    fn register(&mut self, _register: Register, _lane: Lane) -> isa::Result<u32> {
        missing()
    }

    fn set_register(&mut self, _register: Register, _lane: Lane, _value: u32) -> isa::Result<()> {
        missing()
    }

    fn read(
        &mut self,
        _space: Space,
        _lane: Lane,
        _address: u64,
        _buffer: &mut [u8],
    ) -> isa::Result<()> {
        missing()
    }

    fn write(
        &mut self,
        _space: Space,
        _lane: Lane,
        _address: u64,
        _data: &[u8],
    ) -> isa::Result<()> {
        missing()
    }
}
