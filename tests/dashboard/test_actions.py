"""Resize, suspend and resume, with the keyboard alone."""

from selenium.webdriver import Keys

from dashboard import past
from support import gpu, swap
from support.manifests import partition


def spec_of(gateway, name):
    spec = gateway.admin.partition(name)["spec"]
    return spec["memory"], spec["compute"]


def test_resize_shows_a_refusal_and_never_undoes_anothers_change(page, gateway, tranche):
    gateway.admin.applied(partition("job", "4Gi", "a", compute="10%"))
    page.sign_in(gateway.a.token).tab_to("Resize job").press(Keys.ENTER)
    assert page.focus == "Memory request"
    page.press("900Gi", Keys.TAB, "900Gi", Keys.ENTER)
    page.showing("#resize-error", "job needs 896 GiB more")

    assert tranche.cli("resize", "job", "--memory", "6Gi").returncode == 0
    page.press(Keys.ENTER)
    page.showing("#resize-error", "Someone else has changed job")
    assert page.each("#resize input", "e.value") == ["6Gi", "6Gi", "10%", ""]

    page.press(Keys.TAB, Keys.BACKSPACE, Keys.TAB, "50%", Keys.ENTER)
    page.showing("#notice", "job is resized")
    assert spec_of(gateway, "job") == ({"request": "6Gi", "limit": "6Gi"}, {"limit": "50%"})
    page.showing("#partitions", "no request, limit 50%")
    page.until(lambda: page.text("#events").count("job resized") == 2)
    assert page.focus == "Resize job", "neither the dialog nor a refresh has taken the focus"


def test_suspend_asks_first_and_a_failed_resume_says_why(page, gateway, tranche, admin):
    job = tranche.agent("--name", "job", "--memory", "50Gi")
    blocks = job.call(swap.filled, 8 * gpu.MiB)
    page.sign_in(admin).tab_to("Suspend job").press(Keys.ENTER)
    assert page.focus == "Cancel"
    page.press(Keys.ESCAPE)
    assert (page.focus, tranche.status("job")["state"]) == ("Suspend job", "Running")

    page.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    page.showing("#partitions", "Suspended", "8 MiB on the host")
    assert page.rows("#cards")["job"][3] == "suspended"
    assert page.each("#cards .held", "1") == []
    assert page.focus == "Resume job"

    gateway.admin.applied(partition("usurper", "60Gi"))
    page.press(Keys.SPACE)
    page.showing("#notice", "job was not resumed", "Dismiss")
    swap.suspend(tranche)  # or it would resume by itself, and its button might change before it is pressed
    assert tranche.cli("delete", "usurper").returncode == 0
    page.press(Keys.SPACE)
    page.showing("#notice", "job is resumed")
    assert swap.is_intact(job, blocks)
    page.showing("#events", "job suspended", "job resumed")


def test_recommendation_lowers_requests_and_keeps_the_limit(page, gateway, tranche, admin):
    gateway.admin.applied(partition("fat", "40Gi", compute="50%"), partition("new", "1Gi"))
    past.record(gateway, "fat", minutes=70, memory_bytes=5 * gpu.GiB, compute_percent=12)
    page.sign_in(admin)
    advice = page.rows("#advice")
    assert advice["fat"][:4] == ["70 min", "5 GiB", "40 GiB → 6 GiB\nfrees 34 GiB", "50% → 12%\nfrees 38%"]
    assert "too little data" in advice["new"][4]

    page.tab_to("Review new").press(Keys.ENTER)
    assert page.text("#resize") == ""
    page.tab_to("Review fat").press(Keys.ENTER, Keys.ENTER)
    page.showing("#advice", "it is the right size")
    assert spec_of(gateway, "fat") == ({"request": "6Gi", "limit": "40Gi"}, {"request": "12%"})
