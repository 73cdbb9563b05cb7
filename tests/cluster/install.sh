#!/usr/bin/env bash
# Unpacks what the cluster tests run into a directory, and installs nothing on the machine. Usage: install.sh DIRECTORY
set -euo pipefail
tools=$(realpath -m "$1")
[ ! -e "$tools/ready" ] || exit 0
if ! command -v micromamba >/dev/null || ! grep -q '^ID=debian' /etc/os-release; then
  echo "The cluster tests need Debian and micromamba, and will be skipped." >&2
  exit 0
fi
rm -rf "$tools"
micromamba create -q -y -p "$tools" -c conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm runc

# Debian 12's containerd has no CDI, so this takes Debian 13's, from the same mirror and with lists of its own.
work=$tools/debian
mkdir -p "$work/lists/partial" "$work/parts"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
  -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
"${apt[@]}" update
cd "$work"
"${apt[@]}" download containerd etcd-server
for package in ./*.deb; do dpkg-deb --extract "$package" files; done
mv files/usr/bin/* "$tools/bin"
rm -rf "$work"
touch "$tools/ready"
