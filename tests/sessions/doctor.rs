//! `wavestub doctor`: each finding, on a made-up machine or from a real refusal.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::machine::{CAPABLE, Machine, NODES};
use crate::support::process::{Process, pattern};
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::settings;
use crate::support::suite::{SID, Suite, TRIXIE};
use crate::support::trial::{Outcome, Skip, need_root};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    no_gpu_at_all,
    sound_amd_machine,
    amd_driver_and_devices,
    forbidden_device,
    amd_gpus,
    amd_library,
    nvidia,
    intel,
    programs,
    program_findings_reach_gdb,
    yama,
    seccomp,
    another_tracer,
    owner_and_capability,
];

/// Runs a command with no capabilities, which leaves root no more than the owner of its files.
const POWERLESS: [&str; 3] = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];

pub fn powerless() -> Vec<String> {
    if need_root().is_ok() { POWERLESS.map(String::from).into() } else { vec![] }
}

struct Report {
    findings: Vec<Value>,
    can_debug: bool,
}

/// `before` are variables, and then perhaps a command that runs the doctor.
fn doctor(machine: &Machine, before: &[String], arguments: &[&str]) -> Report {
    let mut command = Command::new("env");
    command.arg(machine.variable()).args(before).arg(settings::server());
    let output = command.args(["doctor", "--json"]).args(arguments).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let can_debug = report["ok"].as_bool().unwrap();
    assert_eq!(output.status.code(), Some(i32::from(!can_debug)), "{report:#}");
    Report { findings: report["findings"].as_array().unwrap().clone(), can_debug }
}

/// With sid's amd-dbgapi, which claims to be this version unless that is empty.
fn amd(machine: &Machine, version: &str, arguments: &[&str]) -> Result<Report, Skip> {
    let before = [Suite::proxy(version)?.into(), powerless(), SID.wrapper()?].concat();
    Ok(doctor(machine, &before, &[&["--gpu", "amd"], arguments].concat()))
}

impl Report {
    /// `text` must match what was found, what is needed and the remedy, with ` | ` between them.
    #[track_caller]
    fn has(&self, status: &str, check: &str, text: &str) -> &Self {
        let is_it = |finding: &Value| {
            let parts =
                ["found", "needed", "remedy"].map(|key| finding[key].as_str().unwrap_or(""));
            finding["check"] == check
                && finding["status"] == status
                && pattern(text).unwrap().is_match(&parts.join(" | "))
        };
        assert!(
            self.findings.iter().any(is_it),
            "no {status} {check} /{text}/ in {:#?}",
            self.findings
        );
        self
    }

    #[track_caller]
    fn fails(&self, check: &str, text: &str) {
        assert!(!self.has("problem", check, text).can_debug);
    }

    #[track_caller]
    fn passes(&self) -> &Self {
        assert!(self.can_debug, "{:#?}", self.findings);
        self
    }
}

fn no_gpu_at_all(_: &Client) -> Outcome {
    let machine = Machine::empty();
    doctor(&machine, &[], &[]).passes().has("ok", "sim.start", "gfx90a").has(
        "ok",
        "ptrace.permission",
        "",
    );
    doctor(&machine, &[], &["--gpu", "amd"]).fails("amd.driver", "no /dev/kfd.*--gpu sim");
    let mut command = Command::new("env");
    let output = command
        .arg(machine.variable())
        .arg(settings::server())
        .args(["doctor", "--gpu=amd"])
        .output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let form =
        r"^AMD GPU:\n  problem  there is no /dev/kfd.*\n +needed: .*\n +remedy: (?s:.*)^Not ready";
    assert!(pattern(form).unwrap().is_match(&text), "{text}");
    Ok(())
}

fn sound_amd_machine(_: &Client) -> Outcome {
    let report = amd(&Machine::with_amd("gfx1031"), "", &[])?;
    for check in ["driver", "device", "interface", "library", "gpu", "render-node", "firmware"] {
        report.passes().has("ok", &format!("amd.{check}"), r"^\S.* \| \S");
    }
    Ok(())
}

