"""Writes manifests, and applies them."""

import yaml


def tenant(name, **spec):
    return {"apiVersion": "tranche/v1", "kind": "Tenant", "metadata": {"name": name}, "spec": spec}


def partition(name, memory, tenant="default", **spec):
    metadata = {"name": name, "tenant": tenant}
    return {"apiVersion": "tranche/v1", "kind": "Partition", "metadata": metadata, "spec": {"memory": memory, **spec}}


def apply(tranche, *manifests, flags=()):
    return tranche.cli("apply", "-f", "-", *flags, input=yaml.safe_dump_all(manifests))


def applied(tranche, *manifests):
    result = apply(tranche, *manifests)
    assert result.returncode == 0, result.stderr
    return result.stdout


def states(tranche):
    return {item["metadata"]["name"]: item["status"]["state"] for item in tranche.get("partitions")}
