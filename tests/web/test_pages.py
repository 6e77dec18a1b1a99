"""What the pages show, in Chromium."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.api.listener import body
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag
from tests.web.steps import follow, submit
from wloadctl.web.charts import Gantt

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;#?"


def test_tonight_names_each_plan_once_and_tells_trouble_warnings_work_and_waits_apart(site, page):
    site.put_plan("usual", plan("usual", serial("root", gated("usual")), schedule="0 0 29 2 *"))
    site.open("usual")
    site.finish(site.begin("usual"))
    (site.folder / "open.usual").unlink()
    site.finish(site.begin("soft", job("optional", "false", ignoreerr="Y")))
    page.goto("/")
    expect(page.locator("#attention")).to_contain_text("Nothing needs you, though there are warnings")
    expect(page.locator("#warnings")).to_contain_text("optional")
    expect(page.locator("#quiet")).to_contain_text("usual")
    page.locator("#warnings .name").focus()
    site.begin("usual")
    site.begin("patient", tag("recvevent", "hear", progname="never"))
    site.begin("manual", serial("root", job("approval", autorun="N")))
    site.begin("broken", parallel("root", job("culprit", "exit 7"), tag("recvevent", "hear", progname="never")))
    site.begin("broken", date="2026-01-01")
    expect(page.locator("#attention")).to_contain_text("culprit failed: exit 7")
    expect(page.locator("#attention")).to_contain_text("approval held")
    expect(page.locator("#attention")).not_to_contain_text("Nothing needs you")
    expect(page.locator("#working")).to_contain_text("expected to end")
    expect(page.locator("#waiting .name")).to_have_text(["patient"])
    expect(page).to_have_title(re.compile(r"^\(2\) Tonight"))
    assert sorted(page.locator(".name").all_inner_texts()) == ["broken", "manual", "patient", "soft", "usual"]
    expect(page.locator("#warnings .name")).to_be_focused()
    site.open("usual")


def test_a_timeline_has_attempts_waits_the_critical_path_and_says_what_is_off_it(site, page):
    flaky = job("flaky", 'test "$WLOADCTL_ATTEMPT" = 2', maxnum=2, errdelay=0.5)
    last = job("last", deadline="1h", monititle="Tell everybody")
    tree = serial("root", job("poll", cyclecount=30), parallel("both", job("quick"), flaky), last, maxnum=5)
    site.finish(number := site.begin("drawn", tree))
    page.goto(f"/runs/{number}")
    expect(page.locator("#box-of-last")).to_contain_text("Tell everybody")
    expect(page.locator("#box-of-poll")).to_contain_text("ran 30×")
    row = page.locator(".gantt .row", has_text="flaky").get_by_role("img")
    expect(row).to_have_accessible_name(re.compile("critical path.*attempt 1: error.*waited.*attempt 2: success"))
    expect(page.locator(".gantt .critical .label")).to_contain_text(["flaky", "last"])
    expect(page.locator(".gantt .row").last).to_contain_text("off the chart")
    expect(page.locator(".gantt .row", has_text="poll")).to_contain_text("last 20 of 30 attempts")

    page.locator("#box-of-quick a").click()
    follow(page, "Open quick")
    expect(page.locator("#why")).to_contain_text("has succeeded")
    expect(page.locator("#log")).to_have_text("It printed nothing.")
    expect(page.locator("#attempts tbody tr")).to_have_count(1)
    expect(page.locator("#attributes tr", has_text="maxnum").locator("td")).to_have_text(["5", "root"])
    expect(page.locator("#attributes tr", has_text="killgrace")).to_contain_text("the default")


def arrows(page):
    return sorted(page.locator("#arrows title").all_text_contents())


def test_a_plan_that_has_never_run_is_drawn_by_its_true_needs(site, page):
    aside = job("aside", **{"async": "Y"})
    both = parallel("both", job("x"), job("y", lean="x"), job("z"))
    site.put_plan("true", tag("try", "root", job("a"), aside, both, tag("finally", "end", job("tidy"))))
    page.goto("/plans/true")
    assert arrows(page) == ["aside needs a", "both needs a", "end needs aside", "end needs both", "y needs x"]
    page.locator("#box-of-y a").click()
    expect(page.locator("#chosen .needs li")).to_have_text(["a", "x"])
    expect(page.locator("#chosen .needed-by li")).to_have_text(["end"])
    page.reload()
    assert page.locator(".job.upstream .sign + text").all_text_contents() == ["a", "x"]
    assert page.locator(".job.apart .sign + text").all_text_contents() == ["aside", "z"]


def test_a_hundred_models_are_all_drawn_each_after_its_needs_and_a_long_chain_shows_its_gaps(site, page):
    needs = {index: {index - 20, index - 20 - index % 3} - {-1, -2} if index >= 20 else () for index in range(100)}
    models = (job(f"m{n}", **{"lean": ",".join(f"m{each}" for each in needs[n])} if needs[n] else {}) for n in needs)
    site.put_plan("models", parallel("root", *models))
    page.goto("/plans/models")
    boxes = page.locator(".box.job").evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert len(boxes) == 100 and len(arrows(page)) == sum(map(len, needs.values()))
    assert all(boxes[need]["right"] < boxes[index]["left"] for index in needs for need in needs[index])

    steps = (job("step45", "false") if index == 45 else tag("nulljob", f"step{index}") for index in range(1, 61))
    site.finish(number := site.begin("chain", serial("root", *steps)))
    page.goto(f"/runs/{number}")
    assert {"35 more needs step9", "step45 needs 35 more", "15 more needs step45"} < set(arrows(page))
    page.goto(f"/runs/{number}?chosen=step30")
    assert {"step30 needs step29", "step31 needs step30"} < set(arrows(page))


def test_a_plan_that_is_too_tangled_to_draw_says_so_and_lists_its_nodes(site):
    models = (job(f"m{n}", lean=",".join(f"m{each}" for each in range(n))) for n in range(1, 60))
    site.put_plan("tangled", parallel("root", job("m0"), *models))
    text = site.viewer.get("/plans/tangled").text
    assert "These 61 boxes have too many long arrows" in text and "?chosen=m59" in text


def test_a_live_log_follows_its_end_keeps_a_readers_place_and_is_not_replaced_by_a_new_attempt(site, page):
    wait = 'until [ -e "say$WLOADCTL_ATTEMPT.$1" ]; do sleep 0.02; done'
    says = 'seq 5000; wait_for 1; echo "try $WLOADCTL_ATTEMPT"; wait_for 2; seq 600; false'
    number = site.begin("chatty", serial("root", job("a", f"wait_for() {{ {wait}; }}; {says}", maxnum=2, errdelay=0)))
    eventually(lambda: "5000" in site.read(f"runs/{number}/log", job="a")["output"])
    page.goto(f"/runs/{number}/node?name=a")
    log = page.locator("#log")
    is_at_end = "log => log.scrollTop > 0 && log.scrollHeight - log.scrollTop - log.clientHeight < 2"
    assert log.evaluate(is_at_end)
    site.write("say1.1", "")
    expect(page.locator("#L5001")).to_contain_text("try 1")
    assert log.evaluate(is_at_end)
    log.evaluate("log => log.scrollTo(0, 0)")
    for name in ("say1.2", "say2.1"):
        site.write(name, "")
    expect(page.locator("#newer")).to_contain_text("Read attempt 2")
    expect(log.locator("span").first).to_have_text("4502")
    expect(log).to_contain_text("try 1")
    follow(page, "Read attempt 2")
    expect(log).to_contain_text("try 2")
    site.write("say2.2", "")


def test_a_log_is_searched_paged_linked_to_and_downloaded_whole(site, page):
    command = r"seq -f 'row %g' 3000; yes $$(printf '\033[31mred\033[0m') | head -90000; echo n=7 > $WLOADCTL_OUTPUT"
    site.finish(number := site.begin("long", job("say", command), date="2026-03-04"))
    page.goto(f"/runs/{number}/node?name=say")
    expect(page.locator("#outputs tbody").locator("th, td")).to_have_text(["n", "7"])
    expect(page.locator("#parts")).to_contain_text("Lines 92,501 to 93,000 of 93,000")
    follow(page, "Start")
    follow(page, "Later")
    expect(page.locator("#log span").first).to_have_text("row 501")
    page.get_by_label("Text").fill("row 123")
    submit(page)
    expect(page.locator("#log span")).to_have_count(11)
    follow(page, "1234")
    expect(page.locator("#log [aria-current] span")).to_have_text("row 1234")
    expect(page.locator("#L1234")).to_be_in_viewport()
    with page.expect_download() as download:
        follow(page, "Download all of it")
    assert download.value.suggested_filename == f"long-20260304-run{number}-say-attempt1.log"
    assert set(download.value.path().read_text().splitlines()[3000:]) == {"\x1b[31mred\x1b[0m"}
    page.goto("/logs?text=row+2999")
    follow(page, "2,999")
    expect(page.locator("#log [aria-current] span")).to_have_text("row 2999")


def test_five_thousand_jobs_fold_down_to_what_matters_and_unfold_by_keyboard(site, page):
    def step(group, index):
        name = f"job{group}_{index}"
        return job(name, "false") if name == "job31_77" else tag("nulljob", name)

    groups = (parallel(f"group{group}", *(step(group, index) for index in range(100))) for group in range(50))
    site.finish(number := site.begin("large", parallel("root", *groups)))
    page.goto(f"/runs/{number}")
    expect(page.locator("#picture .job.bad")).to_contain_text("job31_77")
    expect(page.locator("#picture h2")).to_contain_text("1 failed, 4,999 succeeded")
    assert page.locator("*").count() < 2500
    page.locator("#picture").get_by_role("button", name="Unfold group0").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".gantt")).to_contain_text("job0_0")
    page.keyboard.press("Space")
    expect(page.locator(".gantt")).not_to_contain_text("job0_0")
    page.locator("#picture").get_by_role("link", name="90 more in group31").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#children tbody tr").last).to_contain_text("job31_99")
    follow(page, "1 failed")
    expect(page.locator("#children tbody th")).to_have_text(["job31_77"])


def test_the_grid_goes_by_run_date_keeps_old_failures_and_times_the_attempt(site, page):
    site.finish(first := site.begin("daily", serial("root", job("old", "false")), date="2026-06-01"))
    site.finish(last := site.begin("daily", serial("root", job("new", "test -e mended")), date="2026-06-02"))
    site.write("mended", "")
    body(site.operator.post(f"/api/v1/runs/{last}/resume"))
    site.finish(last)
    for day in range(1, 15):
        site.finish(site.begin("daily", date=f"2025-12-{day:02}"))
    grown = [last, last + 13, last + 14]  # those of the three latest dates
    with closing(sqlite3.connect(site.home / "wloadctl.db", timeout=60)) as store, store:
        store.execute("UPDATE nodes SET started_at = started_at - 3600 WHERE run = ?", [last])  # the operator slept
        store.execute(
            "UPDATE attempts SET started_at = ended_at - 10 * (1 + 3 * (run IN (?, ?, ?))) WHERE node = 'new'", grown
        )
    page.goto("/plans/daily")
    cells = page.locator("#grid tbody td a")
    expect(cells.first).to_have_accessible_name("new on 2025-12-03: succeeded 10s")
    expect(cells.nth(-2)).to_have_accessible_name("new on 2026-06-02: recovered 40s")
    expect(cells.last).to_have_accessible_name(re.compile("old on 2026-06-01: failed"))
    expect(page.locator("#grid tbody tr")).to_contain_text(["4.0× what it was", "no longer in the plan"])
    expect(page.locator(f"#grid thead a[href='/runs/{first}']")).to_contain_text("2026")
    follow(page, "Earlier runs")
    expect(cells).to_have_count(2)
    follow(page, "new")
    expect(page.locator("figcaption")).to_contain_text(["at most 40s, usually 10s", "CPU time", "Peak memory"])
    expect(page.locator("#chart-duration rect")).to_have_count(15)


def test_a_job_that_its_run_has_dropped_keeps_its_log_and_no_attempt_is_out_of_reach(site):
    site.finish(number := site.begin("mended", serial("root", job("was", "echo it broke; false"))))
    site.put_plan("mended", serial("root", job("now", cyclecount=205)))
    body(site.operator.post(f"/api/v1/runs/{number}/resume", json={"latest_plan": True}))
    site.finish(number)
    assert "it broke" in site.viewer.get(f"/runs/{number}/node?name=was", follow_redirects=True).text
    assert 'before=6">Earlier attempts' in site.viewer.get(f"/runs/{number}/node?name=now").text
    assert "5 of 205" in site.viewer.get(f"/runs/{number}/node?name=now&before=6").text


def test_the_search_box_and_the_filters_find_things_from_the_keyboard(site, page):
    site.finish(number := site.begin("ledger", parallel("root", job("post_entries", "false")), date="2026-02-03"))
    page.goto("/agents")
    for text, heading in (("LEDG", "ledger"), ("post_ent", "post_entries"), (f"#{number}", f"ledger #{number}")):
        page.keyboard.press("/")
        page.keyboard.type(f"{text}\n")
        expect(page.locator("#found a").first).to_be_focused()
        submit(page)
        expect(page.locator("h1")).to_have_text(re.compile(rf"^{heading}\b"))
    for address, choices in (
        ("/runs", {"Plan": "ledger", "From": "2026-02-03", "To": "2026-02-03"}),
        ("/plans", {"Name": "edge"}),
        ("/audit", {"Plan": "ledger", "Did": "trigger"}),
    ):
        page.goto(address)
        for label, value in choices.items():
            page.locator("#filters").get_by_label(label, exact=True).fill(value)
        submit(page)
        page.goto(page.url)
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.locator("tbody")).to_contain_text("ledger")
    page.goto("/runs?plan=ledgre")
    expect(page.get_by_role("alert")).to_contain_text("did you mean ledger")


def test_queues_name_who_holds_and_who_waits_with_their_plans(site, page):
    holder = site.begin("holding", gated("keeper", ostr="vault"))
    eventually(lambda: "keeper" in site.journal)
    waiter = site.begin("wanting", job("asker", ostr="vault", splitcount=7))
    page.goto("/queues")
    cells = page.locator("#locks tr", has_text="vault").locator("td")
    expect(cells).to_contain_text([f"keeper holding #{holder}", f"wanting #{waiter}: asker[1],"])
    cells.get_by_role("link", name="2 more").click()
    expect(page.locator("tbody tr")).to_have_count(7)
    site.open("keeper")


def test_every_time_is_in_the_zone_that_the_footer_names(site, page):
    site.put_plan("abroad", plan("abroad", job("a"), schedule="1.days", timezone="Asia/Tokyo"))
    [fire] = eventually(lambda: site.read("plans/abroad/fires"))
    page.goto("/plans/abroad")
    expect(page.locator("#fires tbody tr")).to_contain_text(["started"])
    expect(page.locator("#fires time").last).to_contain_text(
        f"{datetime.fromisoformat(fire['due_at']).astimezone(UTC):%T}"
    )
    expect(page.locator("footer")).to_contain_text("Times are in UTC")


def test_a_timeline_follows_a_change_of_the_clock():
    times = {"started_at": "2026-10-25T01:00:00+02:00", "ended_at": "2026-10-25T04:00:00+01:00"}
    root = {"children": [], "attempts": [], "deadline": None, "waiting_since": None, "state": "succeeded", **times}
    ticks = Gantt({"root": root, "expected_end": None, **times}, ZoneInfo("Europe/Berlin")).ticks
    assert [label for _, label in ticks] == ["01:00 CEST", "02:00 CEST", "02:00 CET", "03:00 CET"]


def test_browsers_share_a_page_and_a_poll_gets_it_only_when_it_is_new(site):
    def poll(client, has="nothing"):
        return client.get("/plans?text=shared", headers={"monitor-has": has})

    def made(response):
        return re.search('data-made="(.*?)"', response.text)[1]

    colleague = site.client(site.issue("colleague", "viewer"))
    eventually(lambda: made(poll(site.viewer)) == made(poll(colleague)))
    assert "colleague" in poll(colleague).text and "colleague" not in poll(site.viewer).text
    eventually(lambda: poll(colleague, made(poll(site.viewer))).status_code == 204)
    site.put_plan("shared", job("a"))
    eventually(lambda: "/plans/shared" in poll(colleague).text)


def test_the_pages_of_a_busy_run_that_are_opened_together_are_whole_and_come_to_show_its_end(site, page):
    number = site.begin("busy", parallel("root", gated("straggler"), job("quick", splitcount=600)))
    site.read(f"runs/{number}/wait", job="quick[100]")
    parts = ("", "/jobs", "/jobs?state=waiting", "/node?name=quick", "/node?name=straggler", "/slow")
    with ThreadPoolExecutor(len(parts)) as pool:
        assert {each.status_code for each in pool.map(site.viewer.get, (f"/runs/{number}{it}" for it in parts))} == {
            200
        }
    page.goto(f"/runs/{number}")
    site.open("straggler")
    expect(page.locator("#picture h2")).to_contain_text("601 succeeded")


@pytest.fixture(scope="module")
def addresses(site):
    """Of every page, filled with long names and with markup."""
    name = MARKUP + "x" * 60
    failing = job(name, "echo '</pre><img src=x onerror=alert(1)>'; printf '\\377'; false", jobdesc=MARKUP)
    tree = parallel(f"{MARKUP}s", failing, gated(f"{MARKUP}w", ostr=MARKUP))
    file = site.write("markup.xml", plan(MARKUP, tree, {"A": MARKUP}))
    site.call("load", file)
    number = int(site.out("trigger", MARKUP, "--reason", MARKUP))
    site.read(f"runs/{number}/wait", job=name)
    quoted, plan_name = ("".join(f"%{ord(each):02x}" for each in text) for text in (name, MARKUP))
    of_run = ["", f"/node?name={quoted}", "/jobs", "/slow", f"/pass?node={quoted}", "/cancel", "/variable?name=A"]
    of_plan = [
        "",
        f"/job?name={quoted}",
        "/diff?old=1",
        "/trigger",
        "/backfill",
        "/disable",
        "/versions/1",
        "/dates/2026-01-01",
    ]
    yield [
        *("/", "/dates", "/runs", "/plans", "/graph", "/queues", "/audit", "/search?q=img", "/logs?text=img"),
        *(f"/plans/{plan_name}{each}" for each in of_plan),
        *(f"/runs/{number}{each}" for each in of_run),
        f"/mend?action=pass&run={number}&target={number}/{quoted}",
    ]
    body(site.operator.post(f"/api/v1/runs/{number}/cancel"))


def test_every_page_keeps_text_as_text_fits_a_phone_and_names_its_states_and_controls(page, addresses):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in [*addresses, *(others := ("/agents", "/backfills", "/approvals", "/deadlines"))]:
        assert page.goto(address).status == 200
        assert page.locator("main img").count() == 0
        assert MARKUP in page.locator("main").text_content() or address in others
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        assert all(page.locator(".mark").all_inner_texts())
        assert not re.search(r"(?m)- (link|button|textbox|checkbox|img):?$", page.locator("body").aria_snapshot())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_colour_of_text_is_legible(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto("/agents")

    def luminance(name):
        digits = page.evaluate("name => getComputedStyle(document.body).getPropertyValue(`--${name}`)", name)[1:]
        parts = bytes.fromhex(digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    assert (luminance("page") < luminance("text")) == (scheme == "dark")
    for name in ("text", "muted", "link", "good", "bad", "odd", "busy", "wait", "held", "idle"):
        darker, lighter = sorted([luminance(name), luminance("page")])
        assert lighter / darker >= 4.5, name


def test_a_viewer_is_offered_no_repairs(site, addresses):
    forms = r"/(resume|cancel|rerun|pass|kill|trigger|backfill|disable|variable|mend|maintenance)\b"
    for address in addresses:
        response = site.viewer.get(address)
        assert response.status_code == 403 if re.search(forms, address) else not re.search(forms, response.text)


def test_a_page_says_when_the_daemon_is_gone_and_carries_on_when_it_is_back(site, open_page):
    page = open_page(site.url, site.tokens["viewer"], timezone_id="Asia/Tokyo")
    page.goto("/runs")
    site.call("daemon", "stop")
    expect(page.locator("#offline")).to_contain_text(re.compile(r"does not answer.* at [\d:]+ UTC"))
    site.start().begin("later", serial("root", job("a")))
    expect(page.locator("tbody")).to_contain_text("later")
    expect(page.locator("#offline")).to_be_hidden()