fn amd_driver_and_devices(_: &Client) -> Outcome {
    SID.usr()?;
    let (sound, fails) = (
        || Machine::with_amd("gfx90a"),
        |machine, check, text| amd(&machine, "", &[]).unwrap().fails(check, text),
    );
    fails(
        Machine::empty().with_gpu_on_bus("0x1002\n"),
        "amd.driver",
        "0000:03:00.0.*modprobe amdgpu",
    );
    fails(sound().without(&format!("{NODES}/1/properties")), "amd.driver", "no GPU in /sys");
    fails(sound().without("dev/kfd"), "amd.device", "/dev/kfd does not exist.*--device=/dev/kfd");
    fails(sound().without("dev/dri/renderD128"), "amd.render-node", "renderD128 does not exist");
    let old = sound().with("dev/kfd", "1.11").with("proc/sys/kernel/osrelease", "6.1.0-18\n");
    fails(
        old,
        "amd.interface",
        r"Linux 6.1.0-18 has KFD interface 1.11.* \| .*1.13.* \| .*Linux 6.5",
    );
    fails(sound().with("dev/kfd", "2.0"), "amd.interface", "interface 2.0");
    fails(sound().with("dev/kfd", ""), "amd.interface", "does not tell its version");
    fails(
        sound().with("sys/module/amdgpu/parameters/sched_policy", "2\n"),
        "amd.scheduler",
        "sched_policy",
    );
    // A GPU that is there but cannot be debugged is a failure even if none was named.
    assert!(!doctor(&sound().without("dev/kfd"), &[], &[]).can_debug);
    Ok(())
}

fn forbidden_device(_: &Client) -> Outcome {
    let machine = Machine::with_amd("gfx90a");
    fs::set_permissions(machine.path().join("dev/kfd"), PermissionsExt::from_mode(0o444)).unwrap();
    amd(&machine, "", &[])?.fails("amd.device", "may not open /dev/kfd.*usermod -aG");
    Ok(())
}

fn amd_gpus(_: &Client) -> Outcome {
    let with = |arch, capability| Machine::with_amd("gfx90a").with_amd_gpu(1, arch, capability);
    amd(&with("gfx803", CAPABLE), "", &[])?.fails("amd.gpu", "does not know the gfx803");
    doctor(&with("gfx1201", CAPABLE), &TRIXIE.wrapper()?, &["--gpu", "amd"])
        .fails("amd.gpu", "0.70.1 does not support the gfx1201");
    amd(&with("gfx90a", 0), "", &[])?.fails("amd.gpu", "offers no debugging.*SR-IOV");
    amd(&with("gfx90a", 0x8080), "", &[])?
        .fails("amd.firmware", r"firmware 45.* \| firmware 51 or later");
    amd(&with("gfx90a", 0x2000_8000), "", &[])?.passes().has("warning", "amd.watchpoints", "");
    let mixed = Machine::with_amd("gfx90a").with_amd_gpu(2, "gfx803", 0);
    amd(&mixed, "", &[])?.passes().has("warning", "amd.gpu", "gfx803");
    Ok(())
}

fn amd_library(_: &Client) -> Outcome {
    let machine = Machine::with_amd("gfx90a");
    let named =
        |path: &str| doctor(&machine, &[format!("WAVESTUB_AMD_DBGAPI={path}")], &["--gpu=amd"]);
    named("/nowhere.so").fails("amd.library", "nowhere.so: cannot open.*rocm-dbgapi");
    named("libm.so.6").fails("amd.library", "no function amd_dbgapi_get_version");
    amd(&machine, "0.68.0", &[])?.fails("amd.library", r"0.68.0, which is too old \| .*0.70.1");
    amd(&machine, "1.0.0", &[])?.fails("amd.library", "1.0.0, which is newer");
    assert!(amd(&machine, "0.90.0", &[])?.can_debug);

    // The library beside the program's runtime comes first.
    let (runtime, library) = ("libhsa-runtime64.so.1", "librocm-dbgapi.so.0");
    let driver = Program::new("nvidia/idle-driver.c").flags(["-DBESIDE_AMD_DBGAPI"]);
    let rocm = driver.build_as_library(runtime)?;
    let _ = std::os::unix::fs::symlink(runtime, rocm.join(library));
    let rocm = rocm.display();
    let linked = format!("-Wl,-L{rocm},-rpath={rocm},--no-as-needed,-l:{runtime}");
    let program = Program::new("host/job.c").flags([linked]).build().display().to_string();
    doctor(&machine, &[], &["--gpu=amd", &program])
        .fails("amd.library", &format!("^{rocm}/{library} is not a working"));
    Ok(())
}

