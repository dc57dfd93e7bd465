//! What a transcript cannot say: the checks, attaching and detaching, faults, and odd drivers.

use std::time::Duration;

use serde_json::Value;

use crate::device::waves_are_listed_only_while_suspended;
use crate::gpu::Script;
use crate::named;
use crate::rig::{Module, Rig};
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::machine::Machine;
use crate::support::process::{Process, eventually};
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::server::pipe_command;
use crate::support::server::pipe_command_with;
use crate::support::settings;
use crate::support::settings::tool_cache;
use crate::support::trial::{Outcome, Skip, missing};

pub type Session = (&'static str, fn(&Client) -> Outcome);

pub const SESSIONS: &[Session] = named![
    doctor,
    kernel_without_debugging,
    driver_without_debugging,
    another_debugger,
    another_debugger_on_one_tile,
    second_launch_in_the_same_memory,
    breakpoint_before_its_module,
    waves_with_no_place_keep_their_own_local_memory,
    tiles_and_false_alarms,
    slow_answers,
    module_goes_as_a_step_ends,
    interrupt_and_detach,
    attach,
    page_fault,
    page_fault_of_no_thread,
    through_oneapis_adapters,
    any_answer_may_mean_too_early,
    reset,
    waves_are_listed_only_while_suspended,
];

const RESULT: &str = "first 3, last 93, sum 2976";

fn tiles(script: Script) -> Result<Rig, Skip> {
    let module = Module::new("intel/tiles.cl", "dg2", &[""; 0]);
    Rig::scripted(&module, &["mykernel", "1", "32", "1"], script)
}

pub fn other(kernel: &str) -> Result<Rig, Skip> {
    let module = Module::new("intel/others.cl", "bmg", &[""; 0]);
    Rig::scripted(&module, &[kernel, "2", "16", "1"], Script::default())
}

fn debug(client: &Client, rig: &Rig, session: impl FnOnce(&mut Gdb)) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &rig.debuggee)?;
    rig.judge(|| session(&mut gdb));
    Ok(())
}

fn doctor(_: &Client) -> Outcome {
    let findings = |rig: &Rig, machine: Machine| {
        let mut doctor = rig.command(settings::server());
        doctor.env("WAVESTUB_MACHINE", machine.path()).args(["doctor", "--json"]);
        let output = doctor.arg(&rig.debuggee.path).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let all = report["findings"].as_array().unwrap().iter();
        let bad = all.filter(|it| it["status"] != "ok").map(|it| it["check"].as_str().unwrap());
        (output.status.code().unwrap(), bad.collect::<Vec<_>>().join(" "))
    };
    let sound = tiles(Script::default())?;
    assert_eq!(findings(&sound, Machine::with_intel(true)), (0, String::new()));
    assert_eq!(findings(&sound, Machine::with_intel(false)), (1, "intel.interface".into()));
    let second = Machine::with_intel(true).with("sys/class/drm/card1/device/vendor", "0x8086");
    assert_eq!(findings(&sound, second), (0, "intel.interface intel.variable".into()));
    let unwilling = tiles(Script { offers_debugging: false, ..Script::default() })?;
    assert_eq!(findings(&unwilling, Machine::with_intel(true)), (1, "intel.gpu".into()));
    Ok(())
}

/// With the variable, the program would lose its GPU.
fn runs_undebugged(client: &Client, rig: &Rig, remedy: &str) -> Outcome {
    let mut gdb = Gdb::open(client, &rig.debuggee)?;
    let mut output = gdb.check(&rig.debuggee.target_remote(), &["Remote debugging"]);
    output += &gdb.check("continue", &[RESULT, "exited normally"]);
    let (before, _) = output.split_once(RESULT).unwrap();
    assert!(before.contains("host debugging goes on") && before.contains(remedy), "{output}");
    assert!(!rig.gpu().was_asked_to_debug());
    Ok(())
}

fn kernel_without_debugging(client: &Client) -> Outcome {
    let rig = tiles(Script { offers_debugging: false, ..Script::default() })?;
    runs_undebugged(client, &rig, "enable_eudebug")
}

fn driver_without_debugging(client: &Client) -> Outcome {
    let mut rig = tiles(Script { offers_debugging: false, ..Script::default() })?;
    let machine = Machine::with_intel(true);
    rig.debuggee.server_variables.push(machine.variable());
    runs_undebugged(client, &rig, "built without debugging")
}

fn another_debugger(client: &Client) -> Outcome {
    debug(client, &tiles(Script { taken: Some(0), ..Script::default() })?, |gdb| {
        gdb.check("continue", &["another debugger may have the GPU", RESULT]);
    })
}

fn another_debugger_on_one_tile(client: &Client) -> Outcome {
    debug(client, &tiles(Script { tiles: 2, taken: Some(1), ..Script::default() })?, |gdb| {
        gdb.check("break tiles.cl:9", &["pending"]);
        gdb.check("continue", &["only 1 of 2 GPUs or tiles", "Breakpoint 1, mykernel"]);
    })
}

