//! Builds test programs, once each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{Flock, FlockArg};

use super::settings::{archs, is_thorough, program_cache, root};
use super::toolchain::{self, Compiler};
use super::trial::{Skip, missing};

const PROGRAMS: &str = "tests/programs";
const RUNTIME: &str = "<hip/hip_runtime.h>";

/// How to build one program, library or code object; with `-g -O0` unless flags say otherwise.
///
/// `Program::new("saxpy.hip").arch("gfx906").flags(["-O2"]).build()` returns the file's path.
#[derive(Clone, Debug)]
pub struct Program {
    sources: Vec<PathBuf>,
    /// If it is not the usual one for the source and the target.
    compiler: Option<Compiler>,
    arch: String,
    flags: Vec<String>,
}

impl Program {
    /// `source` is relative to `tests/programs`, or absolute. Its extension picks the compiler.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let arch = archs().remove(0);
        Self { sources: vec![], compiler: None, arch, flags: vec![] }.source(source)
    }

    /// Adds a source file.
    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(Path::new(PROGRAMS).join(source));
        self
    }

    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.compiler = Some(compiler);
        self
    }

    pub fn arch(mut self, arch: &str) -> Self {
        self.arch = arch.into();
        self
    }

    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    fn chosen(&self) -> Compiler {
        self.compiler.unwrap_or_else(|| Compiler::default_for(&self.sources[0], &self.arch))
    }

    pub fn uses_gpu(&self) -> bool {
        self.chosen().targets_gpu()
    }

    /// Returns a directory in which the library has this name.
    pub fn build_as_library(self, soname: &str) -> Result<PathBuf, Skip> {
        let library = self.flags(["-shared", "-fPIC"]).build_or_skip()?;
        let _ = std::os::unix::fs::symlink(
            library.file_name().unwrap(),
            library.with_file_name(soname),
        );
        Ok(library.parent().unwrap().into())
    }

    /// Like [`Self::build`], but skips the test if the compiler is needed and not installed.
    pub fn build_or_skip(&self) -> Result<PathBuf, Skip> {
        let tool = self.chosen().executable();
        if self.uses_gpu() && !self.chosen().builds_for(&self.arch) {
            return Err(Skip(format!("{tool} does not build for {}", self.arch)));
        }
        if self.chosen().find().is_none() && !self.output().exists() {
            return Err(missing(tool));
        }
        Ok(self.build())
    }

    /// Returns the built file, from the cache if possible. Any number of threads and processes
    /// may ask at once. Panics with the compiler's messages if it fails.
    pub fn build(&self) -> PathBuf {
        build_once(self.output(), |partial| self.compile(partial))
    }

    fn compile(&self, output: &Path) {
        if self.chosen() != Compiler::Hipcc {
            toolchain::prepare(&self.arch);
        }
        let mut arguments = self.arguments();
        if self.takes_precompiled_headers() {
            arguments.extend(["-include-pch".into(), self.precompile().display().to_string()]);
        }
        self.run_compiler(&arguments, output);
    }

    /// Reading HIP's headers is two thirds of a build. The debug information then lacks their
    /// `using` declarations, so the commonest program goes without.
    fn takes_precompiled_headers(&self) -> bool {
        self.chosen() == Compiler::Clang19
            && self.flags.iter().all(|flag| flag.starts_with("-O") || flag.starts_with("-g"))
            && self.sources.iter().all(|it| starts_with_runtime(it) && !it.ends_with("saxpy.hip"))
            && !is_thorough()
    }

    /// Returns a directory with the headers for the host and for the device, from which clang picks.
    fn precompile(&self) -> PathBuf {
        let options = [self.chosen().options(&self.arch), self.chosen().translate(&self.flags)];
        let mut hasher = DefaultHasher::new();
        options.hash(&mut hasher);
        let directory = program_cache().join(format!("{:016x}", hasher.finish()));
        build_once(directory.join("headers"), |partial| {
            let source = directory.join("runtime.hip");
            fs::write(&source, format!("#include {RUNTIME}\n")).unwrap();
            fs::create_dir_all(partial).unwrap();
            for side in ["--cuda-host-only", "--cuda-device-only"] {
                let how = [side, "--no-gpu-bundle-output", "-S", "-Xclang", "-emit-pch"];
                let mut arguments = options.concat();
                arguments.extend(how.into_iter().chain(source.to_str()).map(String::from));
                self.run_compiler(&arguments, &partial.join(side));
            }
        })
    }

    fn run_compiler(&self, arguments: &[String], output: &Path) {
        let compiler = self.chosen();
        let mut command = Command::new(compiler.find().unwrap_or(compiler.executable().into()));
        command.current_dir(root()).args(arguments).arg("-o").arg(output);
        let result = command.output().unwrap_or_else(|error| {
            panic!("cannot run {}: {error}; scripts/test installs it", compiler.executable())
        });
        let messages = String::from_utf8_lossy(&result.stderr);
        assert!(result.status.success(), "{command:?} failed:\n{messages}");
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments = self.chosen().options(&self.arch);
        arguments.push(format!("-I{PROGRAMS}"));
        arguments.extend(self.sources.iter().map(|source| source.display().to_string()));
        arguments.extend(self.chosen().translate(&self.flags));
        arguments.extend(self.chosen().libraries().iter().map(|library| library.to_string()));
        arguments
    }

    /// The file is named after its first source, in a directory named after all that goes into it.
    fn output(&self) -> PathBuf {
        let arguments = self.arguments();
        let mut texts = BTreeMap::new();
        for source in &self.sources {
            read_with_headers(source, &mut texts);
        }
        for pair in arguments.windows(2).filter(|pair| pair[0] == "-include") {
            read_with_headers(&Path::new(PROGRAMS).join(&pair[1]), &mut texts);
        }
        if self.chosen().is_for_cuda() {
            read_with_headers(&Path::new(PROGRAMS).join("cuda/hip/hip_runtime.h"), &mut texts);
        }
        if let Compiler::Amd(_) = self.chosen() {
            read_with_headers(Path::new(toolchain::AMD_DRIVER), &mut texts);
        }
        let mut hasher = DefaultHasher::new();
        (self.chosen().executable(), arguments).hash(&mut hasher);
        self.takes_precompiled_headers().then(|| RUNTIME.hash(&mut hasher));
        texts.values().for_each(|text| text.hash(&mut hasher));
        let name = self.sources[0].file_stem().unwrap();
        program_cache().join(format!("{:016x}", hasher.finish())).join(name)
    }
}

