//! What the device says about itself, as `hipDeviceProp_t` and as attributes.

use crate::gpu::sim::memory::CAPACITY;
use crate::gpu::sim::scheduler::{MAX_BLOCK, MAX_SHARED, PROCESSORS, WAVES_PER_PROCESSOR};
use crate::gpu::sim::wire::{CLOCK_KHZ, NAME};
use crate::isa::amdgpu::target::{Generation, Target};
use Value::{Int, Size};

pub const PITCH_ALIGNMENT: u64 = 256;
/// All of `hipDeviceArch_t` but funnel shifts, extended barriers, surfaces and dynamic parallelism.
const ARCH_FEATURES: u64 = 0b0_1001_0111_1111_1111;
const INT_MAX: u64 = i32::MAX as u64;
const ABSENT: u32 = u32::MAX;

/// The layouts of `hipDeviceProp_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Hip5,
    Hip6,
}

#[derive(Clone, Copy)]
enum Value {
    Int(u64),
    Size(u64),
}

/// An attribute number, an offset in each layout, and a value.
type Property = (u32, [u32; 2], Value);

/// The properties that all targets share. What [`properties`] does not list is zero.
const PROPERTIES: &[Property] = &[
    (84, [256, 288], Size(CAPACITY)),              // totalGlobalMem
    (74, [264, 296], Size(MAX_SHARED)),            // sharedMemPerBlock
    (75, [ABSENT, 696], Size(MAX_SHARED)),         // sharedMemPerBlockOptin
    (76, [ABSENT, 640], Size(MAX_SHARED)),         // sharedMemPerMultiprocessor
    (10002, [376, 1416], Size(MAX_SHARED)),        // maxSharedMemoryPerMultiProcessor
    (83, [320, 352], Size(INT_MAX)),               // totalConstMem
    (58, [712, 312], Size(INT_MAX)),               // memPitch
    (81, [720, 368], Size(PITCH_ALIGNMENT)),       // textureAlignment
    (82, [728, 376], Size(PITCH_ALIGNMENT)),       // texturePitchAlignment
    (71, [272, 304], Int(65536)),                  // regsPerBlock
    (72, [ABSENT, 648], Int(65536)),               // regsPerMultiprocessor
    (56, [280, 320], Int(MAX_BLOCK)),              // maxThreadsPerBlock
    (26, [284, 324], Int(MAX_BLOCK)),              // maxThreadsDim[0]
    (27, [288, 328], Int(MAX_BLOCK)),              // maxThreadsDim[1]
    (28, [292, 332], Int(MAX_BLOCK)),              // maxThreadsDim[2]
    (29, [296, 336], Int(INT_MAX)),                // maxGridSize[0]
    (30, [300, 340], Int(65536)),                  // maxGridSize[1]
    (31, [304, 344], Int(65536)),                  // maxGridSize[2]
    (63, [336, 388], Int(PROCESSORS)),             // multiProcessorCount
    (10015, [ABSENT, ABSENT], Int(PROCESSORS)),    // physicalMultiProcessorCount
    (25, [ABSENT, 712], Int(WAVES_PER_PROCESSOR)), // maxBlocksPerMultiProcessor
    (5, [308, 348], Int(CLOCK_KHZ)),               // clockRate
    (10000, [352, 1424], Int(CLOCK_KHZ)),          // clockInstructionRate
    (10017, [ABSENT, ABSENT], Int(CLOCK_KHZ)),     // wallClockRate
    (60, [312, 608], Int(1_000_000)),              // memoryClockRate
    (59, [316, 612], Int(64)),                     // memoryBusWidth
    (19, [340, 616], Int(1 << 20)),                // l2CacheSize
    (ABSENT, [356, 1428], Int(ARCH_FEATURES)),     // arch
    (8, [360, 576], Int(1)),                       // concurrentKernels
    (10, [656, 688], Int(1)),                      // cooperativeLaunch
    (12, [ABSENT, 384], Int(1)),                   // deviceOverlap
    (2, [ABSENT, 600], Int(1)),                    // asyncEngineCount
    (3, [388, 400], Int(1)),                       // canMapHostMemory
    (4, [ABSENT, 684], Int(1)),                    // canUseHostPointerForRegisteredMem
    (90, [ABSENT, 728], Int(1)),                   // hostRegisterSupported
    (15, [ABSENT, 664], Int(1)),                   // hostNativeAtomicSupported
    (85, [ABSENT, 604], Int(1)),                   // unifiedAddressing
    (24, [772, 652], Int(1)),                      // managedMemory
    (9, [780, 676], Int(1)),                       // concurrentManagedAccess
    (13, [776, 708], Int(1)),                      // directManagedMemAccessFromHost
    (88, [ABSENT, 744], Int(1)),                   // memoryPoolsSupported
];

fn properties(target: Target) -> impl Iterator<Item = Property> {
    let ([major, minor, step], lanes) =
        (target.version().map(u64::from), target.wave_size().into());
    let own = [
        (87, [276, 308], Int(lanes)),                       // warpSize
        (57, [344, 624], Int(WAVES_PER_PROCESSOR * lanes)), // maxThreadsPerMultiProcessor
        (23, [328, 360], Int(major)),                       // major
        (61, [332, 364], Int(minor)),                       // minor
        (ABSENT, [392, ABSENT], Int(100 * major + 10 * minor + step)), // gcnArch
    ];
    PROPERTIES.iter().copied().chain(own)
}

pub fn structure(layout: Layout, target: Target) -> Vec<u8> {
    const SIZE: [usize; 2] = [792, 1472];
    const ARCH_NAME: [u32; 2] = [396, 1160];
    let mut bytes = vec![0; SIZE[layout as usize]];
    let mut put = |offsets: [u32; 2], value: &[u8]| {
        if offsets[layout as usize] != ABSENT {
            bytes[offsets[layout as usize] as usize..][..value.len()].copy_from_slice(value);
        }
    };
    put([0, 0], NAME.to_bytes());
    let features = if target.generation() == Generation::Gfx9 { ":sramecc+:xnack-" } else { "" };
    put(ARCH_NAME, [target.name(), features].concat().as_bytes());
    for (_, offsets, value) in properties(target) {
        match value {
            Int(value) => put(offsets, &(value as u32).to_le_bytes()),
            Size(value) => put(offsets, &value.to_le_bytes()),
        }
    }
    bytes
}

/// The value of an attribute, or `None` if there is no such `hipDeviceAttribute_t`.
pub fn attribute(number: u32, target: Target) -> Option<u32> {
    let listed = properties(target).find(|(attribute, ..)| *attribute == number);
    let value = listed.map_or(0, |(_, _, Int(value) | Size(value))| value.min(INT_MAX) as u32);
    matches!(number, 0..=91 | 10_000..=10_018).then_some(value)
}
