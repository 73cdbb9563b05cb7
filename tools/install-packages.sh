#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing for one of the purposes below, by default `build`.
set -eu

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu, so no packages are installed; docs/development.md lists what is needed." >&2
  exit 0
fi

# Debian 12's default Boost is older than the 1.81 that the HTTP server needs.
boost=libboost-dev
if grep -q '^VERSION_CODENAME=bookworm' /etc/os-release; then boost=libboost1.81-dev; fi

# Debian 12 also has LLVM 22, which lints and builds with sanitizers in a fraction of the time that its defaults take.
tidy=clang-tidy
sanitizers=
if grep -q '^VERSION_CODENAME=bookworm' /etc/os-release; then
  tidy=clang-tidy-22
  sanitizers="clang-22 libclang-rt-22-dev llvm-22"
fi

# Ubuntu has Chromium only as a snap, so there the dashboard's tests skip unless it has been installed by hand.
browser=
if grep -q '^ID=debian' /etc/os-release; then browser="chromium chromium-driver fonts-dejavu-core"; fi

case "${1:-build}" in
  build) wanted="make g++ cmake ninja-build ccache $boost libsqlite3-dev nlohmann-json3-dev libyaml-cpp-dev libcli11-dev
                 libjs-chart.js libfmt-dev libssl-dev libgtest-dev libgmock-dev librapidcheck-dev
                 pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler python3-venv ca-certificates" ;;
  test) wanted="podman crun podman-compose musl-tools prometheus zsh fish groff-base dpkg-dev file git curl sqlite3 openssl $browser" ;;
  package) wanted="dpkg-dev file" ;;
  fresh) wanted="debootstrap git" ;;
  lint) wanted="clang-format $tidy git eslint node-typescript" ;;
  sanitize) wanted=$sanitizers ;;
  cluster) wanted="iproute2 procps openssl" ;;
  # Not in `test`, since a machine that runs without systemd or Slurm should not get them unasked.
  ci) wanted="systemd iproute2 procps slurmctld slurmd slurm-client" ;;
  *) echo "usage: $0 [build|test|package|fresh|lint|sanitize|cluster|ci]" >&2; exit 2 ;;
esac

missing=
for package in $wanted; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing" >&2
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
