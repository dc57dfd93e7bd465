//! Steps waves of the software GPU an instruction at a time, with no server in between.

use std::process::Command;
use std::rc::Rc;

use nix::unistd::Pid;
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Backend, Device, Event, Reason, Resume, Step, Wakeups, Waves};
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::{WaveId, WaveState};
use wavestub::shadow::{CodeMap, Placed, Shadow};

use crate::support::program::Program;
use crate::support::sim::{Running, sleep};
use crate::support::trial::Outcome;

/// A wave that takes more steps is left to finish by itself.
pub const MAX_STEPS: usize = 60_000;

/// A wave before one of its instructions.
pub struct Moment<'a> {
    pub code: &'a CodeMap,
    pub placed: &'a Placed,
    pub wave: &'a mut dyn WaveState,
    /// The image's address of the instruction.
    pub address: u64,
    /// How many instructions the wave has run.
    pub step: usize,
}

/// Runs a self-checking program, and shows `visit` the life of the first wave of each kernel.
pub fn follow(program: &Program, mut visit: impl FnMut(Moment<'_>)) -> Outcome {
    let mut sim = Sim::new(Default::default()).unwrap();
    let mut running = Running::start(&mut sim, &mut Command::new(program.build_or_skip()?));
    let mut device = sim.open(Pid::from_raw(running.child.id() as i32)).unwrap();
    let mut code = CodeMap::default();
    let mut followed = None::<(WaveId, usize)>;
    resume(&mut *device, None);
    loop {
        match device.poll().unwrap() {
            Some(Event::CodeLoaded(loaded)) => {
                let shadow = Rc::new(Shadow::new(&Amdgpu, loaded.image).unwrap());
                for kernel in shadow.kernels() {
                    device.insert_breakpoint(kernel.entry + loaded.bias).unwrap();
                }
                code.insert(Placed { shadow, bias: loaded.bias });
                device.acknowledge().unwrap();
            }
            Some(Event::CodeUnloaded(_)) => device.acknowledge().unwrap(),
            Some(Event::Stopped(stops)) => {
                followed = match (&stops[0].reason, followed) {
                    (Reason::Breakpoint, _) => Some((stops[0].wave, 0)),
                    (Reason::Stepped, Some((id, step))) if step < MAX_STEPS => Some((id, step + 1)),
                    (Reason::Stepped | Reason::Ended, _) => None,
                    (other, _) => panic!("a wave stopped with {other:?}"),
                };
                if let Some((id, step)) = followed {
                    let pc = device.wave(id).unwrap().pc().unwrap();
                    device.remove_breakpoint(pc).unwrap();
                    let (placed, wave) = (code.find(pc).unwrap(), &mut *device.wave(id).unwrap());
                    visit(Moment { code: &code, placed, wave, address: pc - placed.bias, step });
                }
                resume(&mut *device, followed.map(|(id, _)| id));
            }
            Some(_) => {}
            None => {
                sim.serve();
                if let Some(outcome) = running.outcome() {
                    outcome.assert_passed();
                    return Ok(());
                }
                let mut wakeups = Wakeups::default();
                sim.wakeups(&mut wakeups);
                device.wakeups(&mut wakeups);
                sleep(wakeups);
            }
        }
    }
}

fn resume(device: &mut dyn Device, stepped: Option<WaveId>) {
    let steps = stepped.map(|id| (id, Step::Instruction)).into_iter().collect();
    device.resume(&Resume { waves: Waves::AllBut(vec![]), steps }).unwrap();
}
