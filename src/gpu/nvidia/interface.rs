//! The releases of the CUDA Debugger API, and what each one lacks.

use std::fmt;

use super::request::Function;

/// Names an older release of CUDA, such as `12.4`, whose interface is to be used with a later driver.
const VARIABLE: &str = "WAVESTUB_NVIDIA_INTERFACE";
pub const NEEDED: &str = "driver 535 or later (CUDA 12.2)";

type Release = (u32, u32);

/// How many functions the table has, from each release on.
const TABLE_SIZES: [(Release, usize); 5] =
    [((12, 2), 126), ((12, 4), 133), ((12, 5), 136), ((12, 7), 141), ((12, 8), 142)];
/// The revisions whose headers have been read.
const REVISIONS: [(Release, u32); 4] =
    [((12, 2), 134), ((12, 4), 142), ((12, 9), 156), ((13, 0), 163)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    pub release: Release,
    pub revision: u32,
}

impl Interface {
    /// The last one whose structures are known here. A later driver serves it too.
    pub const NEWEST: Self = Self { release: (13, 0), revision: 163 };

    /// The interface to use with a driver that offers this one, or what is wrong with that.
    pub fn negotiate(self) -> Result<Self, String> {
        let held = match std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
            Some(text) => Self::parse(&text).ok_or(format!(
                "{VARIABLE} is {text:?}, which is no release of CUDA from 12.2 on"
            ))?,
            None => Self::NEWEST,
        };
        let (release, revision) =
            (self.release.min(held.release), self.revision.min(held.revision));
        Ok(Self { release, revision })
    }

    fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        let release = (major.parse().ok()?, minor.parse().ok()?);
        Some(Self { release, revision: latest(&REVISIONS, release)? })
    }

    pub fn is_supported(self) -> bool {
        self.table_size() > 0
    }

    pub fn table_size(self) -> usize {
        latest(&TABLE_SIZES, self.release).unwrap_or(0)
    }

    pub fn has(self, function: Function) -> bool {
        (function as usize) < self.table_size()
    }

    /// Whether a stop has an event of its own. Before, the driver only calls back.
    pub fn has_stop_events(self) -> bool {
        self.release >= (12, 5)
    }

    /// Whether the description of a device says which lanes are in routines of the driver's.
    pub fn names_lanes_in_driver(self) -> bool {
        self.release >= (12, 9)
    }
}

fn latest<T: Copy>(table: &[(Release, T)], release: Release) -> Option<T> {
    table.iter().rfind(|(since, _)| *since <= release).map(|(_, value)| *value)
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { release: (major, minor), revision } = self;
        write!(f, "CUDA {major}.{minor} (revision {revision})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_has_its_own_functions() {
        let has = |release, function| Interface::parse(release).unwrap().has(function);
        assert!(has("12.3", Function::ReadWarpState) && !has("12.3", Function::GetDeviceInfo));
        assert!(has("12.4", Function::SingleStepWarp) && !has("12.4", Function::ReadSmException));
        assert!(has("12.6", Function::ReadSmException) && !has("12.6", Function::GetGridInfo));
        assert!(has("12.7", Function::GetGridInfo) && !has("12.7", Function::ReadWarpResources));
        assert!(has("12.8", Function::ReadWarpResources));
        assert_eq!(["12.1", "535", ""].map(Interface::parse), [None; 3]);
    }
}
