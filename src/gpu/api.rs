//! What the debugger must know of a programming interface to follow its calls.

/// How a function that launches kernels is given the sizes of the grid and the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridArguments {
    /// After the kernel, as two `dim3`.
    Structures,
    /// After the kernel, as six numbers.
    Numbers,
    /// As the first six numbers that the first argument points to.
    Pointer,
    Unknown,
}

/// What a function does that a later watchpoint must know of, on a device that has none of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueUse {
    Make,
    /// Has a queue record its work in place of doing it.
    Record,
}

#[derive(Debug)]
pub struct Api {
    /// How the sonames of its libraries begin.
    pub libraries: &'static [&'static str],
    /// A function by which to know a program that has the library linked in.
    pub marker: Option<&'static str>,
    /// How its functions' names begin, before a capital.
    pub prefix: &'static str,
    /// The functions through which all launches go. Their variants have `_` and more at the end.
    pub launches: &'static [(&'static str, GridArguments)],
    /// By how the functions' names begin.
    pub queue_uses: &'static [(&'static str, QueueUse)],
    /// The statuses other than zero that are no failures.
    pub benign: &'static [u32],
    /// The name of a status, without the part that all have.
    pub error_name: fn(u32) -> Option<&'static str>,
}

/// In CUDA and HIP: a call from a destructor that comes after the library's own, and work that is
/// not ready.
pub const UNLOADING_OR_NOT_READY: &[u32] = &[4, 600];

/// Parts of the names of the functions that return no status of their own, or that fail as a
/// matter of course while a library finds out what the driver has.
const NEVER_FAIL: &[&str] = &[
    "ActivityCallback",
    "ApiCallback",
    "ApiName",
    "CmdName",
    "CreateChannelDesc",
    "ExportTable",
    "FunctionAddress",
    "GetError",
    "KernelNameRef",
    "LastError",
    "ProcAddr",
    "StreamDeviceId",
    "TracerCallback",
];

impl Api {
    pub fn has_function(&self, name: &str) -> bool {
        let name = name.strip_prefix("__").filter(|it| it.contains("Launch")).unwrap_or(name);
        name.strip_prefix(self.prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
    }

    pub fn returns_status(&self, name: &str) -> bool {
        self.has_function(name) && !NEVER_FAIL.iter().any(|part| name.contains(part))
    }

    pub fn grid_arguments(&self, name: &str) -> Option<GridArguments> {
        let plain = name.split('_').next()?;
        self.launches.iter().find(|(other, _)| *other == plain).map(|(_, form)| *form)
    }

    pub fn queue_use(&self, name: &str) -> Option<QueueUse> {
        self.queue_uses.iter().find(|(start, _)| name.starts_with(start)).map(|(_, it)| *it)
    }

    /// A status in words, if it is a failure.
    pub fn failure(&self, status: u32) -> Option<String> {
        let name = (self.error_name)(status).map(|name| format!(" ({name})")).unwrap_or_default();
        (status != 0 && !self.benign.contains(&status)).then(|| format!("status {status}{name}"))
    }
}
