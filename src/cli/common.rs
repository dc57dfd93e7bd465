//! What several commands take as arguments, and the commands that they print for a shell.

use std::ffi::OsStr;
use std::time::Duration;

use clap::Args;

use super::Result;
use crate::gpu::{Check, Kind, Request};
use crate::host::linux::quote;

/// How long a stopped program waits for a gdb.
pub const DEFAULT_WAIT: &str = "10m";
/// The help for `--lane-threads`.
pub const LANE_THREADS: &str = "List the lanes of the wave that stopped as threads, for IDEs";

#[derive(Debug, Args)]
pub struct GpuOptions {
    /// Which GPU to debug
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gpu: Kind,
    /// Look for bugs in HIP kernels, on the software GPU
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    check: Vec<Check>,
}

impl GpuOptions {
    pub fn request(&self) -> Result<Request> {
        Request::new(self.gpu, self.check[..].into()).map_err(|error| format!("wavestub: {error}"))
    }
}

/// A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.map(|time| time.min(LONGEST)).map_err(|_| "expected a time, such as 90s, 10m or 2h".into())
}

/// Quoted only if a shell needs that. Bytes that cannot be printed are left to `printf`.
pub fn shell_word(word: &OsStr) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let octal = |byte: &u8| match char::from(*byte) {
        plain if is_safe(plain) && plain != '-' => plain.into(),
        _ => format!("\\{byte:03o}"),
    };
    match word.to_str().filter(|word| !word.contains(char::is_control)) {
        Some(plain) if !plain.is_empty() && plain.chars().all(is_safe) => plain.into(),
        Some(_) => quote(word).display().to_string(),
        None => {
            let format: String = word.as_encoded_bytes().iter().map(octal).collect();
            format!("\"$(printf '{format}')\"")
        }
    }
}

/// For a shell: starts gdb on this wavestub with these arguments.
pub fn gdb_command(arguments: &str) -> String {
    let ours = std::env::current_exe().unwrap_or("wavestub".into());
    let target = format!("target remote | {} {arguments}", shell_word(ours.as_os_str()));
    format!("gdb -ex {}", quote(target.as_ref()).display())
}
