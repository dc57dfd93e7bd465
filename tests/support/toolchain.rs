//! The compilers, and the command line that each one needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use super::settings::{find_tool, hip_compiler, program_cache, root, tool_cache};

const DEBIAN_DEVICE_LIBS: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
/// The GPUs that Debian 12's `hipcc` and device libraries do not know, with their ISA versions.
const NEWER_GPUS: [(&str, u32); 3] = [("gfx942", 9402), ("gfx1100", 11000), ("gfx1201", 12001)];
/// After a GPU's name, asks for waves of 64 lanes where 32 is the default.
const WAVE_64: &str = "+wave64";
pub const AMD_DRIVER: &str = "scripts/lib/amd-clang";
/// `scripts/test` installs the first, and the others only for thorough tests.
pub const AMD_RELEASES: [&str; 3] = ["rocm-7.2", "rocm-6.4", "rocm-10.0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Gxx,
    /// Debian's `hipcc`.
    Clang15,
    /// The `hipcc` on `PATH`, for a machine with ROCm.
    Hipcc,
    Clang19,
    Clang22,
    /// clang 19, for C with OpenMP's target regions.
    OpenMp,
    /// The back end of the ROCm release with this name, behind clang 19.
    Amd(&'static str),
    /// Builds HIP sources too, through the header in `tests/programs/cuda`.
    Nvcc,
    /// clang 22, with nvcc's assembler, headers and runtime.
    ClangCuda,
}

impl Compiler {
    /// The compiler that builds `source` for `arch` unless a test asks for another.
    pub fn default_for(source: &Path, arch: &str) -> Self {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => Self::Gcc,
            Some("cpp" | "cc") => Self::Gxx,
            Some("cu") => Self::Nvcc,
            _ if is_nvidia(arch) => Self::Nvcc,
            _ => hip_compiler().map_or(Self::Clang19, |name| name.parse().unwrap()),
        }
    }

    pub fn targets_gpu(self) -> bool {
        !matches!(self, Self::Gcc | Self::Gxx)
    }

    pub fn is_for_cuda(self) -> bool {
        matches!(self, Self::Nvcc | Self::ClangCuda)
    }

    pub fn builds_for(self, arch: &str) -> bool {
        is_nvidia(arch) == self.is_for_cuda() && (self != Self::Clang15 || !is_newer(arch))
    }

    pub fn executable(self) -> &'static str {
        match self {
            Self::Gcc => "gcc",
            Self::Gxx => "g++",
            Self::Clang15 | Self::Hipcc => "hipcc",
            Self::Clang19 => "clang++-19",
            Self::OpenMp => "clang-19",
            Self::Clang22 | Self::ClangCuda => "clang++-22",
            Self::Amd(release) => release,
            Self::Nvcc => "nvcc",
        }
    }

    pub fn find(self) -> Option<PathBuf> {
        match self {
            Self::Amd(release) => {
                tool_cache().join(release).exists().then(|| root().join(AMD_DRIVER))
            }
            Self::ClangCuda if !cuda_toolkit().exists() => None,
            _ => find_tool(self.executable()),
        }
    }

    /// The flags that do for this compiler what `flags` do for clang, with `-g -O0` as the default.
    pub fn translate(self, flags: &[String]) -> Vec<String> {
        let defaults = ["-g", "-O0"].map(String::from);
        if self != Self::Nvcc {
            return [&defaults, flags].concat();
        }
        let level = flags.iter().rfind(|flag| flag.starts_with("-O")).unwrap_or(&defaults[1]);
        let debug: &[&str] = match level.as_str() {
            _ if flags.iter().any(|flag| flag == "-g0") => &[],
            "-O0" => &["-g", "-G"],
            _ => &["-g", "-lineinfo"],
        };
        let others = flags.iter().filter(|flag| !flag.starts_with("-O") && *flag != "-g0");
        let others = others.map(|flag| match flag.as_str() {
            "-fPIC" | "-fno-pie" | "-no-pie" => format!("-Xcompiler={flag}"),
            _ => flag.replace("-Wl,", "-Xlinker="),
        });
        debug.iter().map(|flag| flag.to_string()).chain([level.clone()]).chain(others).collect()
    }

    /// The options that go before the sources.
    pub fn options(self, arch: &str) -> Vec<String> {
        let libs = format!("--rocm-device-lib-path={}", device_libs(arch).display());
        let lanes = format!("-D__AMDGCN_WAVEFRONT_SIZE={}", wave_size(arch));
        let backend = format!("--backend={}", tool_cache().join(self.executable()).display());
        let toolkit = format!("--cuda-path={}", cuda_toolkit().display());
        let runtime = format!("-L{}/lib", cuda_toolkit().display());
        let fixed: &[&str] = match self {
            Self::Gcc | Self::Gxx => return vec!["-pthread".into()],
            Self::Clang15 | Self::Hipcc => &[],
            Self::Clang19 => &[&libs],
            Self::OpenMp => &[&libs, "-fopenmp", "-Wl,-rpath,/usr/lib/llvm-19/lib"],
            Self::Amd(_) => &[&backend, &libs],
            // Debian's HIP headers and device libraries are much older than this compiler.
            Self::Clang22 => {
                &[&libs, "-mcode-object-version=5", &lanes, "-include", "fence_compat.h"]
            }
            Self::Nvcc => &["-x", "cu", "-Itests/programs/cuda"],
            Self::ClangCuda => &["-x", "cuda", "-w", "-Itests/programs/cuda", &toolkit, &runtime],
        };
        let option = if self == Self::Nvcc { "-arch" } else { "--offload-arch" };
        let target = format!("{option}={}", processor(arch));
        // HIP's headers refuse waves of 64 on a gfx10 that they recognize.
        let wide = ["-mwavefrontsize64", "-U__gfx1030__", "-U__gfx1031__"];
        let width = wide.into_iter().filter(|_| arch.ends_with(WAVE_64));
        fixed.iter().copied().chain([&*target]).chain(width).map(String::from).collect()
    }

    /// The options that go after the sources.
    pub fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Gcc | Self::Gxx | Self::Clang15 | Self::Hipcc | Self::OpenMp | Self::Nvcc => &[],
            Self::Clang19 | Self::Clang22 | Self::Amd(_) => &["-lamdhip64"],
            Self::ClangCuda => &["-lcudart_static"],
        }
    }
}

