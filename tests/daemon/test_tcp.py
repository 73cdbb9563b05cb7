"""The TCP port: TLS, what must be asked for by name, its limits, and how it passes to the next daemon."""

import contextlib
import socket
import ssl
import subprocess

import pytest

from daemon import steps
from daemon.steps import daemon_pid, hold, reasons, the_line
from daemon.test_audit import records
from support.http import message, on_port, on_socket, serving
from support.manifests import partition
from support.tranche import eventually, free_port


def certify(directory, name, protection=("-nodes",)):
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -subj /CN=localhost"
    extras = ["-addext", "subjectAltName=DNS:localhost", "-out", certificate, "-keyout", key, *protection]
    subprocess.run([*request.split(), *extras], check=True, capture_output=True)
    return certificate, key


@pytest.fixture
def tls(short_dir):
    """The daemon's flags, and a client's context that trusts it."""
    certificate, key = certify(short_dir, "daemon")
    return ("--tls-cert", certificate, "--tls-key", key), ssl.create_default_context(cafile=certificate)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_api_and_its_stream_work_over_tls(tranche, tls, version):
    flags, context = tls
    context.minimum_version = context.maximum_version = version
    with serving(tranche, *flags) as daemon:
        stranger = on_port(daemon.port, context)
        assert (stranger.call("GET", "/healthz")[0], stranger.call("GET", "/host")[0]) == (200, 401)
        bearer = stranger.bearing(on_socket(tranche).issue(tenant="default").token)
        with bearer.events() as events:
            bearer.applied(*(partition(f"p{i}", "64Mi", isolation="timeslice") for i in range(200)))
            assert events.deed() == ("Admitted", "p0")
        assert len(bearer.items("/partitions")) == 200
        assert bearer.call("POST", "/apply", b" " * (2 << 20))[0] == 413
        (refusal,) = [record for record in records(tranche) if "Authorization" in record["detail"]]
        assert refusal["actor"] == {"kind": "remote", "account": "127.0.0.1", "uid": None, "pid": None}


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_port_refuses_old_versions_plaintext_and_silence(tranche, tls):
    flags, context = tls
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with serving(tranche, *flags) as daemon:
        plain = on_port(daemon.port)
        with plain.connect() as silent, plain.connect() as halfway:
            halfway.sendall(b"\x16\x03\x01")
            with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
                on_port(daemon.port, context).connect()
            assert "https://" in message(plain.call("GET", "/healthz"))
            assert (silent.recv(1), halfway.recv(1)) == (b"", b"")


def test_flags_that_cannot_be_honoured_are_refused(tranche, short_dir):
    certificate, key = certify(short_dir, "one")
    _, other_key = certify(short_dir, "other")
    locked_certificate, locked_key = certify(short_dir, "locked", ("-passout", "pass:secret"))
    here = "--listen 127.0.0.1:0"
    for flags, says in [
        ("--listen 0.0.0.0:0", "--allow-plaintext"),
        ("--listen [::]:0", "--allow-plaintext"),
        *((f"--listen {place}", "HOST:PORT") for place in ("8470", ":8470", "localhost", "::1:80", "localhost:65536")),
        ("--allow-plaintext", "add --listen"),
        (f"--tls-cert {certificate} --tls-key {key}", "add --listen"),
        (f"{here} --tls-cert {certificate}", "give both"),
        (f"{here} --tls-cert {certificate} --tls-key {key} --allow-plaintext", "drop --allow-plaintext"),
        (f"{here} --tls-cert {short_dir}/none --tls-key {key}", "No such file"),
        (f"{here} --tls-cert {key} --tls-key {key}", "as a TLS certificate"),
        (f"{here} --tls-cert {certificate} --tls-key {other_key}", "as the key of"),
        (f"{here} --tls-cert {locked_certificate} --tls-key {locked_key}", "no passphrase"),
    ]:
        assert says in the_line(tranche.cli("serve", *flags.split()), 2), flags
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in the_line(tranche.cli("serve", "--listen", f"127.0.0.1:{taken.getsockname()[1]}"), 1)
    assert not (tranche.state_dir / "state.db").exists()


