"""The map of each card, the charts, and how the page looks."""

import pytest
from selenium.webdriver import ActionChains, Keys

from daemon.steps import get_busy
from dashboard import past
from support import faults, gpu
from support.gateway import CHAT
from support.manifests import partition

DASH = "\N{EN DASH}"
SERVING_CHARTS = {"Requests", "Output tokens", "Batch size", "Time to first token", "Time per token"}


def test_map_shows_who_holds_the_memory_and_the_sms(page, tranche, admin):
    chat = tranche.agent("--name", "chat", "--memory", "20Gi", "--priority", "latency", "--compute", "60%")
    train = tranche.agent("--name", "train", "--memory", "40Gi", "--priority", "batch")
    for agent, size in [(chat, 15), (train, 10)]:
        agent.call(gpu.start)
        agent.call(gpu.alloc, size * gpu.GiB)
        agent.call(get_busy)
    page.sign_in(admin)
    assert (page.text("#simulated"), page.browser.title) == ("simulated GPU", "Tranche (simulated)")
    page.until(lambda: page.rows("#cards")["train"] == ["10.5 GiB", "40 GiB", "", "52 (all borrowed)"])

    usable = tranche.get("gpus")[0]["spec"]["memoryUsableBytes"] / gpu.GiB
    held, used = (
        page.each(part, "e.offsetWidth / e.closest('.memory').offsetWidth") for part in (".holding", ".holding *")
    )
    assert held[:2] == pytest.approx([20 / usable, 40 / usable], abs=0.005)
    assert used[:2] == pytest.approx([15.5 / usable, 10.5 / usable], abs=0.005)

    def shows_the_fence():
        lit = page.each(".units.active", "[...e.children].flatMap((unit, i) => unit.matches('.held') ? [i] : [])")
        return lit[1:] == [tranche.status("train")["gpus"][0]["fence"]] and len(lit[0]) == 16

    page.until(shows_the_fence)


@pytest.mark.parametrize("model", ["l4x2"])
def test_unknown_is_a_dash_and_each_card_has_its_own_history(page, gateway, tranche, admin):
    gateway.admin.applied(*(partition(f"on-{index}", "1Gi", gpus={"select": str(index)}) for index in range(2)))
    past.record(gateway, "on-1", minutes=5, memory_bytes=gpu.GiB, compute_percent=5)
    page.sign_in(admin).showing("#strips", "on-0")
    readings = dict(page.each("article:first-child .readings > div", "[...e.children].map((c) => c.textContent)"))
    assert [readings[name] for name in ("Busy", "SM activity", "Bandwidth")] == ["0%", DASH, DASH]
    page.until(lambda: page.legend("Compute") == {"on-0": "0", "card: SM activity": DASH, "card: busy": "0"})
    assert page.charts("chart.data.datasets.at(-1).data.length")["Memory bandwidth"] == 0

    page.tab_to("GPU").press(Keys.DOWN)
    assert "on-0" not in page.showing("#strips", "on-1")
    faults.fatal_xid(tranche.state_dir / "sim", gpu=1, xid=faults.OFF_THE_BUS)
    page.revisit().showing("article:last-child", "Unavailable", f"Memory: {DASH} used")


