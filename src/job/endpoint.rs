//! The COMM argument.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Stdio,
    /// An empty host means every interface.
    Tcp {
        host: String,
        port: u16,
        family: Option<Family>,
    },
    Unix(PathBuf),
    Serial(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Endpoint {
    pub fn parse(text: &OsStr) -> Result<Self, String> {
        if text == "-" || text == "stdio" {
            return Ok(Self::Stdio);
        } else if let Some(path) = text.as_bytes().strip_prefix(b"unix:") {
            return Ok(Self::Unix(OsStr::from_bytes(path).into()));
        }
        let Some(whole) = text.to_str().filter(|text| text.contains(':') && !text.starts_with('/'))
        else {
            return Ok(Self::Serial(text.into()));
        };
        let (family, rest) = match whole.split_once(':') {
            Some(("tcp", rest)) if rest.contains(':') => (None, rest),
            Some(("tcp4", rest)) if rest.contains(':') => (Some(Family::V4), rest),
            Some(("tcp6", rest)) if rest.contains(':') => (Some(Family::V6), rest),
            _ => (None, whole),
        };
        let bad = || {
            format!("{whole}: cannot resolve name: expected HOST:PORT with a port from 0 to 65535")
        };
        let (host, port) = rest.rsplit_once(':').ok_or_else(bad)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        Ok(Self::Tcp { host: host.into(), port: port.parse().map_err(|_| bad())?, family })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_understood() {
        let parse = |text: &str| Endpoint::parse(text.as_ref());
        let tcp = |host: &str, port, family| Ok(Endpoint::Tcp { host: host.into(), port, family });
        assert_eq!(parse("-"), Ok(Endpoint::Stdio));
        assert_eq!(parse(":0"), tcp("", 0, None));
        assert_eq!(parse("[::1]:2345"), tcp("::1", 2345, None));
        assert_eq!(parse("tcp6:::1:2345"), tcp("::1", 2345, Some(Family::V6)));
        assert_eq!(parse("unix:a:b"), Ok(Endpoint::Unix("a:b".into())));
        assert_eq!(parse("2345"), Ok(Endpoint::Serial("2345".into())));
        assert!(parse("localhost:70000").unwrap_err().contains("65535"));
    }
}
