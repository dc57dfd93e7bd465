//! What several commands take as arguments.

use std::time::Duration;

use clap::Args;

use super::Result;
use crate::gpu::{Check, Kind, Request};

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
    const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.map(|time| time.min(MAX_TIME))
        .map_err(|_| "expected a time, such as 90s, 10m or 2h".into())
}