/// With a library that stands in for the driver's, and has a GPU of this capability or none.
fn nvidia_doctor(
    machine: &Machine,
    source: &str,
    capability: u32,
    arguments: &[&str],
) -> Result<Report, Skip> {
    let libraries = Program::new(source).build_as_library("libcuda.so.1")?;
    let debugger = machine.path().join("lib");
    let path = format!("LD_LIBRARY_PATH={}:{}", libraries.display(), debugger.display());
    Ok(doctor(
        machine,
        &[path, format!("CAPABILITY={capability}")],
        &[&["--gpu=nvidia"], arguments].concat(),
    ))
}

pub fn nvidia_machine() -> Result<Machine, Skip> {
    let machine = Machine::empty().with("dev/nvidiactl", "").with("lib/.keep", "");
    let any_library = Program::new("nvidia/idle-driver.c").build_as_library("libcuda.so.1")?;
    fs::copy(any_library.join("libcuda.so.1"), machine.path().join("lib/libcudadebugger.so.1"))
        .unwrap();
    Ok(machine.with("proc/driver/nvidia/version", "NVRM version: x86_64  530.30.02  Release"))
}

fn nvidia(_: &Client) -> Outcome {
    let idle = |machine: Machine, capability| {
        nvidia_doctor(&machine, "nvidia/idle-driver.c", capability, &[])
    };
    idle(nvidia_machine()?, 90)?.passes().has("ok", "nvidia.gpu", "sm_90");
    idle(nvidia_machine()?, 61)?.fails("nvidia.gpu", "sm_61.*Volta");
    idle(nvidia_machine()?, 0)?.fails("nvidia.gpu", "no GPU is visible");
    idle(Machine::empty(), 90)?.fails("nvidia.driver", "no NVIDIA GPU");
    idle(Machine::empty().with_gpu_on_bus("0x10de"), 90)?.fails("nvidia.driver", "nouveau");
    idle(nvidia_machine()?.without("dev/nvidiactl"), 90)?.fails("nvidia.device", "--gpus all");
    let old = nvidia_doctor(&nvidia_machine()?, "nvidia/old-driver.c", 90, &[])?;
    old.fails("nvidia.library", r"driver 530.30.02 has CUDA 12.1.* \| driver 535");
    let mps = nvidia_machine()?.with("tmp/nvidia-mps/control", "");
    idle(mps.with("tmp/nvidia-mps/nvidia-cuda-mps-control.pid", "77"), 90)?
        .fails("nvidia.mps", "MPS is on.*echo quit");
    let split = nvidia_machine()?.with("proc/driver/nvidia/capabilities/gpu0/mig/gi7/access", "");
    idle(split, 90)?.passes().has("warning", "nvidia.mig", "CUDA_VISIBLE_DEVICES");
    if settings::gpu() != "nvidia" {
        let machine = nvidia_machine()?.without("lib/libcudadebugger.so.1");
        idle(machine, 90)?.fails("nvidia.debugger", "libcudadebugger.so.1 is missing");
    }
    Ok(())
}

fn intel(_: &Client) -> Outcome {
    let run = |machine| doctor(&machine, &[], &["--gpu=intel"]);
    let card = || Machine::empty().with("sys/class/drm/card0/device/vendor", "0x8086\n");
    run(Machine::empty()).fails("intel.driver", "no Intel GPU");
    run(Machine::empty().with_gpu_on_bus("0x8086")).fails("intel.driver", "modprobe");
    run(card()).fails("intel.interface", "has no EU debugging");
    let switch = "sys/class/drm/card0/prelim_enable_eu_debug";
    let off = card().with(switch, "0\n").with("proc/sys/kernel/hostname", "node17\n");
    let words = format!("/{switch} is 0 on node17.*tee /{switch}");
    doctor(&off, &[], &["--gpu=intel"]).fails("intel.interface", &words);
    assert_eq!(fs::read_to_string(off.path().join(switch)).unwrap(), "0\n");
    let report =
        run(card().with(switch, "1\n").with("sys/class/drm/card0/device/drm/renderD129/dev", ""));
    report.has("ok", "intel.interface", "").fails("intel.render-node", "renderD129 does not exist");
    Ok(())
}

