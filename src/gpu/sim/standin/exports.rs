//! Every function that `libamdhip64` exports from ROCm 5.2 to 7.2. A program loads whatever it
//! imports; the server decides which calls it can answer.

use std::ffi::CString;

use crate::rocm;
use crate::wire::{REGISTER_WORDS, Request, STACK_WORDS, Words};

/// Too large for registers, so as a parameter it is a view of the caller's stack arguments. Words
/// that the caller did not pass hold whatever lies there, and the server ignores them.
#[repr(C)]
pub struct Stack([u64; STACK_WORDS]);

#[inline(never)]
fn forward(name: &'static str, registers: [u64; REGISTER_WORDS], stack: &Stack) -> u64 {
    if rocm::is_chosen() {
        return call_real(name, registers, stack);
    }
    let mut words = Words::default();
    words[..REGISTER_WORDS].copy_from_slice(&registers);
    words[REGISTER_WORDS..].copy_from_slice(&stack.0);
    crate::forward(&Request { words, ..Request::new(name, &[]) })
}

fn call_real(name: &str, [a, b, c, d, e, f]: [u64; REGISTER_WORDS], stack: &Stack) -> u64 {
    const NOT_SUPPORTED: u64 = 801;
    type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> u64;
    let Some(address) = CString::new(name).ok().and_then(|name| rocm::look_up(&name)) else {
        return NOT_SUPPORTED;
    };
    // SAFETY: the function gets the very arguments that the program has given.
    unsafe { std::mem::transmute::<u64, Function>(address)(a, b, c, d, e, f, Stack(stack.0)) }
}

/// The two conversions take or give a float, and so need signatures of their own.
#[unsafe(no_mangle)]
pub extern "C" fn __gnu_f2h_ieee(value: f32) -> u16 {
    crate::forward(&Request::new("__gnu_f2h_ieee", &[value.to_bits().into()])) as u16
}

#[unsafe(no_mangle)]
pub extern "C" fn __gnu_h2f_ieee(value: u16) -> f32 {
    f32::from_bits(crate::forward(&Request::new("__gnu_h2f_ieee", &[value.into()])) as u32)
}

macro_rules! export {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, stack: Stack) -> u64 {
            forward(stringify!($name), [a, b, c, d, e, f], &stack)
        }
    )*};
}

