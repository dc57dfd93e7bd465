//! The driver's functions that put work on a stream.
//!
//! A stream's end is learnt by a host function. `cuStreamQuery` would spoil the capture of a graph on
//! any other stream.

use super::handshake::LIBCUDA;
use crate::gpu::Argument::{Absent, Field, Word};
use crate::gpu::{Completion, Extent, Naming, Queues, Submission, WorkKind};

/// A launch names its kernel by either kind of handle.
pub const QUEUES: Queues = Queues {
    libraries: &[LIBCUDA],
    submission,
    naming: &[Naming::Pointer("cuKernelGetName"), Naming::Pointer("cuFuncGetName")],
    built_in: &[LEGACY_STREAM, PER_THREAD_STREAM],
};

const COMPLETION: Completion = Completion::Callback {
    is_recording: "cuStreamIsCapturing",
    never_records: LEGACY_STREAM,
    enqueue: "cuLaunchHostFunc",
    idle: "cudbgReportDriverInternalError",
    copy: "cuMemcpyDtoHAsync_v2",
};

/// `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;
/// The offset of the stream in `CUlaunchConfig`.
const CONFIG_STREAM: u64 = 32;

fn submission(symbol: &str) -> Option<Submission> {
    let (name, variant) = symbol.strip_prefix("cu")?.split_once('_').unwrap_or((&symbol[2..], ""));
    let is_async = name.ends_with("Async");
    let stream = |index| if is_async { Word(index) } else { Absent };
    // The first versions of the batches had one more argument.
    let is_first = usize::from(!variant.starts_with('v'));
    let (kind, queue, kernel) = match name.trim_end_matches("Async") {
        "LaunchKernel" | "LaunchCooperativeKernel" => (WorkKind::Launch, Word(8), Some(0)),
        "LaunchKernelEx" => (WorkKind::Launch, Field(0, CONFIG_STREAM), Some(1)),
        "Launch" | "LaunchGrid" => (WorkKind::Launch, stream(3), Some(0)),
        "GraphLaunch" => (WorkKind::Batch("graph"), Word(1), None),
        "MemcpyBatch" => (WorkKind::Copy, Word(7 + is_first), None),
        "Memcpy3DBatch" => (WorkKind::Copy, Word(3 + is_first), None),
        "MemBatchDecompress" => (WorkKind::Copy, Word(4), None),
        "MemcpyPeer" => (WorkKind::Copy, stream(5), None),
        "MemcpyHtoA" | "MemcpyAtoH" => (WorkKind::Copy, stream(4), None),
        "Memcpy2D" | "Memcpy2DUnaligned" | "Memcpy3D" | "Memcpy3DPeer" => {
            (WorkKind::Copy, stream(1), None)
        }
        "Memcpy" | "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD" | "MemcpyAtoD" => {
            (WorkKind::Copy, stream(3), None)
        }
        "MemsetD8" | "MemsetD16" | "MemsetD32" => (WorkKind::Fill, stream(3), None),
        "MemsetD2D8" | "MemsetD2D16" | "MemsetD2D32" => (WorkKind::Fill, stream(5), None),
        "StreamWriteValue32" | "StreamWriteValue64" | "StreamBatchMemOp" => {
            (WorkKind::Fill, Word(0), None)
        }
        "StreamSynchronize" => (WorkKind::Earlier, Word(0), None),
        "CtxSynchronize" | "EventSynchronize" => (WorkKind::Earlier, Absent, None),
        _ => return None,
    };
    let default_queue = if variant.contains("pt") { PER_THREAD_STREAM } else { LEGACY_STREAM };
    let extent = match name {
        "CtxSynchronize" => Extent::Device,
        "EventSynchronize" => Extent::Part,
        _ => Extent::Queue,
    };
    Some(Submission { kind, queue, default_queue, kernel, completion: COMPLETION, extent })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_has_its_own_stream() {
        let of = |name| submission(name).map(|it| (it.queue, it.default_queue));
        assert_eq!(of("cuMemsetD8_v2"), Some((Absent, LEGACY_STREAM)));
        assert_eq!(of("cuMemsetD8_v2_ptds"), Some((Absent, PER_THREAD_STREAM)));
        assert_eq!(of("cuMemcpyHtoDAsync_v2_ptsz"), Some((Word(3), PER_THREAD_STREAM)));
        assert_eq!(of("cuMemcpyBatchAsync_ptsz"), Some((Word(8), PER_THREAD_STREAM)));
        assert_eq!(of("cuMemcpyBatchAsync_v2"), Some((Word(7), LEGACY_STREAM)));
        assert_eq!((of("cuLaunchHostFunc"), of("c")), (None, None));
    }
}
