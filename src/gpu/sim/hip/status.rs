//! `hipError_t`.

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        /// Every status but `hipSuccess`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(dead_code, reason = "programs ask for the names of errors that never arise here")]
        pub enum Status {
            $($name = $code,)*
        }

        /// A status's name, and what it means.
        pub fn describe(code: u32) -> (&'static str, &'static str) {
            match code {
                0 => ("hipSuccess", "no error"),
                $($code => (concat!("hipError", stringify!($name)), $text),)*
                _ => describe(Status::Unknown as u32),
            }
        }
    };
}

statuses! {
    InvalidValue = 1, "invalid argument";
    OutOfMemory = 2, "out of memory";
    NotInitialized = 3, "not initialized";
    Deinitialized = 4, "deinitialized";
    ProfilerDisabled = 5, "profiler disabled";
    ProfilerNotInitialized = 6, "profiler not initialized";
    ProfilerAlreadyStarted = 7, "profiler already started";
    ProfilerAlreadyStopped = 8, "profiler already stopped";
    InvalidConfiguration = 9, "invalid configuration argument";
    InvalidPitchValue = 12, "invalid pitch value";
    InvalidSymbol = 13, "invalid symbol";
    InvalidDevicePointer = 17, "invalid device pointer";
    InvalidMemcpyDirection = 21, "invalid memcpy direction";
    InsufficientDriver = 35, "insufficient driver";
    MissingConfiguration = 52, "missing configuration";
    PriorLaunchFailure = 53, "prior launch failure";
    InvalidDeviceFunction = 98, "invalid device function";
    NoDevice = 100, "no device";
    InvalidDevice = 101, "invalid device ordinal";
    InvalidImage = 200, "invalid image";
    InvalidContext = 201, "invalid context";
    ContextAlreadyCurrent = 202, "context already current";
    MapFailed = 205, "map failed";
    UnmapFailed = 206, "unmap failed";
    ArrayIsMapped = 207, "array is mapped";
    AlreadyMapped = 208, "already mapped";
    NoBinaryForGpu = 209, "no binary for GPU";
    AlreadyAcquired = 210, "already acquired";
    NotMapped = 211, "not mapped";
    NotMappedAsArray = 212, "not mapped as array";
    NotMappedAsPointer = 213, "not mapped as pointer";
    ECCNotCorrectable = 214, "ECC not correctable";
    UnsupportedLimit = 215, "unsupported limit";
    ContextAlreadyInUse = 216, "context already in use";
    PeerAccessUnsupported = 217, "peer access unsupported";
    InvalidKernelFile = 218, "invalid kernel file";
    InvalidGraphicsContext = 219, "invalid graphics context";
    InvalidSource = 300, "invalid source";
    FileNotFound = 301, "file not found";
    SharedObjectSymbolNotFound = 302, "shared object symbol not found";
    SharedObjectInitFailed = 303, "shared object init failed";
    OperatingSystem = 304, "operating system";
    InvalidHandle = 400, "invalid resource handle";
    IllegalState = 401, "illegal state";
    NotFound = 500, "not found";
    NotReady = 600, "device not ready";
    IllegalAddress = 700, "illegal address";
    LaunchOutOfResources = 701, "launch out of resources";
    LaunchTimeOut = 702, "launch time out";
    PeerAccessAlreadyEnabled = 704, "peer access already enabled";
    PeerAccessNotEnabled = 705, "peer access not enabled";
    SetOnActiveProcess = 708, "set on active process";
    ContextIsDestroyed = 709, "context is destroyed";
    Assert = 710, "assert";
    HostMemoryAlreadyRegistered = 712, "host memory already registered";
    HostMemoryNotRegistered = 713, "host memory not registered";
    LaunchFailure = 719, "launch failure";
    CooperativeLaunchTooLarge = 720, "cooperative launch too large";
    NotSupported = 801, "operation not supported";
    StreamCaptureUnsupported = 900, "stream capture unsupported";
    StreamCaptureInvalidated = 901, "stream capture invalidated";
    StreamCaptureMerge = 902, "stream capture merge";
    StreamCaptureUnmatched = 903, "stream capture unmatched";
    StreamCaptureUnjoined = 904, "stream capture unjoined";
    StreamCaptureIsolation = 905, "stream capture isolation";
    StreamCaptureImplicit = 906, "stream capture implicit";
    CapturedEvent = 907, "captured event";
    StreamCaptureWrongThread = 908, "stream capture wrong thread";
    GraphExecUpdateFailure = 910, "graph exec update failure";
    Unknown = 999, "unknown error";
    RuntimeMemory = 1052, "runtime memory";
    RuntimeOther = 1053, "runtime other";
}

impl Status {
    /// What a call returns that ended with this error, or none.
    pub fn code(error: Option<Self>) -> u64 {
        error.map_or(0, |status| status as u64)
    }
}
