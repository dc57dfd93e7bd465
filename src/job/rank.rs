//! Which rank of which job a program is.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    /// The rank is held at its first instruction.
    Held,
    Crashed,
    Debugged,
    /// Where a gdb that has gone left it.
    Stopped,
    /// The rank's server or its node has not answered.
    #[serde(other)]
    Unreachable,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A program under a server. Scripts read these fields, and so do other versions on other nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rank {
    pub job: String,
    /// Tells apart the launches within one of Slurm's jobs.
    pub step: Option<String>,
    pub rank: u32,
    /// How many ranks the launch has.
    pub size: Option<u32>,
    pub node: String,
    pub pid: i32,
    /// The process's id in its container, if it has another there.
    pub container_pid: Option<i32>,
    pub state: State,
    pub program: String,
    /// Whether the job is Slurm's.
    pub slurm: bool,
    /// Names the server.
    pub server: String,
}

/// The variables that give a launcher's rank and size, innermost launcher first.
const LAUNCHERS: [(&str, &str, &str); 8] = [
    ("TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PALS_RANKID", "PALS_RANKID", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("RANK", "RANK", "WORLD_SIZE"),
];

/// The variables that may name a launch, innermost launcher first.
const LAUNCH_NAMES: [&str; 6] =
    ["FLUX_JOB_ID", "PALS_APID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PMI_JOBID", "PMI_KVSNAME"];

impl Rank {
    /// Tells a rank from the launcher's variables. `launcher` is the command line of the program's
    /// parent.
    pub fn identify(
        server: &str,
        variable: impl Fn(&str) -> Option<String>,
        launcher: &[String],
    ) -> Self {
        let number = |name| variable(name)?.parse().ok();
        let found = LAUNCHERS
            .iter()
            .find(|(sign, rank, _)| variable(sign).is_some() && number(rank).is_some());
        // Hydra's only name for a job is where its proxies report to.
        let hydra = launcher.iter().skip_while(|word| *word != "--control-port").nth(1).cloned();
        let rendezvous =
            || Some(format!("{}:{}", variable("MASTER_ADDR")?, variable("MASTER_PORT")?));
        let launch = match found.map(|(sign, ..)| *sign) {
            Some("TORCHELASTIC_RUN_ID") => {
                variable("TORCHELASTIC_RUN_ID").filter(|id| id != "none").or_else(rendezvous)
            }
            Some("OMPI_COMM_WORLD_RANK") => {
                variable("PMIX_NAMESPACE").or_else(|| variable("OMPI_MCA_ess_base_jobid"))
            }
            Some("RANK") => rendezvous(),
            Some(_) => {
                LAUNCH_NAMES.into_iter().fold(hydra, |found, name| found.or_else(|| variable(name)))
            }
            None => None,
        };
        let (slurm, launch) = (variable("SLURM_JOB_ID"), launch.as_deref().map(Self::plain));
        let host =
            || nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into_owned());
        Self {
            job: slurm.as_deref().map(Self::plain).or(launch.clone()).unwrap_or(server.into()),
            step: launch.filter(|_| slurm.is_some()),
            rank: found.and_then(|(_, rank, _)| number(rank)).unwrap_or(0),
            size: found.and_then(|(.., size)| number(size)),
            node: Self::plain(&variable("SLURMD_NODENAME").or_else(host).unwrap_or_default()),
            slurm: slurm.is_some(),
            server: server.into(),
            ..Self::default()
        }
    }

    /// Makes a name safe in a file's name, in a shell and as an argument.
    pub fn plain(name: &str) -> String {
        let keep = |c: char| if c.is_ascii_alphanumeric() || "._-@:".contains(c) { c } else { '_' };
        name.trim_start_matches(['-', '.']).chars().take(100).map(keep).collect()
    }

    /// The job, with the step if it has one.
    pub fn launch(&self) -> String {
        self.step.as_ref().map_or(self.job.clone(), |step| format!("{}.{step}", self.job))
    }
}

/// The ranks that the user means.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub job: Option<String>,
    pub rank: Option<u32>,
}

