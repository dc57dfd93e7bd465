//! What nvcc does to the names of the source.

use crate::isa::Lowered;
use crate::isa::image::demangle;

/// A name that a file keeps to itself is put in a namespace that starts like this.
const PRIVATE: &str = "_INTERNAL_";

/// Optimized kernels have a copy each of the functions that they call, as `$KERNEL$FUNCTION`.
pub fn without_kernel(symbol: &str) -> &str {
    symbol.strip_prefix('$').and_then(|rest| rest.split_once('$')).map_or(symbol, |(_, own)| own)
}

/// Under `-rdc`, what a file keeps to itself is `__nv_static_LENGTH_FILE_SYMBOL`.
pub fn without_file(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// Whether a data symbol is a string literal or the like.
pub fn is_generated(symbol: &str) -> bool {
    let symbol = without_file(symbol).unwrap_or(symbol);
    ["$", "__unnamed_", "__nv_", "__cudart_", ".nv."].iter().any(|start| symbol.starts_with(start))
}

/// The name in the source, if the symbol would show a namespace that the source does not have.
pub fn private_name(symbol: &str) -> Option<String> {
    let symbol = without_file(symbol).unwrap_or(symbol);
    let after_length = symbol.strip_prefix("_ZN")?.trim_start_matches(|c: char| c.is_ascii_digit());
    let name = after_length.starts_with(PRIVATE).then(|| demangle(symbol))?;
    Some(name.split_once("::")?.1.to_owned())
}

/// Whether a producer is nvcc's front end, which turns C++ into C before anything is described.
pub fn is_lowering(producer: &str) -> bool {
    producer.starts_with("lgenfe")
}

/// What that front end means by a name, if it has made that up.
pub fn lowered(name: &str) -> Option<Lowered<'_>> {
    if let Some(mangled) = name.strip_prefix("__b_").or(name.strip_prefix("__v_")) {
        let (symbol, is_virtual) = (format!("_Z{mangled}"), name.starts_with("__v_"));
        return (demangle(&symbol) != symbol).then_some(Lowered::Base { mangled, is_virtual });
    }
    match name {
        "__vptr" => Some(Lowered::VtablePointer),
        _ if name.starts_with("__SO__") => Some(Lowered::Part),
        _ if name.starts_with(PRIVATE) || name.starts_with("_GLOBAL__N_") => {
            Some(Lowered::PrivateScope)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decorations_are_removed() {
        assert_eq!(without_kernel("$_Z5callsPi$_Z5twicei"), "_Z5twicei");
        assert_eq!(without_kernel("_Z5callsPi"), "_Z5callsPi");
        assert_eq!(without_file("__nv_static_10__2e_4_a_cu__Z1kv"), Some("_Z1kv"));
        assert!(!is_generated("__nv_static_10__2e_4_a_cu_table"));
        let hidden = "_ZN37_INTERNAL_719a58fe_7_more_cu__Z4makei2ns4statEi";
        assert_eq!(private_name(hidden).as_deref(), Some("ns::stat"));
        assert_eq!(private_name("_ZN2ns1S1mEi"), None);
    }

    #[test]
    fn a_base_class_is_known_by_its_mangled_name() {
        let base = |mangled, is_virtual| Some(Lowered::Base { mangled, is_virtual });
        assert_eq!(lowered("__b_N3lib3BoxIiEE"), base("N3lib3BoxIiEE", false));
        assert_eq!(lowered("__v_1V"), base("1V", true));
        assert_eq!(["__b_", "__b_size", "__v_1"].map(lowered), [None; 3]);
    }
}
