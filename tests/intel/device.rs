//! The back end's `Device` itself, for what no client can ask of it.
//!
//! The loader and the driver take their settings from the environment, so the test runs in a copy
//! of this program that is started as a server would be.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::Pid;
use wavestub::gpu::{self, AttachKind, Device, Error, Event, Resume, Waves};
use wavestub::host::elf::Elf;
use wavestub::host::files::Root;
use wavestub::host::maps;

use crate::sessions::{other, start_undebugged};
use crate::support::client::Client;
use crate::support::process::eventually;
use crate::support::trial::Outcome;

/// In the copy, the id of the process whose GPU is to be debugged.
pub const DEBUGGEE: &str = "WAVESTUB_TEST_DEBUGGEE";

pub fn waves_are_listed_only_while_suspended(_: &Client) -> Outcome {
    let rig = other("endless")?;
    let program = start_undebugged(&rig);
    let this = std::env::current_exe().unwrap().display().to_string();
    let words = [&rig.debuggee.server_wrapper[..], &[this]].concat();
    let mut copy = rig.command(&words[0]);
    copy.args(&words[1..]).env(DEBUGGEE, program.pid().to_string());
    rig.judge(|| {
        let output = copy.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
    rig.gpu().reset();
    Ok(())
}

/// The part of [`waves_are_listed_only_while_suspended`] that runs in the copy.
pub fn list_waves(pid: Pid) {
    let mut backend = (gpu::intel::VENDOR.start)(false);
    let mut device = backend.open(pid).unwrap();
    device.attach_driver(&mut Libraries(pid), AttachKind::Late).unwrap();
    assert!(eventually(|| {
        acknowledge_events(device.as_mut());
        device.waves().unwrap().len() == 2
    }));
    let held = device.waves().unwrap()[0].id;
    device.resume(&Resume { waves: Waves::AllBut(vec![held]), steps: Vec::new() }).unwrap();
    let running = Some(Error::Request("the GPU is running".into()));
    assert_eq!(device.waves().err(), running);
    assert_eq!(device.launches().err(), running);
    assert_eq!(device.wave(held).err(), running);
    assert_eq!(device.suspend().unwrap(), []);
    assert_eq!(device.waves().unwrap().len(), 2);
    device.detach().unwrap();
}

fn acknowledge_events(device: &mut dyn Device) {
    while let Some(event) = device.poll().unwrap() {
        if matches!(event, Event::CodeLoaded(_) | Event::Hooks(_)) {
            device.acknowledge().unwrap();
        }
    }
}

/// A process that is not traced. The back end asks it only for its libraries.
struct Libraries(Pid);

impl gpu::Program for Libraries {
    fn files(&mut self) -> Vec<(PathBuf, u64)> {
        let firsts = maps::read(self.0).into_iter().filter(|mapping| mapping.offset == 0);
        firsts.map(|mapping| (mapping.name, mapping.range.start)).collect()
    }

    fn open(&mut self, file: &Path) -> Option<Elf> {
        Elf::open(&Root::default(), file)
    }

    fn read(&mut self, _: u64, _: &mut [u8]) -> gpu::Result<()> {
        unreachable!()
    }

    fn write(&mut self, _: u64, _: &[u8]) -> gpu::Result<()> {
        unreachable!()
    }

    fn call(&mut self, _: u64) -> gpu::Result<()> {
        unreachable!()
    }

    fn run_until(&mut self, _: Duration, _: &mut dyn FnMut() -> bool) -> bool {
        unreachable!()
    }
}
