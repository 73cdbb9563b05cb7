"""Images made of this machine's own files, so that no registry is needed."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from collections.abc import Iterable
from pathlib import Path

CHART_IMAGE = "localhost/tranche"
POD_IMAGE = "localhost/probe:1"


def libraries_of(programs: Iterable[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    return {path: Path(path) for path in re.findall(r"(/(?:usr/)?lib\S+) \(0x", listing)}


def write_image(path: Path, tags: list[str], files: dict[str, Path], search_path: str) -> None:
    """As `docker save` would."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        for inside, source in files.items():
            tar.add(source, inside)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": [f"PATH={search_path}"], "Cmd": ["sleep", "infinity"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer.getvalue()).hexdigest()]},
    }
    members = {
        "manifest.json": json.dumps([{"Config": "config", "RepoTags": tags, "Layers": ["layer"]}]).encode(),
        "config": json.dumps(config).encode(),
        "layer": layer.getvalue(),
    }
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def write_images(directory: Path, build: Path) -> None:
    """The chart's, laid out as in deploy/image and with two tags, and one for pods that has nothing of Tranche's."""
    libraries = [path for path in (build / "lib").rglob("*") if path.is_file()]
    own = [build / "bin/tranche", build / "bin/tranche-kube", *libraries]
    files = {f"/opt/tranche/{path.relative_to(build)}": path for path in own} | libraries_of(own)
    write_image(directory / "chart.tar", [f"{CHART_IMAGE}:0.1.0", f"{CHART_IMAGE}:next"], files, "/opt/tranche/bin")

    programs = {f"/bin/{name}": Path(shutil.which(name) or name) for name in ("sh", "env", "sleep")}
    programs["/bin/probe"] = build / "test-bin/container_probe"
    write_image(directory / "pod.tar", [POD_IMAGE], programs | libraries_of([*programs.values(), *libraries]), "/bin")
