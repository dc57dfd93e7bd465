//! The compilers, and the command line that each one needs.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::settings::find_tool;

const DEVICE_LIBS: &str = "--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Gxx,
    /// Debian's `hipcc`.
    Clang15,
    Clang19,
    Clang22,
    /// Builds HIP sources too, through the header in `tests/programs/cuda`.
    Nvcc,
}

impl Compiler {
    /// The compiler that builds `source` for `arch` unless a test asks for another.
    pub fn default_for(source: &Path, arch: &str) -> Self {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => Self::Gcc,
            Some("cpp" | "cc") => Self::Gxx,
            Some("cu") => Self::Nvcc,
            _ if is_nvidia(arch) => Self::Nvcc,
            _ => Self::Clang19,
        }
    }

    pub fn targets_gpu(self) -> bool {
        !matches!(self, Self::Gcc | Self::Gxx)
    }

    pub fn executable(self) -> &'static str {
        match self {
            Self::Gcc => "gcc",
            Self::Gxx => "g++",
            Self::Clang15 => "hipcc",
            Self::Clang19 => "clang++-19",
            Self::Clang22 => "clang++-22",
            Self::Nvcc => "nvcc",
        }
    }

    pub fn find(self) -> Option<PathBuf> {
        find_tool(self.executable())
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
        let fixed: &[&str] = match self {
            Self::Gcc | Self::Gxx => &["-pthread"],
            Self::Clang15 => &[],
            Self::Clang19 => &[DEVICE_LIBS],
            // Debian's HIP headers and device libraries are much older than this compiler.
            Self::Clang22 => &[
                DEVICE_LIBS,
                "-mcode-object-version=5",
                "-D__AMDGCN_WAVEFRONT_SIZE=64",
                "-include",
                "fence_compat.h",
            ],
            Self::Nvcc => &["-x", "cu", "-Itests/programs/cuda"],
        };
        let option = if self == Self::Nvcc { "-arch" } else { "--offload-arch" };
        let target = self.targets_gpu().then(|| format!("{option}={arch}"));
        fixed.iter().map(|option| option.to_string()).chain(target).collect()
    }

    /// The options that go after the sources.
    pub fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Gcc | Self::Gxx | Self::Clang15 | Self::Nvcc => &[],
            Self::Clang19 | Self::Clang22 => &["-lamdhip64"],
        }
    }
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
            "clang-19" => Ok(Self::Clang19),
            "clang-22" => Ok(Self::Clang22),
            "nvcc" => Ok(Self::Nvcc),
            _ => Err(format!("unknown compiler `{name}`")),
        }
    }
}
