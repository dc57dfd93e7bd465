//! Builds modules, and puts a program and its server on the test driver or on a real GPU.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::gpu::module::{relocate, texts, without_names};
use crate::gpu::{Gpu, Model, Script};
use crate::support::machine::Machine;
use crate::support::process::pattern;
use crate::support::program::{Program, build_once};
use crate::support::server::Debuggee;
use crate::support::settings::{self, find_executable, program_cache, root, tool_cache};
use crate::support::trial::{Skip, missing};

/// After a GPU's name, asks for Debian 12's compiler, and for its driver to relocate the module.
pub const OLD: &str = "-2022";
const HEADERS: &str = "/usr/include/level_zero";
const SID_LIBRARIES: &str = "ocloc/root/usr/lib/x86_64-linux-gnu";

pub fn is_on_hardware() -> bool {
    settings::gpu() == "intel"
}

/// With `-g -O0` and 16 lanes, unless flags say otherwise.
#[derive(Clone, Debug, Hash)]
pub struct Module {
    source: PathBuf,
    device: String,
    is_old: bool,
    options: String,
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

impl Module {
    pub fn new(source: &str, target: &str, flags: &[impl AsRef<str>]) -> Self {
        let flags: Vec<_> = flags.iter().map(AsRef::as_ref).collect();
        let unless =
            |flag: &str, option| (!flags.iter().any(|it| it.starts_with(flag))).then_some(option);
        let usual = [
            ("-g0", "-g"),
            ("-O2", "-cl-opt-disable"),
            ("-DLANES", "-DLANES=16"),
            ("-cl-std", "-cl-std=CL2.0"),
        ];
        let usual = usual.into_iter().filter_map(|(flag, option)| unless(flag, option));
        let own = flags.iter().copied().filter(|flag| !["-g0", "-O2"].contains(flag));
        Self {
            source: Path::new("tests/programs").join(source),
            device: target.trim_end_matches(OLD).into(),
            is_old: target.ends_with(OLD),
            options: usual.chain(own).collect::<Vec<_>>().join(" "),
        }
    }

    fn cached(&self, name: &str, make: impl FnOnce(&Path)) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        (self, is_on_hardware(), fs::read(root().join(&self.source)).unwrap()).hash(&mut hasher);
        build_once(program_cache().join(format!("{:016x}", hasher.finish())).join(name), make)
    }

    /// As the compiler writes it.
    pub fn build(&self) -> Result<PathBuf, Skip> {
        let sid = tool_cache().join("ocloc/bin/ocloc");
        let is_local = self.is_old || is_on_hardware();
        let ocloc = if is_local { find_executable("ocloc") } else { sid.exists().then_some(sid) };
        let mut ocloc = Command::new(ocloc.ok_or_else(|| missing("ocloc"))?);
        Ok(self.cached("module", |output| {
            let directory = tempfile::tempdir_in(output.parent().unwrap()).unwrap();
            ocloc
                .current_dir(root())
                .args(["compile", "-q", "--format", "zebin", "-file"])
                .arg(&self.source);
            ocloc.args(["-device", &self.device, "-options", &self.options, "-output_no_suffix"]);
            succeed(ocloc.args(["-output", "m", "-out_dir"]).arg(directory.path()));
            let made = ["m.bin", "m"].map(|name| directory.path().join(name));
            fs::rename(made.iter().find(|path| path.exists()).unwrap(), output).unwrap();
        }))
    }

    /// Has Intel's own driver load it, with a file in place of a GPU. Returns the directory with
    /// the driver's `image` of it, and the GPU's register `sets`.
    fn capture(&self) -> Result<PathBuf, Skip> {
        let (module, mut capture) = (self.build()?, Command::new(host_program("intel/capture.c")?));
        Ok(self.cached("capture", |directory| {
            fs::create_dir_all(directory).unwrap();
            capture.current_dir(directory).arg(module).arg("image");
            capture.envs([("NEOReadDebugKeys", "1"), ("SetCommandStreamReceiver", "1")]);
            let sets = succeed(capture.env("ProductFamilyOverride", &self.device));
            fs::write(directory.join("sets"), sets).unwrap();
        }))
    }

    /// As a driver shows it to a debugger. That of Debian 12 refuses newer modules.
    pub fn image(&self) -> Result<Vec<u8>, Skip> {
        if self.is_old {
            return Ok(fs::read(self.capture()?.join("image")).unwrap());
        }
        let start = if self.device == "pvc" { 0x8000_fff0_0000 } else { 0xffff_8000_fff0_0000 };
        // Which names the compiler loses is up to chance, so tests always meet the worst case.
        let zebin = fs::read(self.build()?).unwrap();
        Ok(relocate(&without_names(&zebin, &texts(&zebin)), start))
    }

