//! Puts a program on a Debian suite's HIP and ROCr, over the software GPU, or else over the emulated
//! driver with its server on that suite's amd-dbgapi.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::kfd::{Kfd, Model};
use crate::support::program::{Program, build_once};
use crate::support::server::Debuggee;
use crate::support::settings::{self, find_executable};
use crate::support::trial::{Outcome, Skip, missing};

/// A suite, and the soname of its HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite(pub &'static str, &'static str);

/// ROCm 6.4 with amd-dbgapi 0.77.
pub const SID: Suite = Suite("sid", "libamdhip64.so.6");
/// HIP 5.7 and ROCr 6.1, with amd-dbgapi 0.70.
pub const TRIXIE: Suite = Suite("trixie", "libamdhip64.so.5");

/// Takes a program off the software GPU's stand-in, even if that could serve it.
pub const OWN_HIP: &str = "WAVESTUB_SIM_HIP=rocm";

/// The suites with the GPUs that they know.
pub const PAIRS: [(Suite, Model); 5] = [
    (SID, Model::Gfx90a),
    (SID, Model::Gfx942),
    (SID, Model::Gfx1030),
    (TRIXIE, Model::Gfx90a),
    (TRIXIE, Model::Gfx1030),
];

impl Suite {
    /// The suite's `/usr`.
    pub fn usr(self) -> Result<PathBuf, Skip> {
        let unpacked = settings::tool_cache().join(format!("rocm-{}", self.0));
        let is_whole = unpacked.join("root/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so").exists();
        is_whole.then(|| unpacked.join("root/usr")).ok_or_else(|| missing("amd-dbgapi"))
    }

    pub fn libraries(self) -> Result<String, Skip> {
        Ok(self.usr()?.join("lib/x86_64-linux-gnu").display().to_string())
    }

    fn loader(self) -> Result<String, Skip> {
        Ok(self.libraries()? + "/ld-linux-x86-64.so.2")
    }

    /// Runs the program that is its next argument with the suite's libraries.
    pub fn wrapper(self) -> Result<Vec<String>, Skip> {
        Ok(vec![self.loader()?, "--library-path".into(), self.libraries()?])
    }

    /// A changed copy of a program, in a directory of this name beside it.
    fn patched(program: &str, name: &str, changes: &[&str]) -> Result<String, Skip> {
        let (program, tool) = (Path::new(program), find_executable("patchelf"));
        let mut patchelf = Command::new(tool.ok_or_else(|| missing("patchelf"))?);
        let copy = program.with_file_name(name).join(program.file_name().unwrap());
        let copy = build_once(copy, |output| {
            let status = patchelf.args(changes).arg("--output").args([output, program]).status();
            assert!(status.unwrap().success(), "{patchelf:?}");
        });
        Ok(copy.display().to_string())
    }

    pub fn link_with(self, program: &str, soname: &str) -> Result<String, Skip> {
        Self::patched(program, soname, &["--add-needed", soname])
    }

    /// Makes a program run on the suite's loader and libraries, with these further variables.
    fn adapt(self, debuggee: &mut Debuggee, variables: &[String]) -> Outcome {
        if settings::gpu() != "sim" {
            return Err(Skip("runs on no real GPU".into()));
        }
        let changes = ["--set-interpreter", &self.loader()?, "--replace-needed", TRIXIE.1, self.1];
        debuggee.path = Self::patched(&debuggee.path, self.0, &changes)?;
        let wrapper =
            ["--wrapper".into(), "env".into(), format!("LD_LIBRARY_PATH={}", self.libraries()?)];
        debuggee.server_options.extend([&wrapper, variables, &["--".into()]].concat());
        Ok(())
    }

    pub fn prepare_for_software(self, debuggee: &mut Debuggee) -> Outcome {
        if !debuggee.server_options.contains(&"--gpu".into()) {
            debuggee.server_options.extend(["--gpu".into(), "sim".into()]);
        }
        self.adapt(debuggee, &[])
    }

    /// Returns the driver, which must outlive the server.
    pub fn prepare(
        self,
        debuggee: &mut Debuggee,
        model: Model,
        is_deaf: bool,
    ) -> Result<Kfd, Skip> {
        let client =
            Program::new("amd/kfd-client.c").flags(["-shared", "-fPIC"]).build_or_skip()?;
        let (client, kfd) = (client.display().to_string(), Kfd::start(model, is_deaf));
        debuggee.server_options.push("--gpu=amd".into());
        self.adapt(debuggee, &[format!("LD_PRELOAD={client}")])?;
        // The emulated GPU has no copy engines, and the runtime would make queues for them anyway.
        debuggee.server_variables = vec![kfd.machine.variable(), "HSA_ENABLE_SDMA=0".into()];
        debuggee.server_wrapper =
            [self.wrapper()?, vec!["--preload".into(), client.clone()]].concat();
        Ok(kfd)
    }
}
