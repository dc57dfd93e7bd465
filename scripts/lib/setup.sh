# shellcheck shell=bash
# shellcheck disable=SC2034  # the variables are for the scripts that source this
# Set-up shared by the scripts, for Debian 12. Source it; each step does nothing the second time.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# Tools that do not belong on the system. The tests look here too (tests/support/settings.rs).
cache=${WAVESTUB_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/wavestub}
device_libs=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode

# What it takes to build wavestub, and to compile and debug a HIP program.
base_packages=(build-essential ca-certificates gdb clang-19 clang-tools-19 lld-19 llvm-19
    libamdhip64-dev rocm-device-libs)
# The other compilers and tools that the tests use.
test_packages=(hipcc clang-22 clang-tools-22 lld-22 llvm-22 iproute2 bubblewrap groff-base
    default-jdk-headless doctest-dev golang-go musl-tools nodejs patchelf
    python3 openssh-client openmpi-bin libopenmpi-dev intel-opencl-icd libze-dev lldb-19
    libomp-19-dev python3-dev python3-numpy libtrilinos-kokkos-dev)

say() { printf '%s: %s\n' "${0##*scripts/}" "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "this needs root, and there is no sudo; as root, run: $*"
    fi
}

need_rust() {
    have cargo || die "cargo is not on PATH; install Rust from https://rustup.rs"
}