    /// Later GPUs get the registers of a pvc, with a shorter control register.
    fn model(&self) -> Result<Model, Skip> {
        let (platform, known) = match self.device.as_str() {
            "dg2" => ("12p71", "dg2"),
            "pvc" => ("12p72", "pvc"),
            "bmg" => ("2", "pvc"),
            "ptl" => ("3", "pvc"),
            other => return Err(Skip(format!("the test driver has no {other}"))),
        };
        let captured = Self::new("intel/tiles.cl", &format!("{known}{OLD}"), &[""; 0]).capture()?;
        let set = |line: &str| {
            let numbers = line.split(' ').map(|number| number.parse().ok());
            match numbers.collect::<Option<Vec<_>>>()?[..] {
                [6, flags, count, _] if known != self.device => Some([6, flags, count, 12]),
                ref numbers => numbers.try_into().ok(),
            }
        };
        let sets =
            fs::read_to_string(captured.join("sets")).unwrap().lines().filter_map(set).collect();
        Ok(Model { platform, sets })
    }
}

pub fn host_program(source: &str) -> Result<PathBuf, Skip> {
    if !Path::new(HEADERS).exists() {
        return Err(missing("libze-dev"));
    }
    Program::new(source).flags(["-lze_loader"]).build_or_skip()
}

fn driver() -> Result<PathBuf, Skip> {
    let headers =
        ["ze", "zet", "zes"].map(|api| fs::read_to_string(format!("{HEADERS}/{api}_ddi.h")));
    let headers: String =
        headers.into_iter().collect::<Result<_, _>>().map_err(|_| missing("libze-dev"))?;
    let source = fs::read_to_string(root().join("tests/programs/intel/driver.c")).unwrap();
    let tables = pattern(r"^(ze.?)Get(\w+)ProcAddrTable").unwrap();
    let others = tables
        .captures_iter(&headers)
        .filter(|it| !source.contains(&format!("TABLE({}, {},", &it[1], &it[2])));
    let aliases = others.map(|it| format!("-Wl,--defsym={}=empty_table", &it[0]));
    Program::new("intel/driver.c").flags(["-shared", "-fPIC"]).flags(aliases).build_or_skip()
}

/// `tests/programs/intel/launch.c` with a module, and what it runs on.
pub struct Rig {
    pub debuggee: Debuggee,
    /// There is none on hardware.
    stand_in: Option<(Gpu, Machine)>,
}

impl Rig {
    pub fn new(module: &Module, args: &[impl AsRef<str>]) -> Result<Self, Skip> {
        if !is_on_hardware() {
            return Self::scripted(module, args, Script::default());
        }
        Ok(Self { debuggee: Self::debuggee(module, args)?, stand_in: None })
    }

    fn debuggee(module: &Module, args: &[impl AsRef<str>]) -> Result<Debuggee, Skip> {
        let path = host_program("intel/launch.c")?.display().to_string();
        let debuggee =
            Debuggee { path, ..Debuggee::default() }.args([module.build()?.display().to_string()]);
        Ok(debuggee.args(args.iter().map(AsRef::as_ref)))
    }

    /// The kernel has EU debugging switched on if the driver offers it.
    pub fn scripted(
        module: &Module,
        args: &[impl AsRef<str>],
        script: Script,
    ) -> Result<Self, Skip> {
        if is_on_hardware() {
            return Err(Skip("it needs the test driver".into()));
        }
        let mut debuggee = Self::debuggee(module, args)?;
        if !tool_cache().join(SID_LIBRARIES).exists() {
            return Err(missing("ocloc"));
        }
        let gpu = Gpu::start(module.model()?, script, module.image()?);
        let machine = Machine::with_intel(script.offers_debugging);
        debuggee.server_variables = vec![
            machine.variable(),
            format!("ZE_ENABLE_ALT_DRIVERS={}", driver()?.display()),
            format!("WAVESTUB_TEST_LEVEL_ZERO={}", gpu.socket().display()),
            "ZE_ENABLE_VALIDATION_LAYER=1".into(),
            "ZE_ENABLE_PARAMETER_VALIDATION=1".into(),
        ];
        // A module of today meets a loader and a disassembler of today, in the server.
        if !module.is_old {
            let libraries = tool_cache().join(SID_LIBRARIES).display().to_string();
            let linker = format!("{libraries}/ld-linux-x86-64.so.2");
            debuggee.server_wrapper = vec![linker, "--library-path".into(), libraries];
        }
        Ok(Self { debuggee, stand_in: Some((gpu, machine)) })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.stand_in.as_ref().unwrap().0
    }

    /// A command with the server's variables.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.debuggee.server_variables.iter().filter_map(|it| it.split_once('=')));
        command
    }

    /// Runs a test, and fails it if the server has broken a rule of the driver's.
    pub fn judge<T>(&self, test: impl FnOnce() -> T) -> T {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
        let broken = self.stand_in.as_ref().map(|(gpu, _)| gpu.broken_rules()).unwrap_or_default();
        assert!(broken.is_empty(), "broke a rule: {broken:?}");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
