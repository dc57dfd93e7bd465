//! Instruction text from NVIDIA's `nvdisasm`. The encoding is not public, and the driver's own
//! disassembler gives nothing.

use std::collections::HashMap;
use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::isa::{Error, Result};

const PROGRAM: &str = "nvdisasm";
/// The relocations `R_CUDA_ABS32_LO_32` and `R_CUDA_ABS32_HI_32`.
const LOW_HALF: u32 = 0x38;
const HIGH_HALF: u32 = 0x39;

/// The text of each instruction by its address. A run takes half a second however short the code.
pub fn disassemble(target: &str, start: u64, code: &[u8]) -> Result<HashMap<u64, String>> {
    let program = find().ok_or_else(|| {
        Error::Refused(format!(
            "NVIDIA code can be disassembled only by {PROGRAM}, which is neither on the server's \
             PATH nor in $CUDA_HOME/bin; it comes with the CUDA toolkit"
        ))
    })?;
    let failed = |why: &dyn std::fmt::Display| {
        Error::Refused(format!("{} failed: {why}", program.display()))
    };
    let mut file = tempfile::NamedTempFile::new().map_err(|error| failed(&error))?;
    file.write_all(code).map_err(|error| failed(&error))?;
    let output = Command::new(&program)
        .args(["--binary", &target.replace("sm_", "SM")])
        .args(["--base-address", &format!("{start:#x}")])
        .arg(file.path())
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(&error))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(failed(&complaint.lines().next().unwrap_or("it gave no reason")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(instruction).collect())
}

/// Shows what a relocation stands for. Even the driver's image lacks the value that the GPU has.
pub fn name_reference(text: &mut String, kind: u32, target: &str) {
    let operand = match kind {
        LOW_HALF if text.contains("MOV") => format!("32@lo({target})"),
        HIGH_HALF if text.contains("MOV") => format!("32@hi({target})"),
        _ if text.contains("CALL") => target.to_owned(),
        _ => return text.push_str(&format!("  ; the loader fills in {target}")),
    };
    text.truncate(text.rfind(' ').map_or(0, |space| space + 1));
    text.push_str(&operand);
}

fn find() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = homes.chain(["/usr/local/cuda".into()]).map(|home| home.join("bin"));
    let directories = env::split_paths(&path).chain(toolkits).filter(|dir| dir.is_absolute());
    directories.map(|directory| directory.join(PROGRAM)).find(|program| program.is_file())
}

/// Reads a line such as `/*0a0*/  @P0 BRA 0x60 ;`.
fn instruction(line: &str) -> Option<(u64, String)> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let words: Vec<_> = rest.split(';').next()?.split_whitespace().collect();
    Some((u64::from_str_radix(address, 16).ok()?, words.join(" ")))
}
