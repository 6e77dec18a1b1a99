"""Following a failure or a wait to its root, and finding it afterwards."""

import re
from datetime import date, datetime

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag
from tests.web.steps import confirm, follow, submit
from wloadctl.web.charts import Series
from wloadctl.web.links import split_at_links


@pytest.fixture(scope="module")
def chain(site):
    """A job fails two flows down, and another plan gives up waiting for that."""
    site.put_plan("bottom", serial("root", job("culprit", "echo the disk is full; false")))
    site.put_plan("middle", serial("root", tag("flow", "call", progname="bottom")))
    top = site.finish(site.begin("summit", serial("root", tag("flow", "call", progname="middle"))))["run"]
    gate = tag("waitfor", "gate", progname="summit", timeout=0.1)
    return top, site.finish(site.begin("waiter", serial("root", gate)))["run"]


def test_one_link_leads_from_a_failed_flow_or_a_timed_out_wait_to_the_log_of_its_cause(page, chain):
    top, waiter = chain
    for address in (f"/runs/{top}", f"/runs/{top}/node?name=call", f"/runs/{waiter}", f"/runs/{waiter}/node?name=gate"):
        page.goto(address)
        page.get_by_role("link", name=f"Log of culprit in run {top + 2}").click()
        expect(page.locator("#log")).to_contain_text("the disk is full")


def test_every_run_number_and_plan_name_is_a_link(site, chain):
    top, waiter = chain
    of_runs = [f"/runs/{run}{page}" for run in chain for page in ("", "/jobs", "/slow", "/node?name=root", "/resume")]
    others = ["/", "/runs", "/plans", "/audit", "/dates", "/logs?text=disk", f"/mend?action=ack&target={top}"]
    for address in (*of_runs, *others, f"/runs/{waiter}/node?name=gate"):
        main = html.fromstring(site.operator.get(address).raise_for_status().text).get_element_by_id("main")
        is_apart = " or ".join(f"ancestor::{name}" for name in ("a", "h1", "code", "button", "title", "time"))
        plain = "\n".join(main.xpath(f".//text()[not({is_apart})]"))
        plain = re.sub(r"\S+\.xml", "", plain)
        assert not re.search(r".*((?<!Would )\brun \d|#\d|\b(bottom|middle|summit|waiter)\b).*", plain), address


def test_a_word_is_taken_for_a_plan_only_where_one_would_stand():
    def links(text):
        parts = list(split_at_links(text, {"load", "a", "sales.eu"}))
        assert "".join(part for part, _ in parts) == text
        return [address for _, address in parts if address]

    assert links("load in run 7 has failed: a file is gone") == ["/runs/7"]
    assert links("Run 3 of sales.eu. It is in backfill:2") == ["/runs/3", "/plans/sales.eu", "/backfills/2"]
    assert links("load has run 4 for 20260101, and waits for a/x") == ["/plans/load", "/runs/4", "/plans/a"]
    assert links("there is no run 9") == []


def test_a_failure_that_was_retried_or_resumed_is_marked_and_found(site, page):
    flaky = job("flaky", 'test "$WLOADCTL_ATTEMPT" = 2 -o -e steady', maxnum=2, errdelay=0)
    site.finish(retried := site.begin("shaky", serial("root", job("sound"), flaky), date="2026-01-01"))
    site.write("steady", "")
    site.finish(clean := site.begin("shaky", date="2026-01-02"))
    site.finish(
        resumed := site.begin("shaky", serial("root", job("sound"), job("flaky", "test -e later")), date="2026-01-03")
    )
    site.write("later", "")
    site.call("resume", resumed)
    site.finish(resumed)
    page.goto("/plans/shaky")
    expect(page.locator("#job-flaky .mark")).to_have_text(["✓*", "✓", "✓*"])
    expect(page.locator("#job-sound .mark")).to_have_text(["✓"] * 3)
    follow(page, "All runs")
    page.get_by_label("State").select_option("recovered")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody th")).to_have_text([f"shaky #{resumed}", f"shaky #{retried}"])
    page.goto(f"/runs/{retried}")
    follow(page, "What had failed")
    expect(page.locator("tbody th")).to_have_text(["flaky"])
    assert clean not in [each["run"] for each in site.json("runs", "--recovered")]


