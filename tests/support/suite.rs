//! A Debian suite's ROCm, and how to put a program or a server on it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::program::{Program, build_once};
use super::server::Debuggee;
use super::settings::{self, find_executable};
use super::trial::{Outcome, Skip, missing};

/// A suite, and the soname of its HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite(pub &'static str, &'static str);

/// ROCm 6.4 with amd-dbgapi 0.77.
pub const SID: Suite = Suite("sid", "libamdhip64.so.6");
/// HIP 5.7 and ROCr 6.1, with amd-dbgapi 0.70.
pub const TRIXIE: Suite = Suite("trixie", "libamdhip64.so.5");

/// Takes a program off the software GPU's stand-in, even if that could serve it.
pub const OWN_HIP: &str = "WAVESTUB_SIM_HIP=rocm";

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
    pub fn adapt(self, debuggee: &mut Debuggee, variables: &[String]) -> Outcome {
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

    /// The variables that give a server sid's amd-dbgapi with a mishap of `amd/dbgapi-proxy.c`.
    pub fn proxy(mishap: &str) -> Result<[String; 2], Skip> {
        let headers = format!("-idirafter{}/include", SID.usr()?.display());
        let library = format!("{}/librocm-dbgapi.so.0", SID.libraries()?);
        let flags = ["-shared", "-fPIC", &headers, "-Wl,--no-as-needed", &library];
        let proxy = Program::new("amd/dbgapi-proxy.c").flags(flags).build_or_skip()?;
        Ok([
            format!("WAVESTUB_AMD_DBGAPI={}", proxy.display()),
            format!("WAVESTUB_TEST_DBGAPI={mishap}"),
        ])
    }
}
