# shellcheck shell=bash disable=SC2034
# What the scripts share: installing what is missing, and building. Debian's packages go where apt puts them.
# Everything else goes into one folder outside the checkout, $WEFT_TOOLS, which is safe to delete.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${WEFT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-dev}
venv=$tools/venv

say() { printf '\n== %s\n' "$*"; }
have() { command -v "$1" >/dev/null; }

# debian_packages NAME...
debian_packages() {
    if ! have apt-get; then
        echo "There is no apt-get here, so going on as if these were installed: $*" >&2
        return
    fi
    local name missing=() as_root=()
    for name; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        if ! have sudo; then
            echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
            exit 1
        fi
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq || echo "Going on with the package lists as they are." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# debian_unpacked FOLDER NAME is for a package whose installation would start a server.
debian_unpacked() {
    [[ -d $1/usr ]] && return
    have apt-get && mkdir -p "$1" && (cd "$1" && apt-get download -qq "$2" && dpkg-deb -x "$2"_*.deb . && rm "$2"_*.deb)
}

# What weft needs to build and to compile kernels. A machine with a ROCm of its own keeps that one.
build_packages=(gcc g++ libc6-dev cmake ninja-build pkg-config
    libuv1-dev liblmdb-dev libjansson-dev libsodium-dev libhiredis-dev libdlpack-dev)
rocm_packages=(libamdhip64-dev libamd-comgr-dev rocm-device-libs hipcc)
if [[ -n ${WEFT_HIPRTC:-} || -d ${ROCM_PATH:-/opt/rocm} ]]; then
    rocm_packages=()
fi

# conda_packages FOLDER SPEC... fails where there is no micromamba, or the packages cannot be had.
conda_packages() {
    local folder=$1
    shift
    [[ $(cat "$folder/.complete" 2>/dev/null) == "$*" ]] && return
    have micromamba || return
    say "Installing $* from conda-forge into $folder"
    rm -rf "$folder"
    micromamba create -q -y -p "$folder" --override-channels -c conda-forge "$@" && echo "$*" >"$folder/.complete"
}

# Unpacks ROCm 7 from Debian experimental into $tools/rocm-7, with what it needs of forky, a C library included.
# It has apt lists of its own, and changes nothing outside that folder. It fails where that cannot be done.
rocm7=$tools/rocm-7/usr
rocm7_packages() {
    local folder=$tools/rocm-7 work=$tools/rocm-7/apt mirror file
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg
    local wanted=(libhiprtc7 libamdhip64-7 libamd-comgr3 libhsa-runtime64-1)
    [[ $(uname -m) == x86_64 && -f $keys ]] && have apt-get || return
    debian_packages patchelf
    [[ -f $folder/.complete ]] && return
    say "Installing ROCm 7 from Debian experimental into $folder"
    rm -rf "$folder"
    mkdir -p "$work"/{lists/partial,archives/partial,none}
    touch "$work/status"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
    printf "deb [signed-by=$keys] %s %s main\n" "$mirror" forky "$mirror" experimental >"$work/sources.list"
    printf 'Package: %s\nPin: release a=experimental\nPin-Priority: 900\n' "${wanted[*]}" >"$work/preferences"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none"
        -o "Dir::State=$work" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
        -o "Dir::Etc::Preferences=$work/preferences" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update &&
        "${apt[@]}" install -y --download-only --no-install-recommends "${wanted[@]}" &&
        (cd "$work/archives" && "${apt[@]}" download libamdhip64-dev/experimental) || return
    for file in "$work"/archives/*.deb; do dpkg -x "$file" "$folder" || return; done
    ln -s x86_64-linux-gnu "$rocm7/lib/lib" # libLLVM looks in $ORIGIN/../lib
    rm -rf "$work"
    touch "$folder/.complete"
}

# Makes $venv: the pinned tools, on top of a Python that has PyTorch. PyPI's PyTorch brings gigabytes of CUDA
# libraries, so it comes from conda-forge (170 MB) or, without micromamba, from Debian.
python_tools() {
    local base=$tools/pytorch/bin/python wanted
    if ! conda_packages "$tools/pytorch" python=3.12 'pytorch=2.10.0=cpu_generic*' numpy=2; then
        debian_packages python3-venv python3-dev python3-numpy python3-torch
        base=/usr/bin/python3
    fi
    wanted=$(echo "$base" && cat scripts/requirements.txt)
    [[ $(cat "$venv/.complete" 2>/dev/null) == "$wanted" ]] && return
    say "Installing scripts/requirements.txt into $venv"
    "$base" -m venv --clear --system-site-packages "$venv"
    "$venv/bin/python" -m pip install -q --no-compile -r scripts/requirements.txt
    # The tests read one file of it, which needs none of the large packages that it depends on.
    "$venv/bin/python" -m pip install -q --no-compile --no-deps autoawq==0.2.7.post3
    echo "$wanted" >"$venv/.complete"
}

# build FOLDER CMAKE_OPTION...
build() {
    local folder=$1 generator=()
    shift
    [[ -f $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    say "Building in $folder/"
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
    cmake --build "$folder" --parallel "$(nproc)"
}
