"""A daemon whose simulated cards are handed over for MIG, and what its tests ask of it."""

import yaml

from daemon.steps import configure
from support import gpu, mig


class Divided:
    def __init__(self, tranche, handed_over="all", more=""):
        self.tranche = tranche
        self.sim = tranche.state_dir / "sim"
        configure(tranche, (f"mig: {{gpus: {handed_over}}}\n" if handed_over else "") + more)
        # The daemon clears a simulation that no tenure has, so it goes first.
        tranche.get("tenants")
        self.admin = tranche.outsider()

    def layout(self, gpu=0):
        """As the driver has it."""
        instances = self.admin.call(mig.layout_if_enabled, gpu)
        return instances and [(one["profile"], one["start"]) for one in instances]

    def instance(self, name):
        return self.tranche.status(name)["gpus"][0].get("instance")

    def busy(self, name, *flags):
        agent = self.tranche.agent("--name", name, *flags)
        agent.call(gpu.start)
        return agent

    def declare(self, devices, *flags, gpus="all", enabled=True):
        entry = {"devices": gpus, "mig-enabled": enabled, "mig-devices": devices}
        return self.tranche.cli(
            "mig", "-f", "-", *flags, input=yaml.safe_dump({"version": "v1", "mig-configs": {"only": [entry]}})
        )

    def declared(self, devices, *flags, **options):
        result = self.declare(devices, *flags, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout
