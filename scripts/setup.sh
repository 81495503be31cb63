# Shared by the scripts here: moves to the top of the checkout, installs packages and configures.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}
build_packages=(g++ cmake ninja-build ccache libtbb-dev zlib1g-dev libzip-dev nlohmann-json3-dev
  libjpeg-dev libpng-dev libstb-dev libexif-dev libcsv-dev libfast-float-dev libprotozero-dev libeigen3-dev)
test_packages=("${build_packages[@]}" git clang pkg-config libgtest-dev libgmock-dev libbenchmark-dev libdlpack-dev
  libopenblas-dev libpcre2-dev libsndfile1-dev libopenmpi-dev openmpi-bin)
test_packages+=(gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib g++-aarch64-linux-gnu
  picolibc-aarch64-linux-gnu qemu-system-arm qemu-user googletest dataset-fashion-mnist)

# Installs those of the packages that are missing. Without apt-get it names them, and goes on if the build tools are
# there.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "Packages are installed only where there is apt-get. Here, install the equivalents of: $*" >&2
    for tool in "${CXX:-c++}" cmake ninja; do
      command -v "$tool" >/dev/null || { echo "$tool is missing." >&2 && exit 1; }
    done
    return
  fi

  local missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if command -v "${apt[0]}" >/dev/null; then
    "${apt[@]}" update || true # One unreachable source need not stop the installation.
    # Another release of Debian or Ubuntu may lack a package, and the build then says what it leaves out.
    local known=()
    for package in "${missing[@]}"; do
      if apt-cache show "$package" &>/dev/null; then known+=("$package"); else echo "apt-get has no $package" >&2; fi
    done
    "${apt[@]}" install -y --no-install-recommends "${known[@]}" && return
  fi
  echo "Could not install them. As root, run: apt-get update && apt-get install ${missing[*]}" >&2
  exit 1
}

# configure PRESET FOLDER [OPTION ...]. It starts afresh where another generator made the folder.
configure() {
  if [[ -f $2/build.ninja ]]; then cmake --preset "$1" "${@:3}"; else cmake --preset "$1" --fresh "${@:3}"; fi
}