fn programs(_: &Client) -> Outcome {
    let path = |program: Program| Debuggee::new(&program).map(|debuggee| debuggee.path);
    let saxpy = || Program::new("saxpy.hip").arch("gfx90a");
    let (plain, bare) = (path(saxpy())?, path(saxpy().flags(["-g0"]))?);
    let report = doctor(&Machine::empty(), &[], &[&plain]);
    report.passes().has("ok", "program.target", "gfx90a").has("ok", "program.debug-info", "");
    doctor(&Machine::empty(), &[], &[&bare]).passes().has(
        "warning",
        "program.debug-info",
        "compile with -g",
    );
    let other = Machine::with_amd("gfx1031");
    amd(&other, "", &[&plain])?.fails("program.target", "built for gfx90a.*--offload-arch=gfx1031");
    doctor(&Machine::empty(), &[], &["/nowhere"]).fails("program.file", "No such file");
    doctor(&other.without("dev/kfd"), &[], &["sh"]).passes().has("warning", "amd.device", "");

    let cuda = path(saxpy().arch("sm_90"))?;
    let on = |capability| {
        nvidia_doctor(&nvidia_machine()?, "nvidia/idle-driver.c", capability, &[&cuda])
    };
    on(80)?.fails("program.target", "sm_90.*-arch=sm_80");
    on(120)?.passes().has("ok", "program.target", "compute_90");
    doctor(&Machine::empty(), &[], &[&cuda]).fails("nvidia.driver", "no NVIDIA GPU");
    Ok(())
}

fn program_findings_reach_gdb(client: &Client) -> Outcome {
    let program = Debuggee::to_run(&Program::new("saxpy.hip").flags(["-g0"]))?;
    let (mut gdb, _server) = Gdb::over_tcp(client, &program)?;
    gdb.run("break main");
    gdb.check(
        "continue",
        &["has no debug information", "remedy: compile with -[gG]", "Breakpoint 1"],
    );
    Ok(())
}

fn yama(_: &Client) -> Outcome {
    let run = |scope| {
        doctor(
            &Machine::empty().with("proc/sys/kernel/yama/ptrace_scope", scope),
            &powerless(),
            &[],
        )
    };
    assert!(run("0\n").passes().findings.iter().all(|finding| finding["status"] == "ok"));
    run("1\n").passes().has("warning", "ptrace.yama", "cannot be attached to.*launch");
    run("2\n").fails("ptrace.yama", "is 2.*CAP_SYS_PTRACE");
    run("3\n").fails("ptrace.yama", "is 3.*reboot");
    Ok(())
}

fn seccomp(_: &Client) -> Outcome {
    let filter = debuggee("host/forbid-ptrace.c")?.path;
    for answer in ["error", "kill"] {
        doctor(&Machine::empty(), &[filter.clone(), answer.into()], &[])
            .fails("ptrace.seccomp", "unconfined");
    }
    Ok(())
}

pub fn spinning(before: &[&str]) -> Result<Process, Skip> {
    // Another user could not reach the program by its path.
    let program = fs::File::open(debuggee("host/spin.c")?.path).unwrap();
    nix::fcntl::fcntl(&program, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::empty())).unwrap();
    let mut command = Command::new("env");
    command
        .args(before)
        .arg(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&program)));
    let mut process = Process::spawn(command);
    process.expect("spinning\n");
    Ok(process)
}

fn another_tracer(client: &Client) -> Outcome {
    let running = spinning(&[])?;
    let pid = running.pid().to_string();
    doctor(&Machine::empty(), &[], &["--pid", &pid]).passes().has("ok", "ptrace.permission", &pid);
    let mut gdb = Gdb::open(client, &debuggee("host/spin.c")?)?;
    gdb.check(&format!("attach {pid}"), &["main"]);
    doctor(&Machine::empty(), &[], &["--pid", &pid])
        .fails("ptrace.tracer", r"process \d+ is already tracing it");
    doctor(&Machine::empty(), &[], &["--pid", "9999999"]).fails("ptrace.process", "does not exist");
    Ok(())
}

fn owner_and_capability(_: &Client) -> Outcome {
    need_root()?;
    let refusal = |running: Process| {
        doctor(&Machine::empty(), &powerless(), &["--pid", &running.pid().to_string()])
    };
    refusal(spinning(&["setpriv", "--reuid=65534"])?)
        .fails("ptrace.owner", "belongs to user 65534");
    refusal(spinning(&[])?).fails("ptrace.capability", "--cap-add=SYS_PTRACE");
    Ok(())
}
