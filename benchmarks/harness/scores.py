"""Each arm's numbers, pooled over its seeds, and the figures that compare them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.harness.figures import Figure, Target


@dataclass(frozen=True)
class Metric:
    key: str
    what: str
    unit: str


@dataclass(frozen=True)
class Scores:
    """A figure comes as a list of one, or of none if it needs an arm that wasn't run."""

    label: str
    by_arm: dict[str, Mapping[str, float]] = field(default_factory=dict)

    def get(self, metric: Metric, arm: str) -> float | None:
        return self.by_arm.get(arm, {}).get(metric.key)

    def figure(
        self, metric: Metric, arm: str, baseline: str | None = None, target: Target | None = None
    ) -> list[Figure]:
        value = self.get(metric, arm)
        baseline_value = self.get(metric, baseline) if baseline else None
        if value is None or (baseline and baseline_value is None):
            return []
        return [Figure(f"{self.label}, {arm}: {metric.what}", metric.unit, value, baseline_value, baseline, target)]

    def of_every_arm(self, metric: Metric, baseline: str | None = None) -> list[Figure]:
        """Each arm's value, beside the baseline's if there is one."""
        if baseline not in self.by_arm:
            baseline = None
        return [
            figure for arm in self.by_arm for figure in self.figure(metric, arm, None if arm == baseline else baseline)
        ]
