"""The estate by date, and the pages of backfills, deadlines, approvals and versions."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.installation import eventually, gated
from tests.markup import job, plan, serial, tag
from tests.web.steps import confirm, follow, send
from wloadctl.contract.dates import Progress
from wloadctl.web.rendering import as_of_a_run, looks_of

IN_JANUARY = "/dates?last=2025-01-08&days=4"


@pytest.fixture(scope="module")
def estate(site):
    """Hours feed a day, and that a report. Monday is complete, and an hour of Tuesday has failed."""
    hourly = job("pull", "test $(duetime('ddhh')) != 0712 || { echo no such hour; false; }")
    site.put_plan("z_hours", plan("z_hours", hourly, schedule="0 6,12,18 * 1 *"))
    for name, source in (("m_day", "z_hours"), ("a_report", "m_day")):
        tree = serial("root", tag("waitfor", "gate", progname=source), job("work"))
        site.put_plan(name, plan(name, tree, schedule="0 20 * 1 *", maxruns=5))
    for name in ("z_hours", "m_day", "a_report"):
        site.call("disable", name)  # or today's due times would run, in January
    site.call("backfill", "z_hours", "--from", "20250106", "--to", "20250107")
    site.call("wait", "backfill:1", code=1)
    site.finish([site.begin(name, date="2025-01-06") for name in ("m_day", "a_report")][-1])
    return [site.begin(name, date="2025-01-07") for name in ("m_day", "a_report")]


def cells(page, name):
    return page.locator(f"#plan-{name} a.cell")


def test_one_look_says_whether_a_date_is_complete_and_what_it_waits_for(page, estate):
    page.goto("/dates?last=2025-01-07&days=3")
    expect(page.locator("tbody th")).to_have_text(["z_hours", "m_day", "a_report"])
    for name, words in (("z_hours", "failed, 2 of 3 done"), ("m_day", "blocked"), ("a_report", "waiting")):
        expect(cells(page, name).nth(2)).to_have_accessible_name(f"2025-01-07: {words}")
    expect(cells(page, "z_hours").nth(2).locator("rect")).to_have_count(3)
    expect(cells(page, "m_day").first).to_have_accessible_name("2025-01-05: nothing due")
    expect(page.locator("#verdict")).to_contain_text(
        "Tuesday 2025-01-07 is not complete. 1 failed, 1 blocked, 1 waiting"
    )
    page.locator("#verdict").get_by_role("link", name="Log of pull").first.click()
    expect(page.locator("#log")).to_contain_text("no such hour")
    page.go_back()
    page.get_by_role("link", name="Monday 2025-01-06 is complete").click()
    expect(page.locator("#verdict")).to_contain_text("Monday 2025-01-06 is complete. 3 passed")
    cells(page, "z_hours").nth(2).click()
    expect(page.locator("#partitions tbody .badge")).to_contain_text(["passed", "failed", "passed"])


def test_a_range_is_selected_by_keys_or_by_a_drag_and_backfilled_after_its_preview(site, page, estate):
    page.goto(IN_JANUARY)
    expect(cells(page, "z_hours").last).to_have_accessible_name("2025-01-08: missing, 0 of 3 done")
    page.locator("#estate").focus()
    for key in ("ArrowDown", "ArrowDown", "Home", "ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#range a")).to_have_text("Backfill m_day from 2025-01-06 to 2025-01-07")
    site.finish(site.begin("late_comer", job("a"), date="2025-01-08"))
    expect(page.locator("#plan-late_comer")).to_be_visible()
    expect(page.locator(".picked")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("#preview li")).to_contain_text(["2025-01-06", "2025-01-07"])

    page.goto(IN_JANUARY)
    cells(page, "late_comer").nth(2).drag_to(cells(page, "late_comer").first)
    follow(page, "Backfill late_comer from 2025-01-05 to 2025-01-07")
    confirm(page, "it was not there")
    expect(page.locator("#progress")).to_contain_text("Of 3 runs: 3 succeeded")


def test_no_two_states_of_a_cell_differ_only_in_colour():
    assert len({looks_of(as_of_a_run(each))[0] for each in Progress}) == len(Progress)


def test_a_backfill_is_followed_paused_resumed_and_cancelled(site, page):
    site.put_plan("slow", gated("slowly"))
    number = site.json("backfill", "slow", "--from", "20250101", "--to", "20250104")[0]["backfill"]
    eventually(lambda: "slowly" in site.journal)
    page.goto("/backfills?plan=SLOW")
    expect(page.locator("tbody")).to_contain_text("Of 4 runs: 1 running, 3 queued")
    follow(page, f"backfill:{number}, from 20250101 to 20250104")
    follow(page, "Pause")
    expect(page.locator("#preview")).to_contain_text("3 runs of backfill")
    confirm(page, "the warehouse is busy")
    expect(page.locator("#why")).to_contain_text("is paused: by operator: the warehouse is busy")
    follow(page, "Resume")
    confirm(page, "it is quiet")
    follow(page, "Cancel")
    send(page, "wrong dates")
    expect(page.locator("#outcome")).to_contain_text("was cancelled")
    page.goto(f"/backfills/{number}")
    expect(page.locator("#progress")).to_contain_text("4 cancelled")


def test_deadlines_are_plotted_with_late_ones_below_the_line(site, page):
    site.put_plan("timely", plan("timely", job("ship", "test $(rundate) != 20250104", deadline="1h")))
    for day in range(1, 5):
        site.finish(site.begin("timely", date=f"2025-01-0{day}"))
    with closing(sqlite3.connect(site.home / "wloadctl.db", timeout=60)) as store, store:
        margins = [(3000, "20250101"), (1500, "20250102"), (-600, "20250103")]
        store.execute("UPDATE deadlines SET deadline = 1736000000 WHERE plan = 'timely'")
        store.executemany(
            "UPDATE deadlines SET passed_at = deadline - ? WHERE plan = 'timely' AND rundate = ?", margins
        )
    page.goto("/deadlines?plan=timely&first=2025-01-01")
    expect(page.locator("figcaption")).to_contain_text("met 2 of 4, usually 25m early")
    line = page.locator(".margins line").bounding_box()["y"]
    early, less, late = (each.bounding_box() for each in page.locator(".margins rect").all())
    assert early["height"] == pytest.approx(2 * less["height"], abs=1)
    assert less["y"] + less["height"] == pytest.approx(line, abs=1) and late["y"] == pytest.approx(line, abs=1)
    expect(page.locator(".margins .cross")).to_contain_text("2025-01-04: never passed")
    page.get_by_text("The figures").click()
    expect(page.locator("tbody tr")).to_contain_text(["never passed", "10m late", "25m early", "50m early"])


def test_each_reader_has_the_approvals_that_wait_for_them_with_what_they_approve(site, open_page):
    for name in ("ann", "bob"):
        tree = serial("root", job("add", f'echo total={name}120 > "$WLOADCTL_OUTPUT"'), job("pay", approvers=name))
        number = site.begin(f"for_{name}", tree)
        eventually(lambda number=number: site.read(f"runs/{number}/why")["causes"][0]["commands"][0].count("approve"))
    ann, bob = (open_page(site.url, site.issue(name, "operator")) for name in ("ann", "bob"))
    for page, name in ((ann, "ann"), (bob, "bob")):
        page.goto("/approvals")
        expect(page.locator(".own")).to_contain_text(f"total={name}120")
        expect(page.locator(".of-others")).to_contain_text(f"{name} is not one of the approvers")
    polls = (page.request.get(f"/runs/{number}", headers={"monitor-has": "none"}) for page in (bob, ann, bob))
    assert ["/approve?" in each.text() for each in polls] == [True, False, True]
    follow(ann, "Approve")
    confirm(ann, "it adds up")
    assert site.finish("for_ann")["state"] == "succeeded"
    expect(bob.locator(".of-others")).to_have_count(0)
    expect(bob.locator(".own")).to_contain_text("bob120")


def test_a_versions_code_is_read_and_compared_and_an_attempt_names_its_code_and_image(site, page):
    site.write("scripts/picture.png", "\0")
    for word in ("<old>", "<new>"):
        site.write("scripts/sql/load.sql", f"select {word}\n")
        site.put_plan("coded", plan("coded", job("load", "cat $(code)/sql/load.sql"), code="scripts"))
    site.finish(number := site.begin("coded"))
    page.goto(f"/runs/{number}")
    follow(page, "Version 2")
    expect(page.locator("#source pre")).to_contain_text("<code>scripts</code>")
    for name in ("sql", "load.sql"):
        follow(page, name)
    expect(page.locator("#code pre")).to_have_text("select <new>")
    follow(page, "$(code)")
    follow(page, "picture.png")
    expect(page.locator("#code")).to_contain_text("no UTF-8 text")
    follow(page, "Diff from version 1")
    expect(page.locator(".diff")).to_contain_text("-select <old>+select <new>")
    assert page.goto("/plans/coded/versions/1?path=../coded.xml").status == 404

    with closing(sqlite3.connect(site.home / "wloadctl.db", timeout=60)) as store, store:
        store.execute("UPDATE attempts SET image = 'etl:7', image_digest = 'sha256:12ab' WHERE run = ?", [number])
    page.goto(f"/runs/{number}/node?name=load")
    expect(page.locator("#attempts")).to_contain_text("In the image etl:7, which was sha256:12ab")
    expect(page.locator("#attempts")).to_contain_text(site.read("plans/coded/versions")[0]["code"][:12])
