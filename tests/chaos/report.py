"""The summary of a run, and what a failed one leaves to go on."""

import json
import statistics
import subprocess
import time

from chaos.invariants import growth


def table(rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(f"{cell!s:{width}}" for cell, width in zip(row, widths, strict=True)) for row in rows)


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def slope_per_hour(readings):
    """Without the first quarter, in which caches fill."""
    times, values = zip(*readings[len(readings) // 4 :], strict=True)
    return statistics.linear_regression(times, values).slope * 3600


def progress(chaos):
    daemon = chaos.world.watch.services["daemon"]
    latest = [f"{readings[-1][1]} {key[2]}" for key, readings in chaos.gauges.series.items() if key[1] == daemon]
    seconds, actions = time.monotonic() - chaos.began, chaos.actions.done.total()
    return f"{seconds:5.0f} s, {actions} actions; the daemon, process {daemon}, has {', '.join(latest)}"


def summary(chaos):
    world, caps = chaos.world, chaos.world.watch.caps
    large = {name: f"{size >> 10} KiB of" for name, size in chaos.kept_bytes.items() if size >= 1 << 16}
    facts = [
        ("seed", chaos.seed),
        ("seconds", round(time.monotonic() - chaos.began)),
        ("actions", f"{chaos.actions.done.total()}: {listed(chaos.actions.done)}"),
        ("SIGKILLs", f"{world.kills.total()}: {listed(world.kills)}"),
        ("changes", f"{listed(world.answers)}; {world.changes.checks} reports checked"),
        ("caps", f"{caps.readings} readings, {caps.at_the_cap} at the cap, {caps.on_loan} with a loan"),
        ("pinned copies", f"in {world.reports_with_pins} reports"),
        ("most over one", f"{caps.most_over >> 20} MiB, where {world.scale.slack >> 20} may be"),
        ("refusals", f"{caps.refusals}, each beyond the request"),
        ("tenants' ends", listed(world.watch.harm.endings)),
        ("streams", listed(world.watch.streams.outcomes)),
        ("events", listed(chaos.events)),
        ("audit", chaos.verdict),
        ("large files", listed(large)),
    ]
    series = chaos.gauges.judged()
    longest = max(len(readings) for readings in series.values())
    rows = [("subject", "measure", "minutes", "readings", "first", "last", "growth", "slope/h")]
    for (subject, _, measure), readings in series.items():
        if len(readings) * 4 >= longest:
            (start, first), (end, last) = readings[0], readings[-1]
            figures = (len(readings), first, last, growth(readings), f"{slope_per_hour(readings):+.1f}")
            rows.append((subject, measure, f"{(end - start) / 60:.1f}", *figures))
    return "\n".join(f"{name:14} {value}" for name, value in facts) + f"\n\n{table(rows)}"


def post_mortem(chaos):
    host = chaos.host
    parts = [f"seed {chaos.seed}, at {time.monotonic():.3f}; the latest actions:", *chaos.world.history]
    parts += ["MiB on the card at the latest reading:", json.dumps(chaos.world.watch.latest_reading)]
    parts += ["processes:", json.dumps(host.processes()), "the tenants' latest news:"]
    parts += [line for line in chaos.world.watch.journal.read_text().splitlines() if "churned" not in line][-20:]
    parts += [f"{name}: {status['state']} {status['reason']}" for name, status in chaos.world.reported.items()]
    for log in ("daemon.log", "gateway.log"):
        if (host.state_dir / log).exists():
            parts += [f"{log}:", *(host.state_dir / log).read_text(errors="replace").splitlines()[-10:]]
    host.free_disk()
    try:
        parts += ["events:", *host.tranche.cli("get", "events", timeout=20).stdout.splitlines()[-40:]]
    except subprocess.TimeoutExpired:
        parts.append("the daemon does not answer")
    return "\n".join(parts)