def test_a_hold_and_a_pause_say_who_and_why(site, page):
    number = site.begin("halted", serial("root", gated("busy"), serial("group", job("next"))))
    eventually(lambda: "busy" in site.journal)
    page.goto(f"/runs/{number}/hold?node=group")
    confirm(page, "the totals look odd")
    for address in ("/", f"/runs/{number}/node?name=next", f"/runs/{number}/jobs"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("by operator: the totals look odd")
    page.goto(f"/runs/{number}/pause")
    confirm(page, "the vendor is on the line")
    for address in ("/", f"/runs/{number}", "/runs"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("by operator: the vendor is on the line")
    assert "the totals look odd" in site.out("why", number, "next")
    site.call("cancel", number)


def test_queues_says_why_each_line_waits(site, page):
    narrow = parallel("narrow", gated("one"), gated("two"), maxparallel=1)
    number = site.begin("lined", parallel("root", narrow, gated("owner", ostr="key"), gated("asker", ostr="key")))
    page.goto("/queues")
    expect(page.locator("#table-Queues")).to_contain_text(
        f"the maxparallel of narrow in run {number} is reached by one"
    )
    expect(page.locator("#locks")).to_contain_text(re.compile(rf"the lock key is held by \w+ \(run {number} of lined"))
    site.call("cancel", number)
    site.finish(number)


def test_tonight_names_the_active_plans_that_its_lists_have_no_room_for(site, page):
    numbers = [site.begin(f"many{index}", tag("recvevent", "hear", progname="never")) for index in range(25)]
    page.goto("/")
    expect(page.locator("#unlisted h2")).to_contain_text("5 more plans")
    assert len(set(re.findall(r"many\d+", page.locator("main").inner_text()))) == 25
    page.locator("#unlisted").get_by_role("link", name="1 running run").first.click()
    expect(page.locator("tbody tr")).to_have_count(1)
    site.call("repair", "cancel", *numbers, "--reason", "enough")


def test_the_graph_has_the_consumers_of_a_child_and_tells_blocked_from_waiting_and_running(site, page):
    site.put_plan("child", gated("inner"))
    for name in ("parent", "uncle"):
        site.put_plan(name, tag("flow", "call", progname="child"))
    numbers = [site.begin("parent"), site.begin("reader", tag("waitfor", "gate", progname="child"))]
    numbers.append(
        site.begin("stuck", serial("root", job("manual", autorun="N"), tag("waitfor", "gate", progname="reader")))
    )
    page.goto("/graph?plan=+PARENT+")
    for name, state in (("child", "running"), ("parent", "waiting"), ("reader", "waiting"), ("stuck", "blocked")):
        expect(page.locator(f"#box-of-{name} .note")).to_contain_text(state)
    expect(page.locator("#box-of-uncle")).to_have_count(0)
    assert site.read("graph", plan="reader")["plans"] == ["child", "parent", "reader", "stuck", "uncle"]
    site.call("repair", "cancel", *numbers, "--reason", "enough")


@pytest.mark.parametrize(
    ("attempts", "growth"),
    [
        ([10] * 13 + [40], None),  # one slow night
        ([(1, "error")] * 7 + [10] * 7, None),  # it used to fail at once
        ([10] * 11 + [(99, "timeout")] * 3, None),
        ([10, 30] * 7, None),
        ([0.1] * 7 + [0.3] * 7, None),
        ([10, 40], None),
        ([10] * 8 + [30] * 4 + [(1, "error"), (2, None)], 3),  # whatever its last attempts did
        (range(100, 170, 5), 160 / 105),  # a little each night
    ],
)
def test_a_job_is_tagged_as_growing_only_if_its_passes_have_grown(attempts, growth):
    pairs = (each if isinstance(each, tuple) else (each, "success") for each in attempts)
    cells = [{"last_attempt": {"cpu_seconds": seconds, "outcome": outcome}} for seconds, outcome in pairs]
    assert Series.of(cells, "cpu").growth == growth


def test_filters_ignore_case_and_outer_spaces_and_the_audits_match_parts_of_words(site):
    site.finish(number := site.begin("Ledger", parallel("root", job("Übertrag", "echo hello; false"))))
    site.call("pass", number, "Übertrag", "--reason", "by hand")
    for address, words in (
        ("/runs?plan=+ledger+", f"#{number}"),
        ("/plans?text=+LEDG+", "/plans/Ledger"),
        ("/dates?text=+LEDG+", "/plans/Ledger"),
        ("/plans/Ledger?text=+übertrag+", 'id="job-'),
        (f"/runs/{number}/jobs?text=+übertrag+", 'id="job-'),
        ("/logs?text=hello&plan=ledger+", "line=1"),
        (f"/audit?plan=LEDGER&node=+über&action=PAS&run=+%23{number}", "by hand"),
        ("/audit?actor=PERAT&action=trig", f"#{number}"),
    ):
        assert words in site.viewer.get(address).text, address
    assert "no such entry" in site.viewer.get("/audit?node=%25").text
    assert site.read("audit", action="pas") == [] and site.json("audit", "--action", "pas", "--by-parts")


def test_a_search_with_a_line_says_from_where_it_has_looked(site, page):
    site.finish(number := site.begin("lines", job("say", "echo needle; seq 100; echo needle; seq 100")))
    page.goto(f"/runs/{number}/node?name=say")
    for line, words in (("102", "1 line with that text from line 102 on"), ("103", "No line from line 103 on has")):
        page.get_by_label("Text").fill("needle")
        page.get_by_label("Line", exact=True).fill(line)
        submit(page)
        expect(page.locator("#output")).to_contain_text(words)
    follow(page, "Search from the start")
    expect(page.locator("#log span")).to_have_count(2)


def test_no_list_is_cut_off_on_a_phone(page, chain):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in ("/runs", "/plans", "/audit", "/queues", f"/runs/{chain[0]}/jobs"):
        page.goto(address)
        assert page.locator(".scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)"), (
            address
        )


def test_a_plans_page_has_its_timetable_and_times_are_typed_in_its_zone(site, page):
    settings = {"timezone": "Asia/Tokyo", "calendar": "JP", "dateoffset": -1, "dueif": "1 == 1"}
    site.put_plan("tokyo", plan("tokyo", job("a"), schedule="0 3 * * *", **settings))
    page.goto("/plans/tokyo")
    for words in ("Zone Asia/Tokyo", "Calendar JP", "dateoffset -1", "dueif 1 == 1", "03:00:00 JST"):
        expect(page.locator(".facts")).to_contain_text(words)
    dates = [date.fromisoformat(each) for each in page.locator("#coming td:nth-child(2)").all_inner_texts()]
    times = [datetime.fromisoformat(each.get_attribute("datetime")) for each in page.locator("#coming time").all()]
    assert len(set(dates)) == 10 and all(each.weekday() < 5 for each in dates)
    assert [(each.date(), each.hour) for each in times] == [(each, 18) for each in dates]
    site.call("disable", "tokyo")
    for address in ("/plans/tokyo", "/plans?text=tokyo", "/"):
        page.goto(address)
        expect(page.locator("#coming, .facts time, #plan-tokyo time")).to_have_count(0)

    site.put_plan("hourly", plan("hourly", job("a"), schedule="0 * * 1 *", timezone="Asia/Tokyo"))
    site.call("disable", "hourly")
    page.goto("/plans/hourly/backfill")
    page.get_by_label("a time in Asia/Tokyo").fill("2026-01-05 03:00")
    page.get_by_label("To inclusive").fill("2026-01-05 04:00")
    page.keyboard.press("Enter")
    expect(page.locator("#preview li")).to_contain_text(["03:00:00 JST", "04:00:00 JST"])
    confirm(page, "two hours")
    assert [each["duetime"][:16] for each in site.read("runs", plan="hourly")] == [
        "2026-01-04T19:00",
        "2026-01-04T18:00",
    ]


def test_loading_again_shows_a_schedule_that_overrides_the_files_and_can_drop_it(site, admin):
    site.call("load", site.write("over.xml", plan("over", job("a"), schedule="0 0 29 2 *")), "--schedule", "0 1 29 2 *")
    admin.goto("/plans/over")
    expect(admin.locator(".facts")).to_contain_text("0 1 29 2 *, from --schedule")
    admin.goto("/plans/over/load")
    expect(admin.locator("#preview")).to_contain_text("keeps the schedule 0 1 29 2 * that --schedule gave it")
    admin.get_by_label("Go back to the schedule in its file").check()
    expect(admin.locator("#preview")).to_contain_text("It would next be due")
    confirm(admin, "the file is right")
    expect(admin.locator(".facts")).to_contain_text("Schedule 0 0 29 2 *")
