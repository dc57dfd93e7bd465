//! The Debian package and the crate.

use std::path::Path;
use std::process::Command;

use super::Test;
use crate::named;
use crate::support::gdb::check_reply;
use crate::support::process::output_of;
use crate::support::program::Program;
use crate::support::settings::{self, find_executable, root};
use crate::support::trial::{Outcome, Skip, missing};

pub const TESTS: &[Test] = named![the_debian_package_debugs_a_kernel, the_crate_is_whole_and_small];

/// Runs a script at the top of the checkout, with `$work` set.
fn shell(script: &str, work: &Path, expected: &[&str]) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(root()).env("work", work);
    let output = output_of(shell.env("WAVESTUB", settings::server()));
    let [text, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "`{script}` failed:\n{text}{errors}");
    assert_eq!(check_reply(&text, expected), Ok(()), "{text}{errors}");
    text
}

fn the_debian_package_debugs_a_kernel() -> Outcome {
    for tool in ["dpkg-shlibdeps", "gdb"] {
        find_executable(tool).ok_or_else(|| missing(tool))?;
    }
    let program = Program::new("saxpy.hip").arch("gfx90a").build_or_skip()?;
    let directory = tempfile::tempdir().unwrap();
    let work = directory.path();
    shell("DPKG_DEB_COMPRESSOR_TYPE=none scripts/package/deb $work", work, &[r"_amd64\.deb$"]);
    let version = format!("^Version: {}$", env!("CARGO_PKG_VERSION"));
    let fields = [&version, r"^Depends: libc6 \(>= ", "^Recommends: gdb"];
    shell("dpkg-deb --field $work/*.deb", work, &fields);
    let files = [
        "-rwxr-xr-x root/root .*/usr/bin/wavestub$",
        "bash-completion/completions/wavestub$",
        "doc/wavestub/copyright$",
        "doc/wavestub/docs/internals/architecture.md$",
        "doc/wavestub/docs/tutorial.md$",
        "doc/wavestub/examples/blur.hip$",
        "fish/vendor_completions.d/wavestub.fish$",
        "man/man1/wavestub.1.gz$",
        "zsh/vendor-completions/_wavestub$",
    ];
    shell("dpkg-deb --contents $work/*.deb", work, &files);
    let session = format!(
        "cd $work; dpkg-deb --raw-extract *.deb root; cd root; md5sum --quiet --check DEBIAN/md5sums
        usr/bin/wavestub gdb --gpu sim -nx -batch -ex 'break saxpy.hip:7 if i == 70' -ex run \
            -ex 'print scaled' '{}'",
        program.display()
    );
    shell(&session, work, &["= 140$"]);
    // The loader stays when the package has been removed.
    let loading = r#"cd $work/root; sed "s|/usr/share|$PWD/usr/share|" etc/gdb/gdbinit.d/wavestub.gdb >loader
        gdb -nx -batch -x loader -ex 'help lanes' 2>&1; rm -r usr; gdb -nx -batch -x loader 2>&1"#;
    shell(loading, work, &[r"focus stays where it is\.\n\z"]);
    Ok(())
}

fn the_crate_is_whole_and_small() -> Outcome {
    const LIMIT_OF_CRATES_IO: u64 = 10 << 20;
    find_executable("cargo").ok_or_else(|| Skip("cargo is not on PATH".into()))?;
    let listed = shell("cargo package --list --allow-dirty --offline", &root(), &["^build.rs$"]);
    let listed = Vec::from_iter(listed.lines());
    let needed = "find src xml-targets docs LICENSE-* README.md -type f ! -name '*.pyc'";
    for file in shell(needed, &root(), &["^src/main.rs$"]).lines() {
        assert!(listed.contains(&file), "the crate lacks {file}");
    }
    let sizes = listed.iter().filter_map(|file| root().join(file).metadata().ok());
    let unpacked: u64 = sizes.map(|it| it.len()).sum();
    assert!(unpacked < LIMIT_OF_CRATES_IO, "the crate unpacks to {unpacked} bytes");
    Ok(())
}
