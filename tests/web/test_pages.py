"""What the pages show, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.listener import body
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;#?"


def test_tonight_has_trouble_first_then_what_runs_then_what_is_due(site, page):
    site.put_plan("usual", plan("usual", serial("root", gated("usual")), schedule="0 0 29 2 *"))
    site.open("usual")
    site.finish(site.begin("usual"))
    (site.folder / "open.usual").unlink()
    page.goto("/")
    expect(page.locator("h2")).to_contain_text(["Needs attention", "Running", "Due"])
    expect(page.locator("#due")).to_contain_text("usual")
    page.locator("#due a").focus()
    site.begin("usual")
    site.begin("broken", serial("root", job("culprit", "exit 7")))
    expect(page.locator("#attention")).to_contain_text("culprit failed: exit 7")
    expect(page.locator("#running")).to_contain_text("expected to end")
    expect(page).to_have_title(re.compile(r"^\(\d+\) Tonight"))
    expect(page.locator("#due a")).to_be_focused()
    site.open("usual")


def test_a_run_is_drawn_with_its_groups_attempts_waits_critical_path_and_deadline(site, page):
    flaky = job("flaky", 'test "$WLOADCTL_ATTEMPT" = 2', maxnum=2, errdelay=0.5)
    last = job("last", deadline="1h", monititle="Tell everybody")
    site.finish(number := site.begin("drawn", serial("root", parallel("both", job("quick"), flaky), last, maxnum=5)))
    page.goto(f"/runs/{number}")
    expect(page.locator("#picture .serial .parallel .job")).to_contain_text(["quick", "flaky"])
    expect(page.locator("#picture .job").last).to_contain_text("Tell everybody")
    row = page.locator(".gantt .row", has_text="flaky").get_by_role("img")
    expect(row).to_have_accessible_name(re.compile("critical path.*attempt 1: error.*waited.*attempt 2: success"))
    expect(page.locator(".gantt .critical .label")).to_contain_text(["flaky", "last"])
    expect(page.locator(".gantt .row", has_text="last")).to_contain_text("deadline")

    page.locator("#picture").get_by_role("link", name="quick").click()
    expect(page.locator("#why")).to_contain_text("succeeded")
    expect(page.locator("#attempts tbody tr")).to_have_count(1)
    expect(page.locator("#attributes tr", has_text="maxnum").locator("td")).to_have_text(["5", "root"])
    expect(page.locator("#attributes tr", has_text="killgrace")).to_contain_text("the default")


def test_a_log_opens_at_its_end_and_follows_the_job_through_a_retry(site, page):
    wait = 'until [ -e "say$WLOADCTL_ATTEMPT.$1" ]; do sleep 0.02; done'
    command = f'wait_for() {{ {wait}; }}; seq 5000; wait_for 1; echo "try $WLOADCTL_ATTEMPT"; wait_for 2; false'
    number = site.begin("chatty", serial("root", job("a", command, maxnum=2, errdelay=0)))
    eventually(lambda: "5000" in site.read(f"runs/{number}/log", job="a")["output"])
    page.goto(f"/runs/{number}/node?name=a")
    log = page.locator("#log")
    is_at_end = "log => log.scrollTop > 0 && log.scrollHeight - log.scrollTop - log.clientHeight < 2"
    assert log.evaluate(is_at_end)
    site.write("say1.1", "")
    expect(log).to_contain_text("4999 5000 try 1")
    assert log.evaluate(is_at_end)
    for name in ("say1.2", "say2.1"):
        site.write(name, "")
    expect(log).to_contain_text("try 2")
    expect(log).not_to_contain_text("try 1")
    site.write("say2.2", "")


def test_five_thousand_jobs_fold_down_to_what_matters_and_unfold_by_keyboard(site, page):
    def step(group, index):
        name = f"job{group}_{index}"
        return job(name, "false") if name == "job31_77" else tag("nulljob", name)

    groups = (parallel(f"group{group}", *(step(group, index) for index in range(100))) for group in range(50))
    site.finish(number := site.begin("large", parallel("root", *groups)))
    page.goto(f"/runs/{number}")
    expect(page.locator("#picture .job.bad")).to_contain_text("job31_77")
    expect(page.locator("#picture h2")).to_contain_text("1 failed, 4,999 succeeded")
    assert page.locator("*").count() < 2000
    page.locator("#picture").get_by_role("button", name="Unfold group0").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".gantt")).to_contain_text("job0_0")
    page.keyboard.press("Space")
    expect(page.locator(".gantt")).not_to_contain_text("job0_0")
    page.locator("#picture").get_by_role("link", name="group31").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#children tbody tr").last).to_contain_text("job31_99")
    page.get_by_role("link", name="1 failed").click()
    expect(page.locator("#children tbody th")).to_have_text(["job31_77"])


def test_a_plan_has_its_jobs_by_run_date_and_its_due_times(site, page):
    site.put_plan("daily", plan("daily", serial("root", job("odd", "test $(rundate) != 20270105")), schedule="5.days"))
    site.finish(eventually(lambda: site.read("runs", plan="daily"))[0]["run"])
    for date in ("2027-01-05", "2027-01-04"):
        site.finish(site.begin("daily", date=date))
    page.goto("/plans/daily")
    cells = page.locator("#grid tbody").get_by_role("link", name="on 2027-01-0")
    expect(cells.first).to_have_accessible_name(re.compile("odd on 2027-01-04: succeeded"))
    expect(cells.last).to_have_accessible_name(re.compile("odd on 2027-01-05: failed"))
    assert len(page.locator("#grid polyline").get_attribute("points").split()) == 3
    expect(page.locator("#fires tbody tr")).to_contain_text(["next", "started"])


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
    of_run = ["", f"/node?name={quoted}", f"/pass?node={quoted}", "/cancel", "/variable?name=A"]
    of_plan = [f"/plans/{plan_name}", f"/plans/{plan_name}/trigger"]
    yield ["/", "/runs", "/plans", "/queues", "/audit", *of_plan, *(f"/runs/{number}{each}" for each in of_run)]
    body(site.operator.post(f"/api/v1/runs/{number}/cancel"))


def test_names_reasons_and_output_are_text(page, addresses):
    for address in addresses:
        assert page.goto(address).status == 200
        assert page.locator("main img").count() == 0
        assert MARKUP in page.locator("main").inner_text() or page.get_by_label("Value").input_value() == MARKUP


def test_every_page_fits_a_phone_and_names_its_states_and_controls(page, addresses):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in [*addresses, "/agents"]:
        page.goto(address)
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
    for address in addresses[:6] + addresses[7:9]:
        assert not re.search(r"/(resume|cancel|rerun|pass|kill|trigger|variable)\b", site.viewer.get(address).text)


def test_a_page_says_when_the_daemon_is_gone_and_carries_on_when_it_is_back(site, page):
    page.goto("/runs")
    site.call("daemon", "stop")
    expect(page.locator("#offline")).to_contain_text("does not answer")
    site.start().begin("later", serial("root", job("a")))
    expect(page.locator("tbody")).to_contain_text("later")
    expect(page.locator("#offline")).to_be_hidden()