export! {
    _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc
    _Z23hipDestroySurfaceObjectP13__hip_surface
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
    _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_
    _ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv __hipGetPCH
    __hipPopCallConfiguration __hipPushCallConfiguration __hipRegisterFatBinary
    __hipRegisterFunction __hipRegisterManagedVar __hipRegisterSurface __hipRegisterTexture
    __hipRegisterVar __hipUnregisterFatBinary amd_dbgapi_get_build_id amd_dbgapi_get_build_name
    amd_dbgapi_get_git_hash hipApiName hipArray3DCreate hipArray3DGetDescriptor hipArrayCreate
    hipArrayDestroy hipArrayGetDescriptor hipArrayGetInfo hipBindTexture hipBindTexture2D
    hipBindTextureToArray hipBindTextureToMipmappedArray hipChooseDevice hipChooseDeviceR0000
    hipChooseDeviceR0600 hipConfigureCall hipCreateChannelDesc hipCreateSurfaceObject
    hipCreateTextureObject hipCtxCreate hipCtxDestroy hipCtxDisablePeerAccess hipCtxEnablePeerAccess
    hipCtxGetApiVersion hipCtxGetCacheConfig hipCtxGetCurrent hipCtxGetDevice hipCtxGetFlags
    hipCtxGetSharedMemConfig hipCtxPopCurrent hipCtxPushCurrent hipCtxSetCacheConfig
    hipCtxSetCurrent hipCtxSetSharedMemConfig hipCtxSynchronize hipDestroyExternalMemory
    hipDestroyExternalSemaphore hipDestroySurfaceObject hipDestroyTextureObject
    hipDeviceCanAccessPeer hipDeviceComputeCapability hipDeviceDisablePeerAccess
    hipDeviceEnablePeerAccess hipDeviceGet hipDeviceGetAttribute hipDeviceGetByPCIBusId
    hipDeviceGetCacheConfig hipDeviceGetDefaultMemPool hipDeviceGetGraphMemAttribute
    hipDeviceGetLimit hipDeviceGetMemPool hipDeviceGetName hipDeviceGetP2PAttribute
    hipDeviceGetPCIBusId hipDeviceGetSharedMemConfig hipDeviceGetStreamPriorityRange
    hipDeviceGetTexture1DLinearMaxWidth hipDeviceGetUuid hipDeviceGraphMemTrim
    hipDevicePrimaryCtxGetState hipDevicePrimaryCtxRelease hipDevicePrimaryCtxReset
    hipDevicePrimaryCtxRetain hipDevicePrimaryCtxSetFlags hipDeviceReset hipDeviceSetCacheConfig
    hipDeviceSetGraphMemAttribute hipDeviceSetLimit hipDeviceSetMemPool hipDeviceSetSharedMemConfig
    hipDeviceSynchronize hipDeviceTotalMem hipDriverGetVersion hipDrvGetErrorName
    hipDrvGetErrorString hipDrvGraphAddMemFreeNode hipDrvGraphAddMemcpyNode hipDrvGraphAddMemsetNode
    hipDrvGraphExecMemcpyNodeSetParams hipDrvGraphExecMemsetNodeSetParams
    hipDrvGraphMemcpyNodeGetParams hipDrvGraphMemcpyNodeSetParams hipDrvLaunchKernelEx
    hipDrvMemDiscardAndPrefetchBatchAsync hipDrvMemDiscardBatchAsync hipDrvMemcpy2DUnaligned
    hipDrvMemcpy3D hipDrvMemcpy3DAsync hipDrvPointerGetAttributes hipEnableActivityCallback
    hipEventCreate hipEventCreateWithFlags hipEventDestroy hipEventElapsedTime hipEventQuery
    hipEventRecord hipEventRecordWithFlags hipEventRecord_spt hipEventSynchronize
    hipExtDisableLogging hipExtEnableLogging hipExtGetLastError hipExtGetLinkTypeAndHopCount
    hipExtHostAlloc hipExtLaunchKernel hipExtLaunchMultiKernelMultiDevice hipExtMallocWithFlags
    hipExtModuleLaunchKernel hipExtSetLoggingParams hipExtStreamCreateWithCUMask
    hipExtStreamGetCUMask hipExternalMemoryGetMappedBuffer hipFree hipFreeArray hipFreeAsync
    hipFreeHost hipFreeMipmappedArray hipFuncGetAttribute hipFuncGetAttributes hipFuncSetAttribute
    hipFuncSetCacheConfig hipFuncSetSharedMemConfig hipGLGetDevices hipGetChannelDesc hipGetCmdName
    hipGetDevice hipGetDeviceCount hipGetDeviceFlags hipGetDeviceProperties
    hipGetDevicePropertiesR0000 hipGetDevicePropertiesR0600 hipGetDriverEntryPoint
    hipGetDriverEntryPoint_spt hipGetErrorName hipGetErrorString hipGetFuncBySymbol hipGetLastError
    hipGetMipmappedArrayLevel hipGetProcAddress hipGetProcAddress_spt hipGetStreamDeviceId
    hipGetSymbolAddress hipGetSymbolSize hipGetTextureAlignmentOffset
    hipGetTextureObjectResourceDesc hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc hipGetTextureReference hipGraphAddBatchMemOpNode
    hipGraphAddChildGraphNode hipGraphAddDependencies hipGraphAddEmptyNode
    hipGraphAddEventRecordNode hipGraphAddEventWaitNode hipGraphAddExternalSemaphoresSignalNode
    hipGraphAddExternalSemaphoresWaitNode hipGraphAddHostNode hipGraphAddKernelNode
    hipGraphAddMemAllocNode hipGraphAddMemFreeNode hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D
    hipGraphAddMemcpyNodeFromSymbol hipGraphAddMemcpyNodeToSymbol hipGraphAddMemsetNode
    hipGraphAddNode hipGraphBatchMemOpNodeGetParams hipGraphBatchMemOpNodeSetParams
    hipGraphChildGraphNodeGetGraph hipGraphClone hipGraphCreate hipGraphDebugDotPrint
    hipGraphDestroy hipGraphDestroyNode hipGraphEventRecordNodeGetEvent
    hipGraphEventRecordNodeSetEvent hipGraphEventWaitNodeGetEvent hipGraphEventWaitNodeSetEvent
    hipGraphExecBatchMemOpNodeSetParams hipGraphExecChildGraphNodeSetParams hipGraphExecDestroy
    hipGraphExecEventRecordNodeSetEvent hipGraphExecEventWaitNodeSetEvent
    hipGraphExecExternalSemaphoresSignalNodeSetParams
    hipGraphExecExternalSemaphoresWaitNodeSetParams hipGraphExecGetFlags
    hipGraphExecHostNodeSetParams hipGraphExecKernelNodeSetParams hipGraphExecMemcpyNodeSetParams
    hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemcpyNodeSetParamsFromSymbol
    hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemsetNodeSetParams
    hipGraphExecNodeSetParams hipGraphExecUpdate hipGraphExternalSemaphoresSignalNodeGetParams
    hipGraphExternalSemaphoresSignalNodeSetParams hipGraphExternalSemaphoresWaitNodeGetParams
    hipGraphExternalSemaphoresWaitNodeSetParams hipGraphGetEdges hipGraphGetNodes
    hipGraphGetRootNodes hipGraphHostNodeGetParams hipGraphHostNodeSetParams hipGraphInstantiate
    hipGraphInstantiateWithFlags hipGraphInstantiateWithParams hipGraphKernelNodeCopyAttributes
    hipGraphKernelNodeGetAttribute hipGraphKernelNodeGetParams hipGraphKernelNodeSetAttribute
    hipGraphKernelNodeSetParams hipGraphLaunch hipGraphLaunch_spt hipGraphMemAllocNodeGetParams
    hipGraphMemFreeNodeGetParams hipGraphMemcpyNodeGetParams hipGraphMemcpyNodeSetParams
    hipGraphMemcpyNodeSetParams1D hipGraphMemcpyNodeSetParamsFromSymbol
    hipGraphMemcpyNodeSetParamsToSymbol hipGraphMemsetNodeGetParams hipGraphMemsetNodeSetParams
    hipGraphNodeFindInClone hipGraphNodeGetDependencies hipGraphNodeGetDependentNodes
    hipGraphNodeGetEnabled hipGraphNodeGetType hipGraphNodeSetEnabled hipGraphNodeSetParams
    hipGraphReleaseUserObject hipGraphRemoveDependencies hipGraphRetainUserObject hipGraphUpload
    hipGraphicsGLRegisterBuffer hipGraphicsGLRegisterImage hipGraphicsMapResources
    hipGraphicsResourceGetMappedPointer hipGraphicsSubResourceGetMappedArray
    hipGraphicsUnmapResources hipGraphicsUnregisterResource hipHccModuleLaunchKernel hipHostAlloc
    hipHostFree hipHostGetDevicePointer hipHostGetFlags hipHostMalloc hipHostRegister
    hipHostUnregister hipImportExternalMemory hipImportExternalSemaphore hipInit
    hipInitActivityCallback hipIpcCloseMemHandle hipIpcGetEventHandle hipIpcGetMemHandle
    hipIpcOpenEventHandle hipIpcOpenMemHandle hipKernelGetAttribute hipKernelGetFunction
    hipKernelGetLibrary hipKernelGetName hipKernelGetParamInfo hipKernelNameRef
    hipKernelNameRefByPtr hipKernelSetAttribute hipLaunchByPtr hipLaunchCooperativeKernel
    hipLaunchCooperativeKernelMultiDevice hipLaunchCooperativeKernel_spt hipLaunchHostFunc
    hipLaunchHostFunc_spt hipLaunchKernel hipLaunchKernelExC hipLaunchKernel_spt
    hipLibraryEnumerateKernels hipLibraryGetGlobal hipLibraryGetKernel hipLibraryGetKernelCount
    hipLibraryGetManaged hipLibraryGetModule hipLibraryLoadData hipLibraryLoadFromFile
    hipLibraryUnload hipLinkAddData hipLinkAddFile hipLinkComplete hipLinkCreate hipLinkDestroy
    hipMalloc hipMalloc3D hipMalloc3DArray hipMallocArray hipMallocAsync hipMallocFromPoolAsync
    hipMallocHost hipMallocManaged hipMallocMipmappedArray hipMallocPitch hipMemAddressFree
    hipMemAddressReserve hipMemAdvise hipMemAdvise_v2 hipMemAllocHost hipMemAllocPitch hipMemCreate
    hipMemDiscardAndPrefetchBatchAsync hipMemDiscardBatchAsync hipMemExportToShareableHandle
    hipMemGetAccess hipMemGetAddressRange hipMemGetAllocationGranularity
    hipMemGetAllocationPropertiesFromHandle hipMemGetHandleForAddressRange hipMemGetInfo
    hipMemGetMemPool hipMemImportFromShareableHandle hipMemMap hipMemMapArrayAsync hipMemPoolCreate
    hipMemPoolDestroy hipMemPoolExportPointer hipMemPoolExportToShareableHandle hipMemPoolGetAccess
    hipMemPoolGetAttribute hipMemPoolImportFromShareableHandle hipMemPoolImportPointer
    hipMemPoolSetAccess hipMemPoolSetAttribute hipMemPoolTrimTo hipMemPrefetchAsync
    hipMemPrefetchAsync_v2 hipMemPrefetchBatchAsync hipMemPtrGetInfo hipMemRangeGetAttribute
    hipMemRangeGetAttributes hipMemRelease hipMemRetainAllocationHandle hipMemSetAccess
    hipMemSetMemPool hipMemUnmap hipMemcpy hipMemcpy2D hipMemcpy2DArrayToArray hipMemcpy2DAsync
    hipMemcpy2DAsync_spt hipMemcpy2DFromArray hipMemcpy2DFromArrayAsync
    hipMemcpy2DFromArrayAsync_spt hipMemcpy2DFromArray_spt hipMemcpy2DToArray
    hipMemcpy2DToArrayAsync hipMemcpy2DToArrayAsync_spt hipMemcpy2DToArray_spt hipMemcpy2D_spt
    hipMemcpy3D hipMemcpy3DAsync hipMemcpy3DAsync_spt hipMemcpy3DBatchAsync hipMemcpy3DPeer
    hipMemcpy3DPeerAsync hipMemcpy3D_spt hipMemcpyAsync hipMemcpyAsync_spt hipMemcpyAtoA
    hipMemcpyAtoD hipMemcpyAtoH hipMemcpyAtoHAsync hipMemcpyBatchAsync hipMemcpyDtoA hipMemcpyDtoD
    hipMemcpyDtoDAsync hipMemcpyDtoH hipMemcpyDtoHAsync hipMemcpyFromArray hipMemcpyFromArray_spt
    hipMemcpyFromSymbol hipMemcpyFromSymbolAsync hipMemcpyFromSymbolAsync_spt
    hipMemcpyFromSymbol_spt hipMemcpyHtoA hipMemcpyHtoAAsync hipMemcpyHtoD hipMemcpyHtoDAsync
    hipMemcpyParam2D hipMemcpyParam2DAsync hipMemcpyPeer hipMemcpyPeerAsync hipMemcpyToArray
    hipMemcpyToSymbol hipMemcpyToSymbolAsync hipMemcpyToSymbolAsync_spt hipMemcpyToSymbol_spt
    hipMemcpyWithStream hipMemcpy_spt hipMemset hipMemset2D hipMemset2DAsync hipMemset2DAsync_spt
    hipMemset2D_spt hipMemset3D hipMemset3DAsync hipMemset3DAsync_spt hipMemset3D_spt hipMemsetAsync
    hipMemsetAsync_spt hipMemsetD16 hipMemsetD16Async hipMemsetD2D16 hipMemsetD2D16Async
    hipMemsetD2D32 hipMemsetD2D32Async hipMemsetD2D8 hipMemsetD2D8Async hipMemsetD32
    hipMemsetD32Async hipMemsetD8 hipMemsetD8Async hipMemset_spt hipMipmappedArrayCreate
    hipMipmappedArrayDestroy hipMipmappedArrayGetLevel hipMipmappedArrayGetMemoryRequirements
    hipModuleGetFunction hipModuleGetFunctionCount hipModuleGetGlobal hipModuleGetTexRef
    hipModuleLaunchCooperativeKernel hipModuleLaunchCooperativeKernelMultiDevice
    hipModuleLaunchKernel hipModuleLoad hipModuleLoadData hipModuleLoadDataEx hipModuleLoadFatBinary
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    hipModuleOccupancyMaxPotentialBlockSize hipModuleOccupancyMaxPotentialBlockSizeWithFlags
    hipModuleUnload hipOccupancyAvailableDynamicSMemPerBlock
    hipOccupancyMaxActiveBlocksPerMultiprocessor
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags hipOccupancyMaxActiveClusters
    hipOccupancyMaxPotentialBlockSize hipOccupancyMaxPotentialClusterSize hipPeekAtLastError
    hipPointerGetAttribute hipPointerGetAttributes hipPointerSetAttribute hipProfilerStart
    hipProfilerStop hipRegisterActivityCallback hipRegisterApiCallback hipRegisterTracerCallback
    hipRemoveActivityCallback hipRemoveApiCallback hipRuntimeGetVersion hipSetDevice
    hipSetDeviceFlags hipSetValidDevices hipSetupArgument hipSignalExternalSemaphoresAsync
    hipStreamAddCallback hipStreamAddCallback_spt hipStreamAttachMemAsync hipStreamBatchMemOp
    hipStreamBeginCapture hipStreamBeginCaptureToGraph hipStreamBeginCapture_spt
    hipStreamCopyAttributes hipStreamCreate hipStreamCreateWithFlags hipStreamCreateWithPriority
    hipStreamDestroy hipStreamEndCapture hipStreamEndCapture_spt hipStreamGetAttribute
    hipStreamGetCaptureInfo hipStreamGetCaptureInfo_spt hipStreamGetCaptureInfo_v2
    hipStreamGetCaptureInfo_v2_spt hipStreamGetDevice hipStreamGetFlags hipStreamGetFlags_spt
    hipStreamGetId hipStreamGetPriority hipStreamGetPriority_spt hipStreamIsCapturing
    hipStreamIsCapturing_spt hipStreamQuery hipStreamQuery_spt hipStreamSetAttribute
    hipStreamSynchronize hipStreamSynchronize_spt hipStreamUpdateCaptureDependencies
    hipStreamWaitEvent hipStreamWaitEvent_spt hipStreamWaitValue32 hipStreamWaitValue64
    hipStreamWriteValue32 hipStreamWriteValue64 hipTexObjectCreate hipTexObjectDestroy
    hipTexObjectGetResourceDesc hipTexObjectGetResourceViewDesc hipTexObjectGetTextureDesc
    hipTexRefGetAddress hipTexRefGetAddressMode hipTexRefGetArray hipTexRefGetBorderColor
    hipTexRefGetFilterMode hipTexRefGetFlags hipTexRefGetFormat hipTexRefGetMaxAnisotropy
    hipTexRefGetMipMappedArray hipTexRefGetMipmapFilterMode hipTexRefGetMipmapLevelBias
    hipTexRefGetMipmapLevelClamp hipTexRefSetAddress hipTexRefSetAddress2D hipTexRefSetAddressMode
    hipTexRefSetArray hipTexRefSetBorderColor hipTexRefSetFilterMode hipTexRefSetFlags
    hipTexRefSetFormat hipTexRefSetMaxAnisotropy hipTexRefSetMipmapFilterMode
    hipTexRefSetMipmapLevelBias hipTexRefSetMipmapLevelClamp hipTexRefSetMipmappedArray
    hipThreadExchangeStreamCaptureMode hipUnbindTexture hipUserObjectCreate hipUserObjectRelease
    hipUserObjectRetain hipWaitExternalSemaphoresAsync hiprtcAddNameExpression hiprtcCompileProgram
    hiprtcCreateProgram hiprtcDestroyProgram hiprtcGetBitcode hiprtcGetBitcodeSize hiprtcGetCode
    hiprtcGetCodeSize hiprtcGetErrorString hiprtcGetLoweredName hiprtcGetProgramLog
    hiprtcGetProgramLogSize hiprtcLinkAddData hiprtcLinkAddFile hiprtcLinkComplete hiprtcLinkCreate
    hiprtcLinkDestroy hiprtcVersion
}
