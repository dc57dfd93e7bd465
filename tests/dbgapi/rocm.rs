//! Puts a program on a Debian suite's HIP and ROCr, and its server on that suite's amd-dbgapi, all over
//! the emulated driver.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::kfd::{Kfd, Model};
use crate::support::program::{Program, build_once};
use crate::support::server::Debuggee;
use crate::support::settings::{self, find_executable};
use crate::support::trial::{Skip, missing};

/// A suite, and the soname of its HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite(pub &'static str, &'static str);

/// ROCm 6.4 with amd-dbgapi 0.77.
pub const SID: Suite = Suite("sid", "libamdhip64.so.6");
/// HIP 5.7 and ROCr 6.1, with amd-dbgapi 0.70.
pub const TRIXIE: Suite = Suite("trixie", "libamdhip64.so.5");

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
        let is_whole = unpacked.join("bin/amd-dbgapi-dev").exists();
        is_whole.then(|| unpacked.join("root/usr")).ok_or_else(|| missing("amd-dbgapi"))
    }

    fn libraries(self) -> Result<String, Skip> {
        Ok(self.usr()?.join("lib/x86_64-linux-gnu").display().to_string())
    }

    fn loader(self) -> Result<String, Skip> {
        Ok(self.libraries()? + "/ld-linux-x86-64.so.2")
    }

    /// Runs the program that is its next argument with the suite's libraries.
    pub fn wrapper(self) -> Result<Vec<String>, Skip> {
        Ok(vec![self.loader()?, "--library-path".into(), self.libraries()?])
    }

    /// A copy of a program that names the suite's loader and HIP.
    fn adapt(self, program: &Path) -> Result<PathBuf, Skip> {
        let mut patchelf =
            Command::new(find_executable("patchelf").ok_or_else(|| missing("patchelf"))?);
        patchelf.args(["--set-interpreter", &self.loader()?, "--replace-needed", TRIXIE.1, self.1]);
        let copy = program.with_file_name(self.0).join(program.file_name().unwrap());
        Ok(build_once(copy, |output| {
            let status = patchelf.arg("--output").args([output, program]).status().unwrap();
            assert!(status.success(), "{patchelf:?}");
        }))
    }

    /// Returns the driver, which must outlive the server.
    pub fn prepare(
        self,
        debuggee: &mut Debuggee,
        model: Model,
        is_deaf: bool,
    ) -> Result<Kfd, Skip> {
        if settings::gpu() != "sim" {
            return Err(Skip("runs on the emulated driver only".into()));
        }
        let client =
            Program::new("amd/kfd-client.c").flags(["-shared", "-fPIC"]).build_or_skip()?;
        let (client, kfd) = (client.display().to_string(), Kfd::start(model, is_deaf));
        debuggee.path = self.adapt(Path::new(&debuggee.path))?.display().to_string();
        // The emulated GPU has no copy engines, and the runtime would make queues for them anyway.
        debuggee.server_variables = vec![kfd.machine.variable(), "HSA_ENABLE_SDMA=0".into()];
        debuggee.server_wrapper =
            [self.wrapper()?, vec!["--preload".into(), client.clone()]].concat();
        let variables =
            [format!("LD_LIBRARY_PATH={}", self.libraries()?), format!("LD_PRELOAD={client}")];
        debuggee.server_options.extend(["--gpu=amd", "--wrapper", "env"].map(String::from));
        debuggee.server_options.extend(variables.into_iter().chain(["--".into()]));
        Ok(kfd)
    }
}