impl Choice {
    pub fn covers(&self, rank: &Rank) -> bool {
        self.job.as_ref().is_none_or(|job| *job == rank.job || *job == rank.launch())
            && self.rank.is_none_or(|number| number == rank.rank)
    }
}

/// A set of ranks, written as in `0-6,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranks(pub BTreeSet<u32>);

/// A number of ranks that is more than any machine runs.
const MAX_RANKS: u32 = 1 << 24;

impl FromStr for Ranks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = first.parse::<u32>().ok().zip(last.parse().ok())?;
            (first <= last && last < MAX_RANKS).then_some(first..=last)
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        Ok(Self(
            ranges.ok_or("expected ranks, such as 2 or 0,4-7")?.into_iter().flatten().collect(),
        ))
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = Vec::from_iter(&self.0);
        let run = |run: &[&u32]| match run {
            [first, .., last] => format!("{first}-{last}"),
            one => one[0].to_string(),
        };
        f.pad(&all.chunk_by(|one, next| **one + 1 == **next).map(run).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identify(variables: &str, launcher: &str) -> (String, u32, Option<u32>) {
        let variable = |name: &str| {
            variables
                .split(' ')
                .find_map(|v| v.strip_prefix(name)?.strip_prefix('='))
                .map(Into::into)
        };
        let rank = Rank::identify(
            "abc123",
            variable,
            &Vec::from_iter(launcher.split(' ').map(Into::into)),
        );
        (rank.launch(), rank.rank, rank.size)
    }

    #[test]
    fn each_launcher_is_understood() {
        let slurm = "SLURM_JOB_ID=77 SLURM_STEP_ID=1 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4";
        let open_mpi = "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_RANK=5 PMIX_NAMESPACE=prterun-a-9@1";
        let torch = "TORCHELASTIC_RUN_ID=none RANK=9 WORLD_SIZE=16 MASTER_ADDR=a MASTER_PORT=29500";
        assert_eq!(identify("", ""), ("abc123".into(), 0, None));
        assert_eq!(identify(slurm, ""), ("77.1".into(), 3, Some(4)));
        assert_eq!(
            identify(&format!("{slurm} PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.77.1"), "").0,
            "77.1"
        );
        assert_eq!(identify(open_mpi, ""), ("prterun-a-9@1".into(), 5, Some(8)));
        assert_eq!(
            identify(&format!("{slurm} {open_mpi}"), ""),
            ("77.prterun-a-9@1".into(), 5, Some(8))
        );
        assert_eq!(identify("PMIX_RANK=2 PMIX_NAMESPACE=flux-4", ""), ("flux-4".into(), 2, None));
        assert_eq!(
            identify("PMI_RANK=1 PMI_SIZE=2", "hydra_pmi_proxy --control-port a:41"),
            ("a:41".into(), 1, Some(2))
        );
        let flux = "FLUX_TASK_RANK=6 FLUX_JOB_SIZE=8 FLUX_JOB_ID=f2Lk";
        assert_eq!(identify(flux, ""), ("f2Lk".into(), 6, Some(8)));
        assert_eq!(identify(&format!("{slurm} {flux}"), ""), ("77.f2Lk".into(), 6, Some(8)));
        assert_eq!(identify("PALS_RANKID=4 PALS_APID=3f-a1", ""), ("3f-a1".into(), 4, None));
        assert_eq!(identify("PALS_APID=3f PMI_RANK=4 PMI_SIZE=6", ""), ("3f".into(), 4, Some(6)));
        assert_eq!(identify(torch, ""), ("a:29500".into(), 9, Some(16)));
        assert_eq!(identify(&format!("{slurm} {torch}"), "").1, 9);
        assert_eq!(identify("SLURM_JOB_ID=-x;$(y)/", "").0, "x___y__");
    }

    #[test]
    fn ranges_are_read_and_written() {
        assert_eq!("8,0-6,9,12".parse::<Ranks>().unwrap().to_string(), "0-6,8-9,12");
        assert!(["", "3-1", "a", "0-99999999"].iter().all(|text| text.parse::<Ranks>().is_err()));
    }
}
