"""An installed Tranche does its main job, wherever it is put."""

import os
import re
import subprocess

from docs.manual import links
from support.packages import output_of, pack
from support.tranche import BUILD_DIR, processes_of

NOBODY = 65534

# One program works within its cap while another is stopped by its own.
MAIN_JOB = """
trap 'tranche shutdown' EXIT
tranche run --name chat --memory 3Gi -- tranche-demo 1024 | {
  read -r line && echo "$line"
  tranche run --memory 1Gi -- tranche-demo 4096
  tranche exec chat -- grep -m1 -o '/.*libtranche.so' /proc/self/maps
  tranche delete chat
}
"""


def assert_main_job(prefix, state_dir, **account):
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "TRANCHE_SIMULATE": "h100", "TRANCHE_STATE_DIR": str(state_dir)}
    env["TRANCHE_SYSLOG"] = f"{state_dir}/syslog.sock"
    works, stopped, library = output_of("bash", "-c", MAIN_JOB, env=env, cwd="/", **account).splitlines()[:3]
    assert works.startswith("sees a card of 3072 MiB")
    assert stopped.endswith("CUDA_ERROR_OUT_OF_MEMORY")
    assert library == f"{prefix}/lib/libtranche.so"
    assert processes_of(state_dir) == {}


def test_cmake_install(prefix, short_dir):
    assert_main_job(prefix, short_dir)


def test_tarball_needs_no_root_and_can_be_moved(short_dir, tmp_path):
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    if account:
        os.chown(short_dir, NOBODY, NOBODY)
    with pack("TGZ", tmp_path).open() as tarball:
        output_of("tar", "xz", stdin=tarball, cwd=short_dir, **account)
    (unpacked,) = short_dir.iterdir()
    assert_main_job(unpacked, short_dir / "state", **account)
    assert_main_job(unpacked.rename(short_dir / "my tools"), short_dir / "state", **account)


def test_link_to_the_program_finds_the_libraries(prefix, short_dir):
    (short_dir / "tranche").symlink_to(prefix / "bin" / "tranche")
    env = {"TRANCHE_SIMULATE": "none-such", "TRANCHE_STATE_DIR": str(short_dir / "state")}
    report = subprocess.run([short_dir / "tranche", "doctor"], env=env, capture_output=True, text=True, timeout=60)
    subprocess.run([short_dir / "tranche", "shutdown"], env=env, check=True, timeout=60)
    assert re.search(rf"guest library +ok +{prefix}/lib/libtranche.so", report.stdout)


def test_programs_need_only_glibc_and_name_no_build_directory(prefix):
    programs = [path for folder in ("bin", "lib") for path in (prefix / folder).rglob("*") if path.is_file()]
    programs = [path for path in programs if path.read_bytes().startswith(b"\x7fELF")]
    assert len(programs) >= 6
    for path in programs:
        needed = set(re.findall(r"NEEDED\s+(?!ld-linux)(\w+)", output_of("objdump", "-p", path)))
        assert needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s"}, path
        assert f"{BUILD_DIR}/lib".encode() not in path.read_bytes(), path


def test_links_of_the_installed_manual_work(prefix):
    targets = {path for page in (prefix / "share/doc/tranche").rglob("*.md") for path, _ in links(page)}
    assert len(targets) > 30
    assert [path for path in targets if not path.exists()] == []
