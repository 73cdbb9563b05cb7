"""What `proxy` and `flood` run: a mock engine, and in front of it the gateway or nginx."""

import json
import os
import re
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.harness.bench import Bench
from benchmarks.harness.daemon import TrancheDaemon
from benchmarks.harness.process import BenchmarkError, has_ended, output_of, stat_fields, tail, wait_until
from benchmarks.serving.site import free_ports

MODEL = "mock"
EXIT_TIMEOUT_S = 30

# As an operator would set it up for streams. nginx would otherwise close a connection after 1,000 requests.
NGINX_CONFIG = """
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections {connections}; }}
http {{
  access_log off;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  keepalive_requests 1000000;
  upstream engine {{
    server 127.0.0.1:{upstream};
    keepalive 1024;
    keepalive_requests 1000000;
  }}
  server {{
    listen 127.0.0.1:{port} backlog=4096 {ssl};
    {certificate}
    ssl_protocols TLSv1.2 TLSv1.3;
    location / {{
      proxy_pass {scheme}://engine;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $host;
      proxy_buffering off;
      proxy_buffer_size {read_kib}k;
      proxy_buffers 8 {read_kib}k;
      proxy_read_timeout 10m;
      proxy_ssl_protocols TLSv1.3;
    }}
  }}
}}
"""


@dataclass(frozen=True)
class Proxy:
    port: int
    pid: int  # of the process that carries the streams
    tokens: Mapping[str, str] = field(default_factory=dict)

    def token_of(self, tenant: str) -> str:
        """nginx passes on any."""
        return self.tokens.get(tenant, "x" * 64)


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[str]
    log: Path

    def failure(self) -> BenchmarkError:
        return BenchmarkError(f"{self.name} ended with status {self.process.wait()}:\n{tail(self.log)}")

    def confirm_running(self) -> None:
        if self.process.poll() is not None:
            raise self.failure()

    def read_line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise self.failure()


def find_nginx() -> str:
    if found := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"):
        return found
    raise BenchmarkError("nginx is the baseline, and it is not installed; on Debian or Ubuntu: apt-get install nginx")


def allow_descriptors(count: int) -> None:
    """For this process and all that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise BenchmarkError(f"a proxy needs {count} open files, and `ulimit -Hn` allows {hard}; raise it")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def _child_of(parent: int) -> int | None:
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int(stat_fields(pid)[1]) == parent:
                return pid
    return None


class Rig:
    def __init__(self, bench: Bench, most_streams: int) -> None:
        self.bench = bench
        self._nginx = find_nginx()
        # Two for each stream, and some that are idle.
        self._connections = 2 * most_streams + 2048
        allow_descriptors(self._connections + 128)
        bench.raw["nginx"] = subprocess.run([self._nginx, "-v"], capture_output=True, text=True).stderr.strip()
        self._engine = self.compile("proxy_engine")

    def compile(self, name: str) -> str:
        binary = str(self.bench.scratch / name)
        output_of(["c++", "-std=c++20", "-O2", "-o", binary, str(Path(__file__).with_name(f"{name}.cpp"))])
        return binary

    def certificate(self) -> Certificate:
        made = Certificate(self.bench.scratch / "certificate.pem", self.bench.scratch / "key.pem")
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost"]
        output_of(["openssl", "req", "-x509", *kind, "-out", str(made.chain), "-keyout", str(made.key)])
        return made

    @contextmanager
    def child(self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Child]:
        log = self.bench.logs / f"{name}.log"
        with log.open("w") as errors:
            process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        with process:
            try:
                yield Child(name, process, log)
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(EXIT_TIMEOUT_S)
                process.kill()

    @contextmanager
    def engine(self, name: str, *batching: int) -> Iterator[int]:
        """Yields its port."""
        with self.child(f"{name}-engine", [self._engine, *map(str, batching)]) as engine:
            yield int(engine.read_line())

    @contextmanager
    def nginx(
        self, name: str, upstream: int, tls: Certificate | None = None, upstream_scheme: str = "http", read_kib: int = 4
    ) -> Iterator[Proxy]:
        """`read_kib` is what it reads from the engine at a time. More than its default is faster, and takes memory."""
        prefix, port = Path(tempfile.mkdtemp(dir=self.bench.scratch)), free_ports(1)[0]
        config = NGINX_CONFIG.format(
            connections=self._connections,
            upstream=upstream,
            scheme=upstream_scheme,
            port=port,
            read_kib=read_kib,
            ssl="ssl" if tls else "",
            certificate=f'ssl_certificate "{tls.chain}"; ssl_certificate_key "{tls.key}";' if tls else "",
        )
        (prefix / "nginx.conf").write_text(config)
        (self.bench.logs / f"{name}-nginx.conf").write_text(config)
        with self.child(
            f"{name}-nginx", [self._nginx, "-p", str(prefix), "-c", "nginx.conf", "-e", "stderr"]
        ) as master:
            # It listens before it starts its worker.
            wait_until(lambda: master.process.poll() is not None or bool(_child_of(master.process.pid)), "nginx")
            if not (worker := _child_of(master.process.pid)):
                raise master.failure()
            yield Proxy(port, worker)

    @contextmanager
    def gateway(
        self, name: str, engine: int, tenants: Sequence[str], tls: Certificate | None = None, **serving: object
    ) -> Iterator[Proxy]:
        """A daemon of its own, so that nothing that the gateway has learnt or allocated is left from another run."""
        # Under /tmp whatever TMPDIR says, because the path of a socket must be short.
        with tempfile.TemporaryDirectory(prefix="tr-", dir="/tmp", ignore_cleanup_errors=True) as state:
            daemon = TrancheDaemon(self.bench.tranche, Path(state), {"TRANCHE_SIMULATE": "h100"})
            flags = ["--tls-cert", str(tls.chain), "--tls-key", str(tls.key)] if tls else []
            command = [daemon.binary, "serve", "--listen", "127.0.0.1:0", *flags]
            with self.child(f"{name}-serve", command, daemon.env) as serve:
                port = _await_port(serve)
                pid = int((daemon.state / "gateway" / "processes").read_text().split()[1])
                try:
                    yield Proxy(port, pid, _offer(daemon, engine, tenants, serving))
                finally:
                    for log in daemon.state.rglob("*.log"):
                        shutil.copy(log, self.bench.logs / f"{name}-{log.name}")
                    daemon.shut_down()
                    wait_until(lambda: has_ended(pid), "the gateway to end")


def _await_port(serve: Child) -> int:
    def ports() -> list[str]:
        serve.confirm_running()
        return re.findall(r"listening at https?://\S+:(\d+)\n", serve.log.read_text())

    wait_until(lambda: bool(ports()), "the gateway to listen")
    return int(ports()[0])


def _offer(daemon: TrancheDaemon, engine: int, tenants: Sequence[str], terms: Mapping[str, object]) -> dict[str, str]:
    """Returns each tenant's token."""
    serving = {"models": [MODEL], "url": f"http://127.0.0.1:{engine}", "tenants": tenants, **terms}
    spec = {"memory": "1Gi", "isolation": "timeslice", "serving": serving}
    manifests = [
        *({"kind": "Tenant", "metadata": {"name": tenant}} for tenant in tenants),
        {"kind": "Partition", "metadata": {"name": MODEL, "tenant": tenants[0]}, "spec": spec},
    ]
    documents = "\n---\n".join(json.dumps({"apiVersion": "tranche/v1", **manifest}) for manifest in manifests)
    output_of([daemon.binary, "apply", "-f", "-"], daemon.env, documents)
    return {tenant: daemon.cli("token", "create", "--tenant", tenant).strip() for tenant in tenants}
