"""Pods whose containers run a CUDA program that a test can talk to."""

import itertools
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from .cluster import BUILD, DRA, NODE, Cluster, Object, Refusal, until
from .images import POD_IMAGE

MiB, GiB = 1 << 20, 1 << 30
OUT_OF_MEMORY = 2
REPORTED_LINES = 100
SCHEDULER = "system:serviceaccount:kai-scheduler:binder"
NVIDIAS = "resource.nvidia.com/v1beta1"

_numbers = itertools.count()


def request(name: str = "gpu", *, index: int | None = 0, profile: str = "", **capacity: str) -> Object:
    facts = 'device.attributes["gpu.nvidia.com"]'
    selectors = (
        [f'{facts}.profile == "{profile}"'] if profile else [] if index is None else [f"{facts}.index == {index}"]
    )
    exactly: Object = {
        "deviceClassName": "mig.nvidia.com" if profile else "gpu.nvidia.com",
        "selectors": [{"cel": {"expression": expression}} for expression in selectors],
    }
    return {"name": name, "exactly": exactly | ({"capacity": {"requests": capacity}} if capacity else {})}


def claim_spec(*requests: Object, config: tuple[Object, ...] = ()) -> Object:
    opaque = [{"opaque": {"driver": "gpu.nvidia.com", "parameters": parameters}} for parameters in config]
    return {"devices": {"requests": list(requests), "config": opaque}}


def pod_spec(*containers: Object, **more: Any) -> Object:
    usual = {"hostNetwork": True, "dnsPolicy": "Default", "automountServiceAccountToken": False}
    return usual | {"terminationGracePeriodSeconds": 1, "containers": list(containers)} | more


