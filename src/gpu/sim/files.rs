//! The files that take the place of HIP's runtime. The server, the stand-in and `build.rs` compile this.

/// The stand-in's code, and then its aliases: empty libraries that depend on it, and have HIP's symbol
/// versions and one of its sonames each.
pub const NAMES: [&str; 5] = [
    "libwavestub-hip.so",
    "libamdhip64.so.5",
    "libamdhip64.so.6",
    "libamdhip64.so.7",
    "libamdhip64.so",
];
/// The index of the stand-in's code.
pub const CODE: usize = 0;

/// How the name begins of the library that talks to the driver for AMD's runtimes.
pub const ROCR: &str = "libhsa-runtime64";

pub const PATH_SIZE: usize = 48;
/// What the stand-in's file has where the server is to write the name of its socket.
pub const SOCKET_PLACEHOLDER: [u8; PATH_SIZE] =
    *b"<the software GPU's server names its socket here";
/// And where it is to write the path of each of [`NAMES`].
pub const PLACEHOLDER: [u8; PATH_SIZE] = *b"<the server of the software GPU writes in here.>";

/// The index of the alias for a file name of the runtime's. A Python package may have put a hash in it.
pub fn alias_for(file: &[u8]) -> Option<usize> {
    let rest = file.strip_prefix(b"libamdhip64")?;
    let version = rest.get(rest.windows(3).position(|part| part == b".so")? + 3..)?;
    Some(match version {
        [b'.', major @ b'5'..=b'7'] | [b'.', major @ b'5'..=b'7', b'.', ..] => {
            usize::from(major - b'4')
        }
        _ => NAMES.len() - 1,
    })
}