fn second_launch_in_the_same_memory(client: &Client) -> Outcome {
    let module = Module::new("intel/tiles.cl", "dg2", &[""; 0]);
    let rig = Rig::scripted(&module, &["mykernel", "1", "16", "1", "1", "8"], Script::default())?;
    debug(client, &rig, |gdb| {
        gdb.check("break tiles.cl:9", &["pending"]);
        for (size, lanes) in [("= 16$", "= 0xffff$"), ("= 8$", "= 0xff$")] {
            gdb.check("continue", &["Breakpoint 1, mykernel"]);
            gdb.check("print blockDim.x", &[size]);
            gdb.check("print/x $exec", &[lanes]);
        }
    })
}

/// As for an address that was noted in an earlier run, here in the form that the module has not.
fn breakpoint_before_its_module(client: &Client) -> Outcome {
    let mut address = String::new();
    debug(client, &tiles(Script::default())?, |gdb| {
        gdb.check("break tiles.cl:6", &["pending"]);
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        address = gdb.capture("print/x $pc", "= 0xffff(8000[0-9a-f]{8})");
    })?;
    debug(client, &tiles(Script::default())?, |gdb| {
        gdb.run(&format!("break *0x{address}"));
        gdb.check("continue", &["waits for a module", r"Breakpoint 1, mykernel .*tiles.cl:6"]);
        gdb.run("break *mykernel");
        gdb.check("continue", &["a GPU may start mykernel past", "Breakpoint 1, mykernel"]);
    })
}

fn waves_with_no_place_keep_their_own_local_memory(client: &Client) -> Outcome {
    let module = Module::new("intel/tiles.cl", "dg2", &[""; 0]);
    let script = Script { tells_grid: false, ..Script::default() };
    let rig = Rig::scripted(&module, &["mykernel", "2", "16", "1"], script)?;
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    // Each of the two groups has stored its own number there.
    let check = |gdb: &mut Gdb| {
        let reply = gdb.run("thread apply all -s -q print tile[0]");
        assert!(reply.contains("= 0\n") && reply.contains("= 1\n"), "{reply}");
    };
    debug(client, &rig, |gdb| {
        gdb.run("break tiles.cl:9");
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        check(gdb);
        gdb.check(&format!("monitor snapshot {}", file.display()), &["Wrote"]);
    })?;
    let mut gdb = Gdb::spawn(client.command()?);
    gdb.run(&pipe_command("remote", &["open".into(), file.display().to_string()]));
    check(&mut gdb);
    Ok(())
}

fn two_hits(client: &Client, script: Script) -> Outcome {
    debug(client, &tiles(script)?, |gdb| {
        gdb.check("break tiles.cl:9", &["pending"]);
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        gdb.check("next", &[r"^10\t"]);
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        gdb.check("print mine", &["= 48$"]);
        gdb.check("continue", &["!SIG", RESULT]);
    })
}

fn tiles_and_false_alarms(client: &Client) -> Outcome {
    two_hits(client, Script { tiles: 2, false_alarm: 70, ..Script::default() })
}

/// Longer than the server waits, when it knows of no thread that runs.
fn slow_answers(client: &Client) -> Outcome {
    two_hits(client, Script { idle_answer: Duration::from_millis(700), ..Script::default() })
}

/// While the server waits for its answer, the program gets to unload the module.
fn module_goes_as_a_step_ends(client: &Client) -> Outcome {
    let module = Module::new("intel/tiles.cl", "dg2", &[""; 0]);
    let script = Script { idle_answer: Duration::from_millis(300), ..Script::default() };
    let rig = Rig::scripted(&module, &["mykernel", "1", "8", "1"], script)?;
    debug(client, &rig, |gdb| {
        gdb.check("break tiles.cl:10", &["pending"]);
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        gdb.check("break exit", &["Breakpoint 2"]);
        let mut places = (0..100).map(|_| gdb.check("stepi", &[r"!\?\?", "!Breakpoint"]));
        assert!(places.any(|place| place.contains("in __wave_ended")));
        gdb.check("continue", &["Breakpoint 2"]);
    })
}

fn interrupt_and_detach(client: &Client) -> Outcome {
    let rig = other("endless")?;
    debug(client, &rig, |gdb| {
        gdb.process.send_line("continue");
        rig.gpu().await_launch();
        gdb.interrupt(&["SIGINT", "endless"]);
        gdb.run("break others.cl:15");
        gdb.check("continue", &["Breakpoint 1, endless"]);
        gdb.check("monitor waves", &["2 waves on the Intel GPU", "endless: 2 waves"]);
        gdb.check("detach", &["detached"]);
        assert_eq!(rig.gpu().left_behind(), [""; 0]);
        rig.gpu().reset();
    })
}

