//! What several commands take as arguments.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::Result;
use crate::gpu::{Check, Checks, Kind, Request};
use crate::sanitizer;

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
    /// With --check, silence the reports that this file's CHECK:PATTERN lines match
    #[arg(long, value_name = "FILE", requires = "check")]
    suppressions: Vec<PathBuf>,
    /// With --check, also write the reports to this file as JSON; %p stands for a process id
    #[arg(long, value_name = "FILE", requires = "check")]
    report: Option<PathBuf>,
    /// Vary the order of the software GPU's blocks and waves, the same way for the same number
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl GpuOptions {
    pub fn request(&self) -> Result<Request> {
        let checks = Checks { seed: self.seed, ..self.check[..].into() };
        let request =
            Request::new(self.gpu, checks).map_err(|error| format!("wavestub: {error}"))?;
        sanitizer::configure(&self.suppressions, self.report.as_deref())
            .map_err(|error| format!("wavestub: {error}"))?;
        Ok(request)
    }
}

/// A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration> {
    const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.map(|time| time.min(MAX_TIME))
        .map_err(|_| "expected a time, such as 90s, 10m or 2h".into())
}
