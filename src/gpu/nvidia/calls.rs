//! CUDA's two interfaces, as the debugger follows them. The runtime launches through the driver.

use super::handshake::LIBCUDA;
use crate::gpu::GridArguments::{Numbers, Pointer, Unknown};
use crate::gpu::api::{Api, QueueUse, UNLOADING_OR_NOT_READY};

pub const RUNTIME_API: Api = Api {
    libraries: &["libcudart"],
    marker: Some("cudaGetLastError"),
    prefix: "cuda",
    launches: &[],
    queue_uses: &[],
    benign: UNLOADING_OR_NOT_READY,
    error_name,
};

pub const DRIVER_API: Api = Api {
    libraries: &[LIBCUDA],
    marker: None,
    prefix: "cu",
    launches: &[
        ("cuLaunchKernel", Numbers),
        ("cuLaunchCooperativeKernel", Numbers),
        ("cuLaunchKernelEx", Pointer),
        ("cuGraphLaunch", Unknown),
    ],
    queue_uses: &[
        ("cuStreamCreate", QueueUse::Make),
        ("cuGreenCtxStreamCreate", QueueUse::Make),
        ("cuStreamBeginCapture", QueueUse::Record),
    ],
    benign: UNLOADING_OR_NOT_READY,
    error_name,
};

fn error_name(code: u32) -> Option<&'static str> {
    ERRORS.iter().find(|it| it.0 == code).map(|it| it.1)
}

/// The usual errors, by the runtime's names. The driver has the same numbers.
const ERRORS: &[(u32, &str)] = &[
    (1, "InvalidValue"),
    (2, "MemoryAllocation"),
    (3, "InitializationError"),
    (9, "InvalidConfiguration"),
    (12, "InvalidPitchValue"),
    (13, "InvalidSymbol"),
    (17, "InvalidDevicePointer"),
    (21, "InvalidMemcpyDirection"),
    (35, "InsufficientDriver"),
    (46, "DevicesUnavailable"),
    (98, "InvalidDeviceFunction"),
    (100, "NoDevice"),
    (101, "InvalidDevice"),
    (200, "InvalidKernelImage"),
    (201, "DeviceUninitialized"),
    (209, "NoKernelImageForDevice"),
    (214, "ECCUncorrectable"),
    (215, "UnsupportedLimit"),
    (217, "PeerAccessUnsupported"),
    (218, "InvalidPtx"),
    (222, "UnsupportedPtxVersion"),
    (300, "InvalidSource"),
    (301, "FileNotFound"),
    (304, "OperatingSystem"),
    (400, "InvalidResourceHandle"),
    (401, "IllegalState"),
    (500, "SymbolNotFound"),
    (700, "IllegalAddress"),
    (701, "LaunchOutOfResources"),
    (702, "LaunchTimeout"),
    (704, "PeerAccessAlreadyEnabled"),
    (705, "PeerAccessNotEnabled"),
    (709, "ContextIsDestroyed"),
    (710, "Assert"),
    (712, "HostMemoryAlreadyRegistered"),
    (713, "HostMemoryNotRegistered"),
    (714, "HardwareStackError"),
    (715, "IllegalInstruction"),
    (716, "MisalignedAddress"),
    (717, "InvalidAddressSpace"),
    (718, "InvalidPc"),
    (719, "LaunchFailure"),
    (720, "CooperativeLaunchTooLarge"),
    (800, "NotPermitted"),
    (801, "NotSupported"),
    (803, "SystemDriverMismatch"),
    (804, "CompatNotSupportedOnDevice"),
    (900, "StreamCaptureUnsupported"),
    (901, "StreamCaptureInvalidated"),
    (902, "StreamCaptureMerge"),
    (903, "StreamCaptureUnmatched"),
    (904, "StreamCaptureUnjoined"),
    (905, "StreamCaptureIsolation"),
    (906, "StreamCaptureImplicit"),
    (907, "CapturedEvent"),
    (908, "StreamCaptureWrongThread"),
    (910, "GraphExecUpdateFailure"),
    (912, "InvalidClusterSize"),
    (999, "Unknown"),
];
