#!/usr/bin/env bash
# Bootstraps Debian 12 into DIRECTORY, and there does what the README and the guide to installing say: first with only the
# packages of this build, then from a clone of HEAD. It needs root, debootstrap and the network. MIRROR names Debian's.
# Usage: fresh.sh DIRECTORY PACKAGES_DIRECTORY
set -euo pipefail

if [ "${1:-}" = --inside ]; then
  main_job() {
    local printed
    printed=$(runuser -u user -- sh -c 'export TRANCHE_SIMULATE=h100; cd /
      "$0/tranche" run --memory 1Gi -- "$0/tranche-demo" 4096; "$0/tranche" shutdown' "$1")
    echo "$1: $printed"
    [[ $printed == *CUDA_ERROR_OUT_OF_MEMORY ]]
  }
  useradd --create-home user
  apt-get install -y -qq /given/tranche_*.deb
  main_job /usr/bin
  apt-get purge -y -qq tranche
  runuser -u user -- sh -c 'mkdir ~user/tranche && tar -xzf /given/tranche-*.tar.gz --strip-components=1 -C ~user/tranche'
  main_job ~user/tranche/bin

  apt-get install -y -qq --no-install-recommends git make >/dev/null
  git clone -q file:///given/tranche.git /root/tranche
  cd /root/tranche
  make run
  make test
  make install
  make install HOME=/home/user 'PREFIX=~/.local'
  cd / && rm -r /root/tranche
  main_job /usr/local/bin
  main_job ~user/.local/bin
  exit
fi

root=$(realpath -m "$1")
packages=$(realpath "$2")
[ ! -e "$root" ] || { echo "$root is in the way; remove it" >&2; exit 2; }
debootstrap --variant=minbase bookworm "$root" ${MIRROR:+"$MIRROR"} >/dev/null
mkdir "$root/given" "$root/old"
cp "$0" "$packages"/tranche_*.deb "$packages"/tranche-*.tar.gz "$root/given"
git clone -q --bare "$(git rev-parse --show-toplevel)" "$root/given/tranche.git"
cp /etc/hosts "$root/etc"
# A site's own certificate authorities, for a proxy in front of the package indexes.
mkdir -p "$root/usr/local/share" && cp -r /usr/local/share/ca-certificates "$root/usr/local/share" 2>/dev/null || true

unshare --mount --pid --fork --kill-child bash -ec '
  mount --bind "$0" "$0" && cd "$0"
  mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys && mount -t tmpfs tmpfs dev/shm
  pivot_root . old && umount --lazy /old
  env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt bash /given/fresh.sh --inside
  exit' "$root"
rm -rf --one-file-system "$root"
echo "fresh Debian 12: all passed"
