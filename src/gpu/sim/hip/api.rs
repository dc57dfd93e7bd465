//! HIP as the debugger follows it, in the stand-in and in AMD's own library.

use super::status::{Status, describe};
use crate::gpu::GridArguments::{Numbers, Pointer, Structures, Unknown};
use crate::gpu::api::{Api, UNLOADING_OR_NOT_READY};

pub const HIP: Api = Api {
    libraries: &["libamdhip64.so", "libwavestub-hip.so"],
    marker: None,
    prefix: "hip",
    launches: &[
        ("hipLaunchKernel", Structures),
        ("hipExtLaunchKernel", Structures),
        ("hipLaunchCooperativeKernel", Structures),
        ("hipModuleLaunchKernel", Numbers),
        ("hipModuleLaunchCooperativeKernel", Numbers),
        ("hipLaunchKernelExC", Pointer),
        ("hipDrvLaunchKernelEx", Pointer),
        ("hipExtModuleLaunchKernel", Unknown),
        ("hipHccModuleLaunchKernel", Unknown),
        ("hipGraphLaunch", Unknown),
    ],
    queue_uses: &[],
    benign: UNLOADING_OR_NOT_READY,
    error_name: |code| {
        let (name, unknown) = (describe(code).0, Status::Unknown as u32);
        (code == unknown || name != describe(unknown).0)
            .then(|| name.trim_start_matches("hipError"))
    },
};
