"""Tokens are shown once, stored hashed, and good only for their own tenant until they are revoked."""

import json
import os
import signal

import pytest

from daemon import steps
from daemon.steps import configure, daemon_pid, the_line
from daemon.test_api import Api, process
from daemon.test_audit import records, verify
from support.http import ROUTES, message, needs_root, on_port, on_socket, serving
from support.manifests import partition, tenant

PUBLIC = ("GET", "/healthz")

# What each route answers to a token of tenant "ads" that asks for what is tenant "search"'s.
FOR_ANOTHER_TENANT = {
    PUBLIC: 200,
    ("GET", "/host"): 200,
    ("GET", "/gpus"): 200,
    ("POST", "/checks"): 200,
    ("GET", "/tenants"): 200,
    ("GET", "/partitions"): 200,
    ("GET", "/events"): 200,
    ("GET", "/traffic"): 200,
    ("GET", "/metrics"): 200,
    ("GET", "/history"): 200,
    ("GET", "/usage"): 200,
    ("GET", "/recommendations"): 200,
    ("GET", "/events/stream"): 200,
    ("GET", "/tenants/{name}"): 404,
    ("GET", "/partitions/{name}"): 404,
    ("PATCH", "/partitions/{name}"): 404,
    ("DELETE", "/partitions/{name}"): 404,
    ("GET", "/partitions/{name}/log"): 404,
    ("POST", "/partitions/{name}/suspend"): 404,
    ("POST", "/partitions/{name}/resume"): 404,
    ("POST", "/apply"): 403,
    ("POST", "/advice"): 403,
    ("PUT", "/mig"): 403,
    ("DELETE", "/mig"): 403,
    ("POST", "/partitions"): 403,
    ("GET", "/partitions/{name}/launch"): 403,
    ("POST", "/partitions/{name}/enter"): 403,
    ("POST", "/partitions/{name}/signal"): 403,
    ("DELETE", "/tenants/{name}"): 403,
    ("GET", "/config"): 403,
    ("GET", "/audit"): 403,
    ("GET", "/tokens"): 403,
    ("POST", "/tokens"): 403,
    ("DELETE", "/tokens/{name}"): 403,
    ("POST", "/shutdown"): 403,
}


@pytest.fixture
def admin(tranche):
    api = Api(tranche)
    api.applied(tenant("search"), tenant("ads"))
    return api


def works(caller):
    return caller.call("GET", "/host")[0] == 200


def ask_every_route(caller, token_id):
    bodies = {
        ("POST", "/apply"): {"items": [partition("chat", "2Gi", "search")]},
        ("POST", "/advice"): partition("more", "1Gi", "search"),
        ("POST", "/partitions"): partition("more", "1Gi", "search"),
        ("PATCH", "/partitions/{name}"): {"spec": {"memory": "2Gi"}},
        ("POST", "/partitions/{name}/signal"): process(os.getpid()) | {"signal": signal.SIGWINCH},
        ("POST", "/tokens"): {"tenant": "search"},
    }
    names = {"tenants": "search", "partitions": "chat", "tokens": token_id}
    return {
        (method, route): caller.call(method, route, bodies.get((method, route), b""), names.get(route.split("/")[1]))
        for method, route in ROUTES
    }


@pytest.mark.parametrize("who", ["no token", "wrong secret", "revoked", "another tenant's"])
def test_every_route_refuses(tranche, who):
    with serving(tranche) as daemon:
        admin = on_socket(tranche)
        admin.applied(tenant("search"), tenant("ads"), partition("chat", "1Gi", "search"))
        own, revoked = admin.issue(tenant="search"), admin.issue(admin=True)
        admin.call("DELETE", "/tokens/{name}", name=revoked.token_id)
        token = {
            "no token": None,
            "wrong secret": f"tranche_{own.token_id}_{'0' * 64}",
            "revoked": revoked.token,
            "another tenant's": admin.issue(tenant="ads").token,
        }[who]
        before = admin.partition("chat")["spec"], admin.items("/tokens"), admin.items("/tenants")
        expected = FOR_ANOTHER_TENANT if who == "another tenant's" else dict.fromkeys(ROUTES, 401) | {PUBLIC: 200}
        # On the socket, a token takes the place of the admin that sends it.
        for transport in [on_port(daemon.port), admin] if token else [on_port(daemon.port)]:
            replies = ask_every_route(transport.bearing(token), own.token_id)
            assert {route: status for route, (status, _) in replies.items()} == expected
            shown = json.dumps([body for status, body in replies.values() if status == 200])
            assert "search" not in shown
            assert "chat" not in shown
        assert (admin.partition("chat")["spec"], admin.items("/tokens"), admin.items("/tenants")) == before