/// Starts the program so that a debugger can attach, and waits for its launch.
pub fn start_undebugged(rig: &Rig) -> Process {
    let mut program = rig.command(&rig.debuggee.path);
    program.args(&rig.debuggee.args).env("ZET_ENABLE_PROGRAM_DEBUGGING", "1");
    let program = Process::spawn(program);
    rig.gpu().await_launch();
    program
}

fn attach(client: &Client) -> Outcome {
    let rig = other("endless")?;
    let mut program = start_undebugged(&rig);
    let mut gdb = Gdb::open(client, &rig.debuggee)?;
    let before = [&rig.debuggee.server_variables[..], &rig.debuggee.server_wrapper].concat();
    let arguments = ["--attach".into(), "-".into(), program.pid().to_string()];
    rig.judge(|| {
        gdb.run(&pipe_command_with("remote", &before, &arguments));
        gdb.check("info threads", &[r"endless block \(0,0,0\)", r"endless block \(1,0,0\)"]);
        gdb.run("break others.cl:15");
        for _ in 0..2 {
            gdb.check("continue", &["Breakpoint 1, endless"]);
            (0..16).for_each(|lane| drop(gdb.run(&format!("set var $lane = {lane}, scale = 0"))));
        }
        gdb.check("detach", &["detached"]);
        program.expect("first 1, last 1, sum 32");
        assert_eq!(rig.gpu().left_behind(), [""; 0]);
    });
    Ok(())
}

fn page_fault_of_no_thread(client: &Client) -> Outcome {
    let module = Module::new("intel/others.cl", "bmg", &[""; 0]);
    let script = Script { blames_no_thread: true, ..Script::default() };
    debug(client, &Rig::scripted(&module, &["stray", "2", "16", "1"], script)?, |gdb| {
        gdb.check("continue", &["a page fault at 0x3000, which .* no thread", "SIGSEGV"]);
        gdb.check("continue", &["LaunchKernel.* failed", "exited with code 01"]);
    })
}

/// Each of Intel's two adapters has its own copies of the loader's functions.
fn through_oneapis_adapters(client: &Client) -> Outcome {
    let libraries = tool_cache().join("unified-runtime/lib");
    if !libraries.exists() {
        return Err(missing("unified-runtime"));
    }
    let loader = libraries.join("libur_loader.so.0").display().to_string();
    let flags = ["-DTHROUGH_ADAPTER", "-lze_loader", &loader, "-Wl,--allow-shlib-undefined"];
    let program = Program::new("intel/launch.c").flags(flags).build().display().to_string();
    for adapter in ["libur_adapter_level_zero.so.0", "libur_adapter_level_zero_v2.so.0"] {
        let mut rig = tiles(Script::default())?;
        // The program needs a loader of today, as the server has.
        let Debuggee { path, args, server_wrapper, server_variables, .. } = &mut rig.debuggee;
        let searched = format!("{}:{}", server_wrapper[2], libraries.display());
        args.splice(..0, ["--library-path".into(), searched, program.clone()]);
        *path = server_wrapper[0].clone();
        server_variables
            .push(format!("UR_ADAPTERS_FORCE_LOAD={}", libraries.join(adapter).display()));
        stops_in_kernel(client, &rig)?;
    }
    Ok(())
}

fn any_answer_may_mean_too_early(client: &Client) -> Outcome {
    const UNKNOWN: u32 = 0x7fff_fffe;
    stops_in_kernel(client, &tiles(Script { too_early: UNKNOWN as _, ..Script::default() })?)
}

fn stops_in_kernel(client: &Client, rig: &Rig) -> Outcome {
    debug(client, rig, |gdb| {
        gdb.check("break mykernel", &["Breakpoint 1"]);
        gdb.check("continue", &["Breakpoint 1, mykernel"]);
        gdb.run("delete");
        gdb.check("continue", &["exited normally"]);
    })
}

fn page_fault(client: &Client) -> Outcome {
    debug(client, &other("stray")?, |gdb| {
        let reply = ["a page fault, at or before", "SIGSEGV", "poke .*others.cl:21"];
        gdb.check("continue", &reply);
        gdb.check("up", &["stray .*others.cl:26"]);
        gdb.check("print nowhere", &["0x3000$"]);
        gdb.check("continue", &["LaunchKernel.* failed", "exited with code 01"]);
    })
}

fn reset(client: &Client) -> Outcome {
    let rig = other("endless")?;
    debug(client, &rig, |gdb| {
        gdb.check("break others.cl:15", &["pending"]);
        gdb.check("continue", &["Breakpoint 1, endless"]);
        rig.gpu().reset();
        assert!(eventually(|| gdb.check("monitor doctor", &["GPU"]).contains("(lost)")));
        gdb.check("continue", &["exited with code 01"]);
    })
}