pub fn cuda_toolkit() -> PathBuf {
    tool_cache().join("nvcc/nvidia/cu13")
}

pub fn wave_size(arch: &str) -> u8 {
    if arch.starts_with("gfx9") || arch.ends_with(WAVE_64) { 64 } else { 32 }
}

/// The GPU's own name.
pub fn processor(arch: &str) -> &str {
    arch.trim_end_matches(WAVE_64)
}

fn is_newer(arch: &str) -> bool {
    NEWER_GPUS.iter().any(|(name, _)| *name == processor(arch))
}

fn device_libs(arch: &str) -> PathBuf {
    if is_newer(arch) { program_cache().join("device-libs") } else { DEBIAN_DEVICE_LIBS.into() }
}

/// Makes the device libraries for a newer GPU: Debian's, and a file that holds its ISA version.
pub fn prepare(arch: &str) {
    let libs = device_libs(arch);
    if !is_newer(arch) || libs.exists() {
        return;
    }
    fs::create_dir_all(program_cache()).unwrap();
    let partial = tempfile::tempdir_in(program_cache()).unwrap();
    for file in fs::read_dir(DEBIAN_DEVICE_LIBS).unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(file.path(), partial.path().join(file.file_name())).unwrap();
    }
    for (name, version) in NEWER_GPUS {
        let source = partial.path().join(format!("oclc_isa_version_{}.ll", &name[3..]));
        let text =
            format!("@__oclc_ISA_version = linkonce_odr addrspace(4) constant i32 {version}");
        fs::write(&source, text).unwrap();
        let mut clang = Command::new(Compiler::Clang19.executable());
        clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-w", "-c", "-emit-llvm"]);
        assert!(clang.arg(&source).current_dir(&partial).status().unwrap().success(), "{clang:?}");
    }
    // Another test may have been faster.
    let _ = fs::rename(&partial, libs);
}

pub fn is_nvidia(arch: &str) -> bool {
    arch.starts_with("sm_")
}

impl FromStr for Compiler {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "gcc" => Ok(Self::Gcc),
            "g++" => Ok(Self::Gxx),
            "clang-15" => Ok(Self::Clang15),
            "hipcc" => Ok(Self::Hipcc),
            "clang-19" => Ok(Self::Clang19),
            "clang-22" => Ok(Self::Clang22),
            "clang-cuda" => Ok(Self::ClangCuda),
            "nvcc" => Ok(Self::Nvcc),
            _ => (AMD_RELEASES.into_iter().find(|release| *release == name).map(Self::Amd))
                .ok_or_else(|| format!("unknown compiler `{name}`")),
        }
    }
}