def test_a_monitor_reads_telemetry_and_nothing_else_even_after_a_restart(tranche, admin):
    admin.applied(partition("chat", "1Gi", "search"))
    token = tranche.cli("token", "create", "--monitor").stdout.strip()
    steps.kill(daemon_pid(tranche))
    assert "(monitor)" in tranche.cli("token", "list").stdout
    replies = ask_every_route(admin.bearing(token), "0" * 16)
    allowed = ("/healthz", "/metrics", "/traffic", "/history", "/usage", "/recommendations")
    assert {route: status for route, (status, _) in replies.items()} == {
        route: 200 if route[1] in allowed else 403 for route in ROUTES
    }
    assert replies["GET", "/recommendations"][1]["items"][0]["partition"] == "chat"
    assert admin.call("POST", "/tokens", {"monitor": True, "admin": True})[0] == 400


def test_token_does_its_tenants_work_but_nothing_local(tranche, admin):
    admin.applied(partition("chat", "1Gi", "search"))
    for bearer in (admin.issue(tenant="search"), admin.issue(admin=True, account=str(os.geteuid()))):
        assert bearer.applied(partition("chat", "2Gi", "search"))[0]["state"] == "Running"
        assert bearer.call("PATCH", "/partitions/{name}", {"spec": {"memory": "3Gi"}}, name="chat")[0] == 200
        assert "Unix socket" in message(bearer.call("POST", "/partitions", partition("job", "1Gi", "search")))
        assert bearer.call("GET", "/partitions/{name}/launch", name="chat")[0] == 403
        assert bearer.call("POST", "/partitions/{name}/signal", {}, name="chat")[0] == 403
    assert bearer.call("DELETE", "/partitions/{name}", name="chat")[0] == 204


def test_only_a_well_formed_header_is_a_token(admin):
    token = admin.issue(admin=True).token
    assert admin.call("GET", "/host", headers={"authorization": f"bEARER  {token}"})[0] == 200
    twice = f"Bearer {token}\r\nAuthorization: Bearer {token}"
    for value in ("", "Bearer", token, f"Basic {token}", f"Bearer {token}0", f"Bearer {token.upper()}", twice):
        assert admin.call("GET", "/host", headers={"Authorization": value})[0] == 401
        assert admin.headers["WWW-Authenticate"] == "Bearer"


def test_token_is_shown_once_stored_hashed_and_outlasts_the_daemon(tranche, admin):
    created = tranche.cli("token", "create", "--tenant", "search")
    (token,) = created.stdout.splitlines()
    bearer = admin.bearing(token)
    assert bearer.token_id in created.stderr
    assert admin.call("DELETE", "/tokens/{name}", name=token)[0] == 404
    steps.kill(daemon_pid(tranche))
    listed = [tranche.cli("token", "list", "-o", output).stdout for output in ("table", "json", "yaml")]
    assert all(bearer.token_id in text and "search" in text for text in listed)
    assert bearer.names("/tenants") == ["search"]
    secret = token.split("_")[2]
    assert secret not in "".join(listed)
    assert [
        path for path in tranche.state_dir.iterdir() if path.is_file() and secret.encode() in path.read_bytes()
    ] == []

    for spelling in (token, bearer.token_id):
        assert tranche.cli("token", "revoke", spelling).stdout == f"token/{bearer.token_id} revoked\n"
    steps.kill(daemon_pid(tranche))
    assert json.loads(tranche.cli("token", "list", "-o", "json").stdout)["items"][0]["status"]["revoked"]
    assert "was revoked" in message(bearer.call("GET", "/host"))


