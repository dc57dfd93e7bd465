//! Kernels that Python loads, as it does for PyTorch's extensions and for Triton.

use std::fs;

use crate::support::client::{Client, Feature};
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::server::{self, Debuggee, pipe_command};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip, missing};
use crate::{Session, named};

pub const SESSIONS: &[Session] =
    named![an_extension_with_the_users_own_setup, each_level_of_detail];

const INIT_FILE: &str = r#"set breakpoint pending on
set width 0
set prompt (mine) (gdb)\040
define whereami
  printf "item %d\n", threadIdx.x
end
python
class PointPrinter:
    def __init__(self, point):
        self.point = point
    def to_string(self):
        return f"<{self.point['x']}|{self.point['y']}>"
gdb.pretty_printers.append(lambda it: PointPrinter(it) if it.type.unqualified().tag == "Point" else None)
end
"#;

const MODULE_LOADER: &str = "from ctypes import *; import sys
hip, out, factor, kernels = CDLL('libamdhip64.so.5'), c_void_p(), c_int(3), []
assert not hip.hipMalloc(byref(out), 256)
for path in sys.argv[1:]:
    module, kernel = c_void_p(), c_void_p()
    assert not hip.hipModuleLoadData(byref(module), open(path, 'rb').read())
    assert not hip.hipModuleGetFunction(byref(kernel), module, b'late')
    kernels.append(kernel)
for kernel in kernels:
    arguments = (c_void_p * 2)(addressof(out), addressof(factor))
    assert not hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
assert not hip.hipDeviceSynchronize()
";

fn python() -> Result<String, Skip> {
    if settings::gpu() != "sim" {
        return Err(Skip("runs on the software GPU only".into()));
    }
    let python = settings::find_executable("/usr/bin/python3").ok_or_else(|| missing("python3"))?;
    Ok(python.display().to_string())
}

fn an_extension_with_the_users_own_setup(client: &Client) -> Outcome {
    client.require(Feature::Python)?;
    let (python, home) = (python()?, tempfile::tempdir().unwrap());
    let library = Program::new("calls.hip").build_as_library("libcalls.so")?.join("libcalls.so");
    fs::write(home.path().join(".gdbinit"), INIT_FILE).unwrap();
    let script = home.path().join("train.py");
    fs::write(&script, format!("import ctypes\nexit(ctypes.CDLL({library:?}).main())")).unwrap();
    let mut command = server::command();
    command.env("HOME", home.path()).env_remove("XDG_CONFIG_HOME").env_remove("DEBUGINFOD_URLS");
    command.args(["gdb", "--gpu=sim", "--gdb"]).arg(client.executable()?).arg(python).arg(script);
    let mut gdb = Gdb::spawn(command);
    gdb.check("break calls.hip:16 if id == 5", &["pending", r"^\(mine\)"]);
    gdb.check("run", &[r"Breakpoint 1\b.* middle \(id=5"]);
    gdb.check("monitor launch", &["#0 +main at calls.hip", "<module> at train.py:2$", "!_PyEval"]);
    gdb.check("whereami", &["^item 5$"]);
    gdb.check("info locals", &[r"^p = <5\|2>$"]);
    gdb.check("lanes p", &[r"^lane 1: <1\|2>$", r"^lane 3: <3\|2>$"]);
    gdb.check("continue", &["PASS", "exited normally"]);
    Ok(())
}

/// The second module is like Triton's: it has lines, no frame base, and unwind tables with no rule.
fn each_level_of_detail(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let (script, snapshot) = (directory.path().join("load.py"), directory.path().join("snapshot"));
    fs::write(&script, MODULE_LOADER).unwrap();
    let program = Debuggee { path: python()?, ..Debuggee::default() };
    let mut program = program.args([script.display().to_string()]);
    program.server_options.push("--gpu=sim".into());
    for flags in [&[][..], &["-O2", "-gline-tables-only"], &["-g0"]] {
        let module = Program::new("late-kernel.hip").flags(["--cuda-device-only"]);
        program.args.push(module.flags(flags.to_vec()).build_or_skip()?.display().to_string());
    }
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.check("break late", &["pending"]);
    let frames = [
        r"late \(out=0x\w+, factor=3\) at \S+hip:4$",
        r"late \(\) at \S+hip:[345]$",
        r"in late \(\) from ",
    ];
    for (index, frame) in frames.into_iter().enumerate() {
        gdb.check("continue", &[r"Breakpoint 1\b"]);
        gdb.check("backtrace", &[frame, "!#1|Backtrace stopped"]);
        if index == 1 {
            gdb.check("print product", &["No symbol \"product\""]);
            gdb.check(&format!("monitor snapshot --limit 1 {}", snapshot.display()), &["Wrote"]);
        }
        gdb.run("set $before = $pc");
        gdb.run("stepi");
        gdb.check("print $pc - $before", &["= (4|8|12)$"]);
    }
    let levels = ["lines and variables$", "lines only\n.* -g", "no debug information\n.* -g"];
    gdb.check("monitor code-objects", &levels);
    gdb.check("continue", &["exited normally"]);
    gdb.check(
        &pipe_command("remote", &["open".into(), snapshot.display().to_string()]),
        &["snapshot of"],
    );
    gdb.check("backtrace", &[r"late \(\) at \S+hip:[345]\n\(gdb\)", "!Backtrace stopped"]);
    Ok(())
}