def test_charts_share_one_time_axis_with_traffic_and_events(page, gateway, tranche, admin):
    gateway.serve()
    ended = past.record(gateway, "engine", minutes=10, memory_bytes=3 * gpu.GiB, compute_percent=40)

    def has_traffic():
        gateway.a.send(path=CHAT, stream=True, script={"ttft": 0.02, "tpot": 0.01}).events()
        return "tpotMs" in gateway.admin.items("/history", "?window=20s")[0]["measures"]

    page.until(has_traffic)
    page.sign_in(admin).showing("#strips", *SERVING_CHARTS)
    axes = page.charts("[chart.scales.x.min, chart.scales.x.max, chart.chartArea.left, chart.chartArea.right].join()")
    assert axes.keys() == {"Compute", "Peak memory", "Memory bandwidth", *SERVING_CHARTS}
    assert len(set(axes.values())) == 1
    drawn = page.charts("chart.data.datasets[0].data.filter(({y}) => y !== null)")
    assert [point["x"] for point in drawn["Compute"] if point["y"] == 40] == list(range(ended - 595, ended, 10))
    assert max(point["y"] for point in drawn["Time to first token"]) >= 20

    # The cursor reads every chart at one time, by key and by pointer. A gap is not 0.
    page.tab_to("Time cursor").press(Keys.HOME)
    assert page.legend("Compute")["engine"] == DASH
    page.press(Keys.PAGE_UP * 7)  # tenths of the hour
    assert (page.legend("Compute")["engine"], page.legend("Peak memory")["engine"]) == ("40", "3")
    page.press(Keys.END)
    assert page.legend("Compute")["engine"] != "40"
    offset = page.charts(f"Math.round(chart.scales.x.getPixelForValue({ended - 300}) - chart.width / 2)")["Compute"]
    canvas = page.browser.find_element("css selector", "canvas")
    ActionChains(page.browser, duration=0).move_to_element_with_offset(canvas, offset, 0).perform()
    page.until(lambda: page.legend("Peak memory")["engine"] == "3")
    ActionChains(page.browser, duration=0).move_by_offset(0, -200).perform()

    # Nothing else is drawn above the plot, where an event has its arrowhead.
    marked = """chart.ctx.getImageData(chart.chartArea.left, chart.chartArea.top - 4, chart.chartArea.width + 4, 1)
                .data.some(Boolean)"""
    assert not any(page.charts(marked).values())
    assert tranche.cli("resize", "engine", "--memory", "128Mi").returncode == 0
    page.revisit().showing("#events", "engine resized")
    assert all(page.charts(marked).values())

    page.tab_to("Last").press(Keys.END)
    page.until(lambda: page.charts("chart.scales.x.max - chart.scales.x.min")["Compute"] >= 30 * 86400)


def contrast(*colours):
    """As WCAG defines it, for two of the form "#rrggbb"."""

    def luminance(colour):
        parts = [part / 255 for part in bytes.fromhex(colour[1:])]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    dark, light = sorted(map(luminance, colours))
    return light / dark


def test_both_themes_can_be_read_and_a_phone_needs_no_sideways_scroll(page, gateway, admin):
    gateway.admin.applied(partition("n" * 63, "1Gi"))
    page.sign_in(admin).showing("#strips", "nnn")

    def colour(name):
        return page.script("return getComputedStyle(document.body).getPropertyValue(arguments[0])", f"--{name}")

    def is_dark():
        return contrast(colour("panel"), "#000000") < 2

    for scheme in ["light", "dark"]:
        page.prefer(scheme)
        page.until(lambda scheme=scheme: is_dark() == (scheme == "dark"))
        assert page.charts("chart.data.datasets[0].borderColor")["Peak memory"] == colour("series-0")
        for name in ["text", "muted", "accent", "good", "warning", "alarm"]:
            assert contrast(colour(name), colour("panel")) >= 4.5, name
        for name in ["edge", "anonymous", *(f"series-{slot}" for slot in range(8))]:
            assert contrast(colour(name), colour("panel")) >= 3, name
    page.tab_to("Theme").press("L")
    page.browser.refresh()
    page.showing("#strips", "nnn")
    assert not is_dark()

    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        page.until(lambda: page.script("return document.documentElement.scrollWidth") <= 360)
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_with_many_partitions_the_charts_keep_the_largest_from_every_page(page, gateway, admin):
    names = [f"p{index:02}" for index in range(65)]
    gateway.admin.applied(*(partition(name, "64Mi", isolation="timeslice") for name in names))
    past.record(gateway, names[-1], minutes=5, memory_bytes=gpu.MiB, compute_percent=5)
    page.sign_in(admin).showing("#history-note", "the 8 largest of 65 partitions")
    assert names[-1] in page.legend("Peak memory")
    assert any("after=" in name and "/history" in name for name in page.requests())