# need_packages PACKAGE...
need_packages() {
    have apt-get || die "set-up is written for Debian 12; elsewhere, install the like of: $*"
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing Debian packages: ${missing[*]}"
    # One unreachable third-party source fails the update, and need not stop the install.
    as_root apt-get update -qq || say "apt-get update reported errors; going on"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_test_packages() {
    # clang 22 is among Debian's security updates, for which debootstrap adds no source.
    local list=/etc/apt/sources.list.d/debian-security.list
    if grep -qsx VERSION_CODENAME=bookworm /etc/os-release &&
        ! grep -rqs '^[^#]*bookworm-security' /etc/apt/sources.list{,.d}; then
        say "adding Debian's security updates to apt's sources, in $list"
        echo "deb http://deb.debian.org/debian-security bookworm-security main" |
            as_root tee "$list" >/dev/null
    fi
    need_packages "${base_packages[@]}" "${test_packages[@]}"
}

# The tests start these in namespaces of their own. Debian would also run them as services.
need_daemons() {
    local services=()
    [[ -x /usr/sbin/sshd ]] || services+=(ssh)
    [[ -x /usr/sbin/slurmd ]] || services+=(slurmd)
    [[ -x /usr/sbin/slurmctld ]] || services+=(slurmctld)
    [[ -x /usr/sbin/munged ]] || services+=(munge)
    need_packages openssh-server slurmd slurmctld slurm-client munge
    if ((${#services[@]})) && [[ -d /run/systemd/system ]]; then
        as_root systemctl disable --now --quiet "${services[@]}"
    fi
}

# need_debian_gdb NAME SUITE: that suite's gdb, as $cache/NAME/bin/gdb.
need_debian_gdb() {
    local dir=$cache/$1
    [[ -x $dir/bin/gdb ]] && return
    say "unpacking the gdb of Debian $2 into $dir"
    "$checkout/scripts/lib/debian-unpack" "$2" "$dir" gdb
}

# need_rocm SUITE PACKAGE...: these with that suite's ROCr and amd-dbgapi, under $cache/rocm-SUITE/root.
need_rocm() {
    local suite=$1 dir=$cache/rocm-$1
    shift
    [[ -e "$dir/bin/$*" ]] && return
    say "unpacking the ROCm of Debian $suite into $dir"
    "$checkout/scripts/lib/debian-unpack" "$suite" "$dir" "$*" amd-dbgapi-dev libhsa-runtime-dev "$@"
}

# need_wheels NAME REQUIREMENT...: these for the system's Python, with $cache/NAME as their prefix.
need_wheels() {
    local dir=$cache/$1
    shift
    [[ -d $dir ]] && return
    need_packages python3-pip
    say "installing $* into $dir"
    rm -rf "$dir.partial"
    /usr/bin/python3 -m pip install --quiet --no-deps --no-compile --root-user-action=ignore \
        --ignore-installed --prefix "$dir.partial" "$@"
    # Debian's pip adds this level.
    mv "$dir.partial/local" "$dir"
    rmdir "$dir.partial"
}

# Intel's compiler, disassembler and loader from Debian sid, under $cache/ocloc. Debian 12's are
# from 2022, and the tests use both.
need_ocloc() {
    local dir=$cache/ocloc
    [[ -e $dir/lib/libiga64.so.2 ]] && return
    say "unpacking the ocloc of Debian sid into $dir"
    "$checkout/scripts/lib/debian-unpack" sid "$dir" ocloc \
        intel-ocloc libigc2 libigdfcl2 libigc2-tools libze1
    ln -sf "$dir"/root/usr/bin/ocloc-* "$dir/root/usr/bin/ocloc"
    cp "$dir/bin/ocloc" "$dir/bin/iga64"
    mkdir -p "$dir/lib"
    ln -s ../root/usr/lib/x86_64-linux-gnu/libiga64.so.2 "$dir/lib"
}

# The first conda client on PATH, if there is one.
conda_client() {
    command -v micromamba || command -v mamba || command -v conda
}

# need_conda NAME PACKAGE: a package of conda-forge's, under $cache/NAME.
need_conda() {
    local dir=$cache/$1
    [[ -e $dir/conda-meta/history && -d $dir/bin ]] && return
    say "installing conda-forge's $2 into $dir"
    "$(conda_client)" create --quiet --yes --prefix "$dir" \
        --override-channels --channel conda-forge "$2" >/dev/null
}

# NVIDIA's compiler from PyPI, as $cache/nvcc/bin/nvcc. It needs no GPU and no driver.
need_nvcc() {
    local dir=$cache/nvcc
    [[ -x $dir/bin/nvcc ]] && return
    need_packages python3-pip
    say "installing nvcc 13.0 into $dir"
    rm -rf "$dir"
    /usr/bin/python3 -m pip install --quiet --no-deps --root-user-action=ignore --target "$dir" \
        nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
        nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
    # nvcc looks for its libraries in lib64.
    ln -s lib "$dir/nvidia/cu13/lib64"
    ln -s nvidia/cu13/bin "$dir/bin"
}

# need_amd_backend NAME: the LLVM of rocm-6.4, rocm-7.2 or rocm-10.0, from AMD's wheel on PyPI, as
# $cache/NAME/libLLVM.so. scripts/lib/amd-clang compiles with it.
need_amd_backend() {
    local dir=$cache/$1 wheel name
    [[ -d $dir ]] && return
    case $1 in
    rocm-6.4) wheel=rocm-llvm-python==6.4.4.555.43 ;;
    rocm-7.2) wheel=rocm-llvm-python==7.2.2.562.46 ;;
    rocm-10.0) wheel=rocm-bindings-compiler==10.0.0.0.1.2 ;;
    *) die "no wheel is known for $1" ;;
    esac
    need_packages python3-pip
    say "installing AMD's LLVM, $wheel, into $dir"
    rm -rf "$dir.partial"
    /usr/bin/python3 -m pip install --quiet --no-deps --no-compile --root-user-action=ignore \
        --target "$dir.partial/wheel" "$wheel"
    find "$dir.partial/wheel" \( -name librocmllvm.so -o -name libLLVM.so \) \
        -exec mv {} "$dir.partial/libLLVM.so" \;
    rm -r "$dir.partial/wheel"
    # 10.0 links to private copies of two compression libraries, which it never calls here.
    for name in librocm_sysdeps_{z,zstd}.so.1; do
        gcc -shared -x c /dev/null -o "$dir.partial/$name" -Wl,-soname,"$name" \
            -Wl,--version-script=<(echo 'AMDROCM_SYSDEPS_1.0 {};')
    done
    mv "$dir.partial" "$dir"
}

# compile_hip SOURCE OUTPUT [FLAG...]
compile_hip() {
    clang++-19 --offload-arch=gfx90a --rocm-device-lib-path="$device_libs" \
        -O0 -g "${@:3}" "$1" -o "$2" -lamdhip64
}

# Cargo's output directory, wherever the user's configuration puts it.
target_dir() {
    cargo metadata --no-deps --format-version 1 --manifest-path "$checkout/Cargo.toml" |
        sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# section COMMAND...: runs it under a heading.
section() {
    printf '\n==== %s\n' "$*"
    "$@" 2>&1
}

# report_on_gpu REPORT COMMAND...: builds $server, runs tests, and keeps their output.
report_on_gpu() {
    local report status=0
    report=$(realpath -m "$1")
    shift
    cd "$checkout" || return
    need_rust
    have gdb || die "gdb is not on PATH; install your distribution's"
    cargo build --locked
    server=$(target_dir)/debug/wavestub
    export WAVESTUB_TEST_GDBS=gdb WAVESTUB_TEST_TIMEOUT=60
    {
        section git describe --always --dirty || true
        section uname -rm
        section gdb --version
        "$@"
    } | tee "$report" || status=$?
    say "the report is in $report; it holds paths of this machine, so read it before you send it"
    return "$status"
}
