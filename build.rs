//! Builds the libraries that the server embeds and puts into programs: the shim, and the software GPU's
//! stand-in for `libamdhip64`.
//!
//! The stand-in's code goes into one library. Each real soname gets an empty library that declares
//! HIP's symbol versions and depends on it: a file has only one soname, and rustc's own version script
//! leaves no room for named versions.

#[allow(dead_code, reason = "the build needs only the names")]
#[path = "src/gpu/sim/files.rs"]
mod files;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use files::{CODE, NAMES};

const SOURCES: [&str; 7] = [
    "src/gpu/sim/files.rs",
    "src/gpu/sim/standin",
    "src/gpu/sim/wire.rs",
    "src/host/arch/x86_64/freestanding.rs",
    "src/host/arch/x86_64/shim_entry.rs",
    "src/host/shim/program",
    "src/host/shim/wire.rs",
];
/// For a library that has no C library.
const FREESTANDING: [&str; 4] = [
    "--cfg=freestanding",
    "-Clink-arg=-nostdlib",
    "-Clink-arg=-Wl,--no-undefined,-Bsymbolic",
    "-Crelro-level=off",
];

fn main() {
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    println!("cargo::rustc-check-cfg=cfg(freestanding)");
    let out = PathBuf::from(variable("OUT_DIR"));
    let linker = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    // gdb unwinds through the stand-in's frames whenever a host thread waits for the GPU.
    compile(
        &out,
        &linker,
        "src/gpu/sim/standin/lib.rs",
        NAMES[CODE],
        &["-Cforce-unwind-tables=yes"],
    );
    compile(&out, &linker, "src/host/shim/program/lib.rs", "libwavestub-shim.so", &FREESTANDING);
    for soname in &NAMES[CODE + 1..] {
        link_alias(&out, &linker, soname);
    }
}

fn compile(out: &Path, linker: &str, source: &str, library: &str, options: &[&str]) {
    run(Command::new(variable("RUSTC"))
        .args([source, "--crate-name=embedded", "--crate-type=cdylib", "--edition=2024"])
        .args(["--cap-lints=allow", "--target", &variable("TARGET")])
        .args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(options)
        .arg(format!("-Clinker={linker}"))
        .arg(format!("-Clink-arg=-Wl,-soname,{library}"))
        .arg("-o")
        .arg(out.join(library)));
}

fn link_alias(out: &Path, linker: &str, soname: &str) {
    let versions: String = (4..=7)
        .flat_map(|major| (0..=24).map(move |minor| format!("hip_{major}.{minor} {{}};\n")))
        .collect();
    fs::write(out.join("versions.map"), versions).expect("OUT_DIR is writable");
    run(Command::new(linker)
        .current_dir(out)
        .args(["-shared", "-nostdlib", "-s", "-Wl,--version-script=versions.map"])
        .args(["-Wl,-z,noexecstack", "-Wl,--no-as-needed", NAMES[CODE], "-o", soname])
        .arg(format!("-Wl,-soname,{soname}")));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {status}");
}