@pytest.mark.parametrize(("listen", "flags"), [("localhost:0", ()), ("0.0.0.0:0", ("--allow-plaintext",))])
def test_plaintext_is_for_loopback_or_asked_for_by_name(tranche, listen, flags):
    with serving(tranche, *flags, listen=listen) as daemon:
        assert on_port(daemon.port).call("GET", "/healthz") == (200, {"status": "ok"})


def test_strangers_body_is_not_waited_for(tranche):
    with serving(tranche) as daemon:
        stranger = on_port(daemon.port)
        for expect in ({}, {"Expect": "100-continue"}):
            with stranger.connect() as connection:
                connection.sendall(stranger.head("POST", "/api/v1/apply", {"Content-Length": 1000} | expect))
                assert connection.recv(12) == b"HTTP/1.1 401"


def test_full_port_turns_connections_away_and_leaves_the_socket_alone(tranche):
    def fill(source):
        """Opens streams until one is refused, and returns the refusal."""
        bearer = on_port(daemon.port, source=source).bearing(token)
        while True:
            connection = stack.enter_context(bearer.connect())
            connection.sendall(bearer.head("GET", "/api/v1/events/stream"))
            if not (reply := connection.recv(4096)).startswith(b"HTTP/1.1 200"):
                assert reply.startswith(b"HTTP/1.1 429")
                assert b"Retry-After: 1\r\n" in reply
                return reply.decode()

    with serving(tranche) as daemon:
        token = on_socket(tranche).issue(tenant="default").token
        with contextlib.ExitStack() as stack:
            assert "this peer has" in fill("127.0.0.2")
            assert on_port(daemon.port).call("GET", "/healthz")[0] == 200
            assert "are in use" in [fill(f"127.0.0.{last}") for last in range(3, 7)][-1]
            assert tranche.run("--memory", "1Gi", command=["true"]).returncode == 0
        eventually(lambda: on_port(daemon.port, source="127.0.0.2").call("GET", "/healthz")[0] == 200)


def test_daemon_that_a_verb_starts_keeps_the_port_until_shutdown(tranche, tls, short_dir):
    relative = ("--tls-cert", "daemon.crt", "--tls-key", "daemon.key")
    with serving(tranche, *relative, listen=f"127.0.0.1:{free_port()}", cwd=short_dir) as daemon:
        bearer = on_port(daemon.port, tls[1]).bearing(on_socket(tranche).issue(admin=True).token)
        for _ in range(2):
            steps.kill(daemon_pid(tranche))
            tranche.get("partitions")
            eventually(lambda: listens(daemon.port))
            assert bearer.call("GET", "/host")[1]["pid"] == daemon_pid(tranche)
    tranche.cli("shutdown")
    tranche.get("partitions")
    assert not (tranche.state_dir / "listen.json").exists()
    assert not listens(daemon.port)


def test_port_that_cannot_be_had_again_is_reported_and_tried_until_it_can(tranche):
    with serving(tranche, listen=f"127.0.0.1:{free_port()}") as daemon:
        hold(tranche, "--memory", "1Gi", "--name", "job")
        steps.kill(daemon.pid)
        steps.kill(int((tranche.state_dir / "gateway" / "processes").read_text().split()[1]))
    eventually(lambda: not listens(daemon.port))
    with socket.create_server(("127.0.0.1", daemon.port)):
        assert tranche.status("job")["state"] == "Running"
        eventually(lambda: "NotListening" in reasons(tranche))
    eventually(lambda: listens(daemon.port))
    eventually(lambda: on_port(daemon.port).call("GET", "/healthz")[0] == 200)
    assert reasons(tranche).count("NotListening") == 1