/// Whether nothing comes before HIP's header that could change its meaning.
fn starts_with_runtime(file: &Path) -> bool {
    let text = fs::read_to_string(root().join(file)).unwrap_or_default();
    let first = text.lines().find(|line| line.starts_with('#') && *line != "#pragma once");
    let Some(header) = first.and_then(|line| line.strip_prefix("#include ")) else { return false };
    let name = header.trim_matches('"');
    header == RUNTIME
        || starts_with_runtime(&file.with_file_name(name))
        || starts_with_runtime(&Path::new(PROGRAMS).join(name))
}

/// Makes a file unless it is there, however many threads and processes ask at once.
pub fn build_once(output: PathBuf, make: impl FnOnce(&Path)) -> PathBuf {
    if !output.exists() {
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        let lock = File::create(output.with_extension("lock")).unwrap();
        let _lock = Flock::lock(lock, FlockArg::LockExclusive).unwrap();
        if !output.exists() {
            let partial = output.with_extension("partial");
            make(&partial);
            fs::rename(partial, &output).unwrap();
        }
    }
    output
}

/// Adds `file` to `texts`, with every header of ours that it includes, directly or not.
fn read_with_headers(file: &Path, texts: &mut BTreeMap<PathBuf, String>) {
    let Ok(file) = root().join(file).canonicalize() else { return };
    if texts.contains_key(&file) {
        return;
    }
    let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
    texts.insert(file.clone(), text.clone());
    let headers = text
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("#include")?.split('"').nth(1));
    for header in headers {
        read_with_headers(&file.with_file_name(header), texts);
        read_with_headers(&Path::new(PROGRAMS).join(header), texts);
    }
}