class Probe:
    """tests/containers/programs/probe.cpp, through two files in a directory of the host's."""

    def __init__(self, stem: Path) -> None:
        self.input, self.output = stem.with_suffix(".in"), stem.with_suffix(".out")
        os.mkfifo(self.input)
        self.output.touch()
        for path in (self.input, self.output):
            path.chmod(0o666)

    def command(self, prefix: str = "") -> list[str]:
        return ["sh", "-c", f"exec {prefix} /bin/probe <>/io/{self.input.name} >/io/{self.output.name} 2>&1"]

    def line(self, number: int) -> Object:
        lines = until(f"{self.output.name} has an answer", lambda: self.output.read_text().split("\n")[number:-1])
        if not lines[0].startswith("{"):
            raise RuntimeError(lines[0])
        answer: Object = json.loads(lines[0])
        return answer

    def has_started(self) -> bool:
        return bool(self.output.read_text())

    def start(self) -> Object:
        """What it saw once it had a context."""
        return self.line(0)

    def allocate(self, mib: int) -> Object:
        self.start()
        number = self.output.read_text().count("\n")
        with open(os.open(self.input, os.O_WRONLY | os.O_NONBLOCK), "w") as pipe:
            pipe.write(f"{mib}\n")
        return self.line(number)

    def cap(self) -> int:
        """The size that it sees now, once it has been refused more than that and given a little."""
        total: int = self.allocate(2)["total"]
        refused, given = self.allocate(total // MiB), self.allocate(2)
        if (refused["code"], given["code"]) != (OUT_OF_MEMORY, 0):
            raise RuntimeError(f"no cap: {refused}, {given}")
        return total


class Space:
    """A namespace of a test's own."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.name = f"team-{next(_numbers)}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self._execs: list[subprocess.Popen[bytes]] = []
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        until("it has its account", lambda: cluster.items(f"{self.path}/serviceaccounts"))

    def claim(self, name: str, *requests: Object, config: tuple[Object, ...] = ()) -> None:
        body = {"metadata": {"name": name}, "spec": claim_spec(*requests, config=config)}
        self.cluster.call("POST", f"{DRA}/namespaces/{self.name}/resourceclaims", body)

    def probe(self) -> Probe:
        return Probe(self.cluster.directory / "io" / f"probe{next(_numbers)}")

    def container(self, name: str, probe: Probe, resources: Object | None = None) -> Object:
        return {
            "name": name,
            "image": POD_IMAGE,
            "command": probe.command(),
            "resources": resources or {},
            "volumeMounts": [{"name": "io", "mountPath": "/io"}],
            "securityContext": {"runAsUser": 1000 + next(_numbers), "capabilities": {"drop": ["ALL"]}},
        }

    def create(
        self, name: str, *containers: Object, annotations: Object | None = None, user: str | None = None, **more: Any
    ) -> None:
        volumes = [{"name": "io", "hostPath": {"path": str(self.cluster.directory / "io")}}]
        metadata = {"name": name, "annotations": annotations or {}}
        body = {"metadata": metadata, "spec": pod_spec(*containers, volumes=volumes, **more)}
        self.cluster.call("POST", f"{self.path}/pods", body, user)

    def on_claim(self, name: str, claim: str, **more: Any) -> Probe:
        probe = self.probe()
        container = self.container("main", probe, {"claims": [{"name": "gpu"}]})
        self.create(name, container, resourceClaims=[{"name": "gpu", "resourceClaimName": claim}], **more)
        return probe

    def claiming(self, name: str, *requests: Object, config: tuple[Object, ...] = (), **more: Any) -> Probe:
        self.claim(name, *requests, config=config)
        return self.on_claim(name, name, **more)

    def on_replicas(self, name: str, count: int = 1, resource: str = "nvidia.com/gpu", **more: Any) -> Probe:
        probe = self.probe()
        self.create(name, self.container("main", probe, {"limits": {resource: count}}), **more)
        return probe

    def annotated(self, name: str, settings: dict[str, str]) -> Probe:
        """As KAI leaves a pod. The keys are what follows the container's name."""
        probe = self.probe()
        annotations = {f"nvidia.com/container.main.{key}": value for key, value in settings.items()}
        self.create(name, self.container("main", probe), annotations=annotations, user=SCHEDULER, nodeName=NODE)
        return probe

    def exec(self, pod: str, prefix: str = "") -> Probe:
        probe = self.probe()
        words = self.cluster.command("kubectl", "exec", "-n", self.name, pod, "--", *probe.command(prefix))
        quiet = subprocess.DEVNULL
        self._execs.append(subprocess.Popen(words, env=self.cluster.env, stdout=quiet, stderr=quiet))
        return probe

    def pod(self, name: str) -> Object:
        return self.cluster.get(f"{self.path}/pods/{name}")

    def annotate(self, name: str, annotations: Object, user: str | None = None) -> None:
        self.cluster.call("PATCH", f"{self.path}/pods/{name}", {"metadata": {"annotations": annotations}}, user)

    def delete(self, name: str, *, force: bool = False) -> None:
        self.cluster.call("DELETE", f"{self.path}/pods/{name}", {"gracePeriodSeconds": 0} if force else None)

    def event(self, pod: str, reason: str, words: str = "") -> str:
        def found() -> str | None:
            events = self.cluster.items(
                f"{self.path}/events?fieldSelector=involvedObject.name%3D{pod},reason%3D{reason}"
            )
            return next((event["message"] for event in events if words in event["message"]), None)

        return until(f"{pod} has the event {reason}: {words}", found)

    def partitions(self) -> list[Object]:
        return [one for one in partitions(self.cluster) if one["metadata"]["tenant"] == self.name]

    def partition(self, pod: str) -> Object:
        (found,) = [one for one in self.partitions() if one["spec"]["pod"]["name"] == pod]
        return found

    def state(self) -> dict[str, str]:
        """What would explain a failure, by its title. A part that does not answer gives its error."""
        cluster = self.cluster
        answers = {
            "pods, claims and events": cluster.run(
                "kubectl", "get", "pods,resourceclaims,events", "-n", self.name, check=False
            ),
            "partitions": tranche(cluster, "get", "partitions", check=False),
            "the daemon's events": tranche(cluster, "get", "events", check=False),
        }
        texts = {title: answer.stdout + answer.stderr for title, answer in answers.items()}
        texts["the plugin's log"] = cluster.plugins_log()
        return {title: "".join(text.splitlines(keepends=True)[-REPORTED_LINES:]) for title, text in texts.items()}

    def close(self) -> None:
        for kind in ("deployments", "statefulsets"):
            self.cluster.call("DELETE", f"/apis/apps/v1/namespaces/{self.name}/{kind}")
        self.cluster.call("DELETE", f"{self.path}/pods", {"gracePeriodSeconds": 0})
        for process in self._execs:
            process.wait(60)


def tranche(cluster: Cluster, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    """The command line, on the node."""
    simulated = (cluster.state / "tenure").read_text().split()[1]
    variables = [f"TRANCHE_STATE_DIR={cluster.state}", f"TRANCHE_SIMULATE={simulated}"]
    return cluster.run("env", *variables, BUILD / "bin/tranche", *words, check=check)


def partitions(cluster: Cluster) -> list[Object]:
    return list(json.loads(cluster.call("GET", "/api/v1/partitions", socket_path=cluster.state / "api.sock"))["items"])


def leftovers(cluster: Cluster) -> list[str]:
    """What pods have on the node."""
    try:
        names = [one["metadata"]["name"] for one in partitions(cluster)]
    except (OSError, Refusal):
        return ["the daemon does not answer"]
    directories = [cluster.state / "partitions", cluster.root() / "run/cdi"]
    return names + [str(path) for directory in directories if directory.exists() for path in directory.iterdir()]
