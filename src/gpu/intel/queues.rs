//! Level Zero's functions that give work to a GPU: at once, if the command list is an immediate one.

use crate::gpu::{Argument, Completion, Extent, Naming, Queues, Submission, WorkKind};

/// oneAPI's adapters have the loader linked in.
pub const QUEUES: Queues = Queues {
    libraries: &["libze_loader", "libur_adapter_level_zero", "libpi_level_zero"],
    submission,
    naming: &[Naming::Buffer("zeKernelGetName")],
    built_in: &[],
};

fn submission(name: &str) -> Option<Submission> {
    const LIST: &str = "zeCommandListHostSynchronize";
    let appended = name.strip_prefix("zeCommandListAppend").unwrap_or_default();
    let (kind, kernel, function) = match name {
        "zeCommandQueueExecuteCommandLists" => {
            (WorkKind::Batch("command list"), None, "zeCommandQueueSynchronize")
        }
        _ if name.starts_with("zeCommandListImmediateAppendCommandLists") => {
            (WorkKind::Batch("command list"), None, LIST)
        }
        _ if appended.starts_with("LaunchMultiple") => (WorkKind::Launch, None, LIST),
        _ if appended.starts_with("Launch") => (WorkKind::Launch, Some(1), LIST),
        _ if appended.contains("Copy") => (WorkKind::Copy, None, LIST),
        _ if appended.starts_with("MemoryFill") => (WorkKind::Fill, None, LIST),
        _ if name.starts_with("ze") && name.ends_with("Synchronize") => {
            (WorkKind::Earlier, None, LIST)
        }
        _ => return None,
    };
    let completion = Completion::Wait { function, not_ready: super::abi::RESULT_NOT_READY };
    let extent = if name.starts_with("zeCommand") { Extent::Queue } else { Extent::Part };
    let queue = Argument::Word(0);
    Some(Submission { kind, queue, default_queue: 0, kernel, completion, extent })
}
