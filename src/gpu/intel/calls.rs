//! Level Zero, as the debugger follows it in the shared loader.

use crate::gpu::GridArguments::Unknown;
use crate::gpu::{Api, QueueUse};

pub const API: Api = Api {
    libraries: &["libze_loader"],
    marker: None,
    prefix: "ze",
    launches: &[
        ("zeCommandListAppendLaunchKernel", Unknown),
        ("zeCommandListAppendLaunchKernelWithArguments", Unknown),
        ("zeCommandListAppendLaunchKernelIndirect", Unknown),
        ("zeCommandListAppendLaunchCooperativeKernel", Unknown),
    ],
    queue_uses: &[
        ("zeCommandQueueCreate", QueueUse::Make),
        ("zeCommandListCreateImmediate", QueueUse::Make),
    ],
    benign: &[super::abi::RESULT_NOT_READY],
    error_name: |code| ERRORS.iter().find(|it| it.0 == code).map(|it| it.1),
};

const ERRORS: &[(u32, &str)] = &[
    (0x7000_0001, "DEVICE_LOST"),
    (0x7000_0002, "OUT_OF_HOST_MEMORY"),
    (0x7000_0003, "OUT_OF_DEVICE_MEMORY"),
    (0x7000_0004, "MODULE_BUILD_FAILURE"),
    (0x7800_0001, "UNINITIALIZED"),
    (0x7800_0003, "UNSUPPORTED_FEATURE"),
    (0x7800_0004, "INVALID_ARGUMENT"),
    (0x7800_0005, "INVALID_NULL_HANDLE"),
    (0x7800_0007, "INVALID_NULL_POINTER"),
    (0x7800_0008, "INVALID_SIZE"),
    (0x7800_000f, "INVALID_NATIVE_BINARY"),
    (0x7800_0011, "INVALID_KERNEL_NAME"),
    (0x7800_0013, "INVALID_GROUP_SIZE_DIMENSION"),
];