def test_audit_log_names_the_token(tranche, admin):
    bearer = admin.issue(tenant="search")
    bearer.applied(partition("chat", "1Gi"))
    admin.call("DELETE", "/tokens/{name}", name=bearer.token_id)
    assert not works(bearer)
    assert [
        (record["actor"]["kind"], record["action"], record["outcome"])
        for record in records(tranche)
        if bearer.token_id == record["actor"]["account"] or bearer.token_id in record["detail"]
    ] == [
        ("peer", "issue", "done"),
        ("token", "apply", "done"),
        ("peer", "revoke", "done"),
        ("token", "request", "refused"),
    ]
    assert f"token/{bearer.token_id}" in tranche.cli("audit").stdout
    assert verify(tranche).returncode == 0


def test_new_tenant_inherits_nothing_from_a_deleted_one_of_its_name(admin):
    old, other = admin.issue(tenant="search"), admin.issue(tenant="ads")
    old.applied(partition("chat", "1Gi"))
    old.call("DELETE", "/partitions/{name}", name="chat")
    admin.applied(tenant("search", weight=2))
    assert old.items("/events")
    assert admin.call("DELETE", "/tenants/{name}", name="search")[0] == 204
    admin.applied(tenant("search"))
    assert (works(old), works(other)) == (False, True)
    assert admin.issue(tenant="search").items("/events") == []
    assert admin.items("/events", "?partition=chat")


@pytest.mark.parametrize(
    ("meanwhile", "declared", "survives"), [("tenants: {ads: {}}", False, False), ("", True, False), ("", False, True)]
)
def test_tokens_of_a_configured_tenant_end_with_it_but_not_with_a_missing_file(tranche, meanwhile, declared, survives):
    def restart(config):
        tranche.cli("shutdown")
        configure(tranche, config)
        return Api(tranche)

    bearer = restart("tenants: {search: {}}").issue(tenant="search")
    admin = restart(meanwhile)
    if declared:
        admin.applied(tenant("search"))
    assert not works(bearer)
    restart("tenants: {search: {}}")
    assert works(bearer) == survives


@needs_root
def test_token_passes_on_no_account_but_its_own(admin):
    without, with_one = admin.issue(admin=True), admin.issue(admin=True, account="61001")
    for bearer, account in ((without, "61001"), (with_one, "61002"), (with_one, "root"), (with_one, "no-such-one")):
        assert bearer.call("POST", "/tokens", {"tenant": "search", "account": account})[0] == 403
    assert works(without.issue(tenant="search"))
    assert works(with_one.issue(tenant="search", account="61001"))
    assert admin.items("/tokens")[-1]["status"]["createdBy"] == f"token {with_one.token_id}"


def test_no_token_opens_a_partition_to_every_account(admin):
    wanted = {"items": [partition("open", "1Gi", "search", pod={"name": "web-0"})]}
    for bearer in (admin.issue(admin=True), admin.issue(tenant="search")):
        assert bearer.call("POST", "/apply", wanted)[0] == 403
    assert admin.call("POST", "/apply", wanted)[0] == 200


def test_bad_usage(tranche, admin):
    for words, status in [
        ("", 2),
        ("create", 2),
        ("create --admin --tenant search", 2),
        ("create --tenant Search", 2),
        ("create --admin --account a/b", 2),
        ("create --tenant missing", 1),
        ("create --admin --account no-such-account", 1),
        ("list -o xml", 2),
        ("revoke", 2),
        ("revoke 0123456789abcdef", 1),
        ("forget", 2),
    ]:
        the_line(tranche.cli("token", *words.split()), status)
    assert "almost" not in the_line(tranche.cli("token", "revoke", "tranche_almost"), 2)
    for body in ({}, {"admin": False}, {"admin": True, "tenant": "search"}, {"tenant": "search", "acount": "x"}):
        assert admin.call("POST", "/tokens", body)[0] == 400
    assert admin.items("/tokens") == []
