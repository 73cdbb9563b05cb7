"""A real Kubernetes cluster of one node, in namespaces from which it can reach nothing else."""

import http.client
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .images import CHART_IMAGE, POD_IMAGE, write_images

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRANCHE_BUILD_DIR", ROOT / "build"))
TOOLS = Path(os.environ.get("TRANCHE_CLUSTER_TOOLS", ROOT / "build-cluster"))
CHART = ROOT / "deploy/helm/tranche"
NODE = "gpu-node"
DRA = "/apis/resource.k8s.io/v1"
PLUGINS_USER = "system:serviceaccount:tranche:tranche-node"

Object = dict[str, Any]
Value = TypeVar("Value")


def obstacle() -> str | None:
    """Why no cluster can start here."""
    if os.geteuid() != 0:
        return "a cluster needs root"
    if not (TOOLS / "ready").exists():
        return "Kubernetes is not installed: make test-cluster"
    if not (BUILD / "bin/tranche-kube").exists():
        return "tranche-kube is not built"
    return None if Path("/sys/fs/cgroup/memory").is_dir() else "the test cluster needs cgroup v1"


def until(what: str, attempt: Callable[[], Value | None], seconds: float = 60) -> Value:
    deadline = time.monotonic() + seconds
    while not (value := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not in {seconds} s: {what}")
        time.sleep(0.2)
    return value


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Cluster:
    def __init__(self, *, gates: bool = True, cdi: bool = True, resync: str = "1m") -> None:
        """The kubelet tries a claim that it could not prepare again only after `resync`."""
        self.directory = Path(tempfile.mkdtemp(prefix="tranche-k8s-"))
        self.state = self.directory / "state"
        self.env = {
            "PATH": f"{TOOLS}/bin:/usr/sbin:/usr/bin",
            "HOME": str(self.directory),
            "KUBECONFIG": str(self.directory / "kubeconfig"),
            "GATES": f"DRAConsumableCapacity={gates},DRAPartitionableDevices={gates}",
        }
        for name in ("logs", "images", "cni", "io"):
            (self.directory / name).mkdir()
        write_images(self.directory / "images", BUILD)
        self._write_credentials()
        self._write_settings(resync)
        self.configure_runtime(cdi=cdi)
        self._cgroups = _make_cgroups(self.directory.name)
        enter = 'for group; do echo $$ > "$group/cgroup.procs"; done; exec unshare'
        namespaces = "--pid --fork --kill-child --mount-proc --net --uts --ipc --cgroup"
        script = f'{enter} {namespaces} bash "$0"'
        with (self.directory / "logs/boot.log").open("w") as log:
            self._boot = subprocess.Popen(
                ["sh", "-c", script, Path(__file__).with_name("boot.sh"), *self._cgroups],
                cwd=self.directory,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        try:
            until("the node is ready", self._is_ready, 180)
            self.admit_node(NODE, {"tranche/enabled": "true"})
        except BaseException:
            self.close()
            raise

    def _write(self, name: str, content: Object) -> None:
        (self.directory / name).write_text(json.dumps(content))

    def _write_credentials(self) -> None:
        certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=cluster"
        files = "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
        command = ["openssl", *certificate.split(), *files.split()]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)
        token = secrets.token_hex()
        (self.directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(self.directory / "server.crt")}
        self._write(
            "kubeconfig",
            {
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "admin", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
                "current-context": "test",
            },
        )

    def _write_settings(self, resync: str) -> None:
        rules = [{"level": "Metadata", "users": [PLUGINS_USER], "omitStages": ["RequestReceived"]}]
        self._write("audit.json", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
        # It only makes the node ready. Pods use the node's network.
        self._write("cni/none.conflist", {"cniVersion": "1.0.0", "name": "none", "plugins": [{"type": "loopback"}]})
        self._write(
            "kubelet.json",
            {
                "apiVersion": "kubelet.config.k8s.io/v1beta1",
                "kind": "KubeletConfiguration",
                "address": "127.0.0.1",
                "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
                "authorization": {"mode": "AlwaysAllow"},
                "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
                "cgroupDriver": "cgroupfs",
                "crashLoopBackOff": {"maxContainerRestartPeriod": "1s"},
                "evictionHard": {"memory.available": "100Mi"},
                "failSwapOn": False,
                "featureGates": {"KubeletCrashLoopBackOffMax": True},
                "imageGCHighThresholdPercent": 100,
                "makeIPTablesUtilChains": False,
                "nodeStatusUpdateFrequency": "1s",
                "oomScoreAdj": 0,
                "podLogsDir": str(self.directory / "logs/pods"),
                "syncFrequency": resync,
                "volumePluginDir": "/run/flex",
            },
        )

    def configure_runtime(self, *, cdi: bool) -> None:
        """For containerd's next start."""
        cri = 'plugins."io.containerd.grpc.v1.cri"'
        lines = [
            "version = 2",
            f'root = "{self.directory}/containerd"',
            'disabled_plugins = ["io.containerd.internal.v1.opt"]',
            f'{cri}.sandbox_image = "{POD_IMAGE}"',
            f"{cri}.enable_cdi = {json.dumps(cdi)}",
            f"{cri}.restrict_oom_score_adj = true",
            f"{cri}.disable_apparmor = true",
            f'{cri}.cni.conf_dir = "{self.directory}/cni"',
            'plugins."io.containerd.nri.v1.nri".disable = false',
        ]
        (self.directory / "containerd.toml").write_text("\n".join(lines))

    def _is_ready(self) -> bool:
        if self._boot.poll() is not None:
            raise RuntimeError((self.directory / "logs/boot.log").read_text())
        try:
            self.get("/api/v1/namespaces/default/serviceaccounts/default")
            return self.condition("Ready").get("status") == "True"
        except (OSError, Refusal):
            return False

    def close(self) -> None:
        self._boot.communicate(timeout=60)
        for group in self._cgroups:
            until(f"{group} is empty", partial(_remove_cgroup, group))
        if kept := os.environ.get("TRANCHE_CLUSTER_LOGS"):
            shutil.copytree(self.directory / "logs", Path(kept) / self.directory.name)
        shutil.rmtree(self.directory)

    def call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        user: str | None = None,
        socket_path: Path | None = None,
    ) -> str:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(120)
            connection.sock.connect(str(socket_path or self.directory / "api.sock"))
            headers |= {"Impersonate-User": user} if user else {}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 300:
            raise Refusal(response.status, text)
        return text

    def get(self, path: str) -> Object:
        found: Object = json.loads(self.call("GET", path))
        return found

    def items(self, path: str) -> list[Object]:
        return list(self.get(path)["items"])

    def condition(self, kind: str) -> Object:
        conditions = self.get(f"/api/v1/nodes/{NODE}")["status"].get("conditions", [])
        return next((one for one in conditions if one["type"] == kind), {})

    def admit_node(self, name: str, labels: dict[str, str]) -> None:
        """Also lifts a new node's taint. The controller for that is off, for the sake of nodes with no kubelet."""
        self.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}, "spec": {"taints": None}})

    def _first_process(self) -> str:
        found = subprocess.run(["pgrep", "--parent", str(self._boot.pid)], capture_output=True, text=True, check=True)
        return found.stdout.strip()

    def root(self) -> Path:
        """The node's files."""
        return Path("/proc", self._first_process(), "root")

    def restart(self, part: str) -> None:
        """Kills one that boot.sh keeps."""
        file = self.directory / f"{part}.pid"
        pid = file.read_text()
        self.run("kill", "-KILL", pid.strip())
        until(f"{part} runs again", lambda: file.read_text() not in ("", pid))

    def command(self, *words: str | Path) -> list[str | Path]:
        """One that runs in the cluster's namespaces."""
        return ["nsenter", "--target", self._first_process(), "--net", "--mount", "--pid", "--uts", "--ipc", *words]

    def run(self, *words: str | Path, text: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            self.command(*words), env=self.env, input=text, capture_output=True, text=True, timeout=180
        )
        if check and done.returncode != 0:
            raise RuntimeError(f"{words}: {done.stdout}{done.stderr}")
        return done

    def install(self, values: Object, *, wait: bool = True) -> None:
        """Installs or upgrades the chart, and waits for the plugin that it now describes."""
        usual = {
            "image": {"repository": CHART_IMAGE},
            "host": {"stateDirectory": str(self.state)},
            "hostNetwork": True,
            "apiServer": {"host": "127.0.0.1", "port": 6443},
            "metrics": {"listen": "127.0.0.1"},
        }
        helm = ["helm", "upgrade", "--install", "--create-namespace", "-n", "tranche", "tranche", str(CHART), "-f", "-"]
        self.run(*helm, text=json.dumps(usual | values))
        if wait:
            until("the plugin is ready", self.is_rolled_out)

    def is_rolled_out(self) -> bool:
        found = self.get("/apis/apps/v1/namespaces/tranche/daemonsets/tranche-node")
        status = found["status"]
        current = status.get("observedGeneration") == found["metadata"]["generation"]
        return bool(current and status.get("updatedNumberScheduled") == status.get("numberAvailable") == 1)

    def own_pods(self, component: str) -> list[Object]:
        return self.items(f"/api/v1/namespaces/tranche/pods?labelSelector=app.kubernetes.io/component%3D{component}")

    def fetch(self, url: str) -> str:
        """From one of the node's own ports, whose certificates are self-signed."""
        script = "print(urllib.request.urlopen(sys.argv[1], context=ssl._create_unverified_context()).read().decode())"
        return self.run(sys.executable, "-c", f"import ssl, sys, urllib.request; {script}", url).stdout

    def plugins_log(self) -> str:
        """Of its latest container."""
        logs = (self.directory / "logs/pods").glob("tranche_tranche-node-*/plugin/*.log")
        return max(logs, key=lambda path: path.stat().st_mtime).read_text()

    def plugins_requests(self) -> list[Object]:
        """From the API server's audit log."""
        return [json.loads(line) for line in (self.directory / "logs/audit.jsonl").read_text().splitlines()]


def _make_cgroups(name: str) -> list[Path]:
    """Below this process's own, so that its limits hold for the cluster too."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, own = line.split(":", 2)
        parent = Path("/sys/fs/cgroup", controller.removeprefix("name=") or "unified", own.lstrip("/"))
        groups.append(parent / name)
        groups[-1].mkdir()
        for setting in ("cpuset.cpus", "cpuset.mems") if controller == "cpuset" else ():
            (groups[-1] / setting).write_text((parent / setting).read_text())
    return groups


def _remove_cgroup(group: Path) -> bool:
    try:
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)
    except OSError:
        return False
    return True
