//! Knows the names that runtimes and libraries give to their small floats.

use crate::shadow::small_floats::Format;

/// What a type holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Numbers {
    pub format: Format,
    /// How many numbers the type holds. The first is in the lowest bits.
    pub count: u8,
}

impl Numbers {
    pub fn size(self) -> u8 {
        if self.count == 1 { self.format.size() } else { self.count * self.format.bits() / 8 }
    }
}

/// Names that any program might give to something else.
const COMMON_NAMES: [&str; 5] = ["Half", "half", "half_t", "float16", "float16_t"];
/// The outermost namespaces in which the common names mean a half.
const LIBRARIES: [&str; 10] = [
    "c10",
    "torch",
    "cutlass",
    "Eigen",
    "sycl",
    "phi",
    "paddle",
    "mshadow",
    "half_float",
    "tensorflow",
];

/// Whether a type of this name holds a half only if [`is_library`] is true of its namespace.
pub fn is_common(name: &str) -> bool {
    COMMON_NAMES.contains(&name)
}

pub fn is_library(namespace: &str) -> bool {
    LIBRARIES.contains(&namespace)
}

/// What a class holds that has this name, without its scope.
pub fn meaning(name: &str) -> Option<Numbers> {
    // Kokkos wraps the runtime's types.
    let wrapped = name.strip_prefix("floating_point_wrapper<").and_then(|it| it.strip_suffix('>'));
    let name = wrapped.map_or(name, |inner| inner.rsplit(':').next().unwrap_or(inner));
    if name.ends_with('>') {
        return None;
    }
    let name = name.strip_suffix("_raw").unwrap_or(name);
    let (format, count) = match name {
        "__half" | "_Float16" | "rocblas_half" | "MLFloat16" => (Format::HALF, 1),
        "__half2" => (Format::HALF, 2),
        "__bf16" | "BFloat16" | "bfloat16" | "bfloat16_t" => (Format::BFLOAT16, 1),
        "tfloat32_t" => (Format::TFLOAT32, 1),
        "Float4_e2m1fn_x2" => (Format::E2M1, 2),
        _ if is_common(name) => (Format::HALF, 1),
        _ if name.ends_with("_bfloat16") => (Format::BFLOAT16, 1),
        _ if name.ends_with("_bfloat162") => (Format::BFLOAT16, 2),
        _ => return byte_or_less(name),
    };
    Some(Numbers { format, count })
}

/// The format of the elements of an array class that packs several into each word, as CUTLASS's does.
pub fn packed_elements(name: &str) -> Option<Format> {
    let (element, _) = name.strip_prefix("Array<")?.strip_suffix("false>")?.split_once(',')?;
    let numbers = meaning(element.strip_prefix("cutlass::").unwrap_or(element))?;
    (numbers.count == 1 && matches!(numbers.format.bits(), 8 | 16)).then_some(numbers.format)
}

fn byte_or_less(name: &str) -> Option<Numbers> {
    let (encoding, count) = if let Some(rest) = name.strip_prefix("float_") {
        (rest.strip_suffix("_t")?, 1)
    } else if let Some(rest) = name.strip_prefix("Float8_").or(name.strip_prefix("float8_")) {
        // Without a suffix, these libraries' e4m3 has infinities.
        (Some(rest).filter(|rest| *rest != "e4m3")?, 1)
    } else {
        // A runtime's are like `__PREFIX_fp8x2_e4m3`.
        let (width, encoding) = name.strip_prefix("__")?.split_once("_fp")?.1.split_once('_')?;
        match width {
            "8" | "6" | "4" => (encoding, 1),
            "8x2" | "4x2" => (encoding, 2),
            "8x4" | "4x4" => (encoding, 4),
            _ => return None,
        }
    };
    let format = match encoding {
        "e4m3" | "e4m3fn" => Format::E4M3,
        "e4m3_fnuz" | "e4m3fnuz" => Format::E4M3_FNUZ,
        "e5m2" => Format::E5M2,
        "e5m2_fnuz" | "e5m2fnuz" => Format::E5M2_FNUZ,
        "e8m0" | "e8m0fnu" | "ue8m0" => Format::E8M0,
        "ue4m3" => Format::UE4M3,
        "e3m2" => Format::E3M2,
        "e2m3" => Format::E2M3,
        "e2m1" => Format::E2M1,
        _ => return None,
    };
    (count == 1 || matches!(format.bits(), 4 | 8)).then_some(Numbers { format, count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_the_format_and_the_size() {
        for (name, format, size) in [
            ("__half_raw", Format::HALF, 2),
            ("__half2", Format::HALF, 4),
            ("__nv_bfloat162_raw", Format::BFLOAT16, 4),
            ("hip_bfloat16", Format::BFLOAT16, 2),
            ("floating_point_wrapper<__nv_bfloat16>", Format::BFLOAT16, 2),
            ("floating_point_wrapper<sycl::_V1::detail::half_impl::half>", Format::HALF, 2),
            ("__hip_fp8x4_e5m2_fnuz", Format::E5M2_FNUZ, 4),
            ("__nv_fp4x2_e2m1", Format::E2M1, 1),
            ("__nv_fp6_e3m2", Format::E3M2, 1),
            ("Float8_e8m0fnu", Format::E8M0, 1),
            ("float_e4m3_t", Format::E4M3, 1),
        ] {
            assert_eq!(meaning(name).map(|it| (it.format, it.size())), Some((format, size)));
        }
    }

    #[test]
    fn arrays_are_known_as_either_compiler_spells_them() {
        assert_eq!(packed_elements("Array<half_t,4,false>"), Some(Format::HALF));
        assert_eq!(packed_elements("Array<cutlass::float_e5m2_t, 8, false>"), Some(Format::E5M2));
        assert_eq!(packed_elements("Array<float, 4, true>"), None);
    }

    #[test]
    fn near_misses_mean_nothing() {
        let wrappers = ["Array<__nv_bfloat16>", "floating_point_wrapper<float>"];
        let others = ["float8_e4m3", "__nv_fp8_storage_t", "__nv_fp8x2_e2m3", "half_space", ""];
        assert_eq!(wrappers.into_iter().chain(others).find_map(meaning), None);
    }
}
