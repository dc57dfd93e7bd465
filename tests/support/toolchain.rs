//! The compilers, and the command line that each one needs.

use std::path::Path;
use std::str::FromStr;

const DEVICE_LIBS: &str = "--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Gxx,
    /// Debian's `hipcc`.
    Clang15,
    Clang19,
    Clang22,
}

impl Compiler {
    /// The compiler that builds `source` unless a test asks for another.
    pub fn default_for(source: &Path) -> Self {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => Self::Gcc,
            Some("cpp" | "cc") => Self::Gxx,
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
        }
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
        };
        let target = self.targets_gpu().then(|| format!("--offload-arch={arch}"));
        fixed.iter().map(|option| option.to_string()).chain(target).collect()
    }

    /// The options that go after the sources.
    pub fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Gcc | Self::Gxx | Self::Clang15 => &[],
            Self::Clang19 | Self::Clang22 => &["-lamdhip64"],
        }
    }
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
            _ => Err(format!("unknown compiler `{name}`")),
        }
    }
}
