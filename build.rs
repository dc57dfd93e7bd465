//! Builds the stand-in for `libamdhip64` that the software GPU embeds.
//!
//! The code goes into one library. Each real soname gets an empty library that declares HIP's
//! symbol versions and depends on it: a file has only one soname, and rustc's own version script
//! leaves no room for named versions.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCE: &str = "src/gpu/sim/standin/lib.rs";
const LIBRARY: &str = "libwavestub-hip.so";
const SONAMES: [&str; 2] = ["libamdhip64.so.5", "libamdhip64.so.6"];

fn main() {
    println!("cargo::rerun-if-changed=src/gpu/sim/standin");
    println!("cargo::rerun-if-changed=src/gpu/sim/wire.rs");
    let out = PathBuf::from(variable("OUT_DIR"));
    let linker = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    compile(&out, &linker);
    for soname in SONAMES {
        link_alias(&out, &linker, soname);
    }
}

fn compile(out: &Path, linker: &str) {
    run(Command::new(variable("RUSTC"))
        .args([SOURCE, "--crate-name=standin", "--crate-type=cdylib", "--edition=2024"])
        .args(["--cap-lints=allow", "--target", &variable("TARGET")])
        .args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"])
        // gdb unwinds through these frames whenever a host thread waits for the GPU.
        .arg("-Cforce-unwind-tables=yes")
        .arg(format!("-Clinker={linker}"))
        .arg(format!("-Clink-arg=-Wl,-soname,{LIBRARY}"))
        .arg("-o")
        .arg(out.join(LIBRARY)));
}

fn link_alias(out: &Path, linker: &str, soname: &str) {
    let versions: String = (4..=6)
        .flat_map(|major| (0..=7).map(move |minor| format!("hip_{major}.{minor} {{}};\n")))
        .collect();
    fs::write(out.join("versions.map"), versions).expect("OUT_DIR is writable");
    run(Command::new(linker)
        .current_dir(out)
        .args(["-shared", "-nostdlib", "-s", "-Wl,--version-script=versions.map"])
        .args(["-Wl,-z,noexecstack", "-Wl,--no-as-needed", LIBRARY, "-o", soname])
        .arg(format!("-Wl,-soname,{soname}")));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {status}");
}
