//! `sim/controlled.hip` under the `Device` trait.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::Pid;
use object::{Object, ObjectSymbol};
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{
    Backend, Device, Event, LoadedCode, Resume, Step, Stop, Wakeups, Watch, WatchId, Waves,
};
use wavestub::isa::WaveId;

use crate::support::program::Program;
use crate::support::sim::{self, Outcome, Running};
use crate::support::trial::Skip;

pub const ALL: Waves = Waves::AllBut(Vec::new());

pub fn program() -> Result<PathBuf, Skip> {
    Program::new("sim/controlled.hip").build_or_skip()
}

pub struct Debuggee {
    pub device: Box<dyn Device>,
    pub code: Option<LoadedCode>,
    running: Running,
    sim: Sim,
}

impl Debuggee {
    /// Before any of its calls has been answered.
    pub fn spawn(kernel: &str) -> Result<Self, Skip> {
        Ok(Self::spawn_from(&program()?, kernel))
    }

    /// The same for another program that takes a kernel's name.
    pub fn spawn_from(program: &Path, kernel: &str) -> Self {
        let mut sim = Sim::new(Default::default()).unwrap();
        let running = Running::start(&mut sim, Command::new(program).arg(kernel));
        let device = sim.open(Pid::from_raw(running.child.id() as i32)).unwrap();
        Self { device, code: None, running, sim }
    }

    /// Suspended, with its code loaded.
    pub fn start(kernel: &str) -> Result<Self, Skip> {
        let mut debuggee = Self::spawn(kernel)?;
        debuggee.await_code();
        Ok(debuggee)
    }

    /// Stopped at the start of a function, with no breakpoint left.
    pub fn stopped_in(kernel: &str, function: &str) -> Result<(Self, Vec<WaveId>), Skip> {
        let mut debuggee = Self::start(kernel)?;
        let address = debuggee.symbol(function).start;
        debuggee.device.insert_breakpoint(address).unwrap();
        let waves = debuggee.stops(ALL, []).iter().map(|stop| stop.wave).collect();
        debuggee.device.remove_breakpoint(address).unwrap();
        Ok((debuggee, waves))
    }

    pub fn await_code(&mut self) {
        let Ok(Event::CodeLoaded(code)) = self.next() else { panic!("no code was loaded") };
        self.code = Some(code);
        self.device.acknowledge().unwrap();
    }

    pub fn symbol(&self, name: &str) -> Range<u64> {
        let code = self.code.as_ref().unwrap();
        let file = object::File::parse(&*code.image).unwrap();
        let symbol = file.symbol_by_name(name).unwrap();
        code.bias + symbol.address()..code.bias + symbol.address() + symbol.size()
    }

    pub fn pc(&mut self, wave: WaveId) -> u64 {
        self.device.wave(wave).unwrap().pc().unwrap()
    }

    pub fn watch(&mut self, watch: Watch) -> WatchId {
        self.device.watchpoints().unwrap().insert(watch).unwrap()
    }

    /// One turn of the server's loop.
    pub fn poll(&mut self) -> Option<Event> {
        self.sim.serve();
        self.device.poll().unwrap()
    }

    /// The next event, or else how the program ended.
    pub fn next(&mut self) -> Result<Event, Outcome> {
        loop {
            if let Some(event) = self.poll() {
                return Ok(event);
            }
            if let Some(outcome) = self.running.outcome() {
                return Err(outcome);
            }
            let mut wakeups = Wakeups::default();
            self.sim.wakeups(&mut wakeups);
            self.device.wakeups(&mut wakeups);
            sim::sleep(wakeups);
        }
    }

    pub fn go(&mut self, waves: Waves, steps: &[(WaveId, Step)]) -> Result<Event, Outcome> {
        self.device.resume(&Resume { waves, steps: steps.to_vec() }).unwrap();
        self.next()
    }

    #[track_caller]
    pub fn stops<const N: usize>(&mut self, waves: Waves, steps: [(WaveId, Step); N]) -> Vec<Stop> {
        match self.go(waves, &steps) {
            Ok(Event::Stopped(stops)) => stops,
            other => panic!("no stop, but {other:?}"),
        }
    }

    /// Every stop until the program ends.
    pub fn finish(&mut self) -> (Vec<Stop>, Outcome) {
        let mut all = Vec::new();
        loop {
            match self.go(ALL, &[]) {
                Ok(Event::Stopped(stops)) => all.extend(stops),
                Ok(other) => panic!("{other:?}"),
                Err(outcome) => return (all, outcome),
            }
        }
    }

    pub fn detach_and_finish(mut self) -> Outcome {
        self.device.detach().unwrap();
        assert!(self.sim.is_needed());
        self.running.finish(&mut self.sim)
    }
}
