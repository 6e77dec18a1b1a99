"""A form does what its page said, once, and is offered only to whoever may send it."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.api.listener import Listener, body, read_form
from tests.installation import eventually, gated, noting, states
from tests.markup import job, parallel, plan, serial, tag
from tests.web.steps import confirm, follow, send, sign_in


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    queues = "[queue.default]\nslots = 20\n[queue.narrow]\nslots = 1\nlimit = 1\n[queue.db]\nslots = 1"
    with closing(Listener(tmp_path_factory.mktemp("site"), queues)) as listener:
        yield listener.open_for_business()


def test_a_failure_that_a_later_run_has_mended_is_not_offered_and_not_repeated(site, page):
    site.put_plan("twice", noting("twice", "test -e twice.mended"))
    old, still = (site.finish(site.begin("twice", date=date))["run"] for date in ("2026-01-01", "2026-01-02"))
    site.write("twice.mended", "")
    site.finish(site.begin("twice", date="2026-01-01"))
    page.goto("/runs?plan=twice&state=failed")
    page.get_by_label("All on this page").check()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1")).to_have_text("Resume 1 run")
    page.goto(f"/mend?action=resume&target={old}&target={still}&force=on")
    expect(page.locator("#preview")).to_contain_text(f"run {old} is left out")
    send(page, "it is mended")
    expect(page.locator("#outcome")).to_contain_text("1 run was resumed")
    assert site.finish(still)["state"] == "succeeded" and site.journal.count("twice") == 4


def test_a_form_that_is_sent_again_after_a_restart_says_so_and_one_that_was_never_sent_works(site, page):
    site.finish(number := site.begin("again", job("a")))
    used, addresses = [], []
    for address in (f"/runs/{number}/rerun?node=a", "/plans/again/trigger"):
        used.append(read_form(site.operator, address))
        addresses.append(used[-1](reason="first").headers["location"])
    site.finish(number)
    unused = read_form(site.operator, "/plans/again/disable")
    site.call("daemon", "stop")
    site.start()
    for send_it, address in zip(used, addresses, strict=True):
        assert send_it(reason="first").headers["location"] == address
        page.goto(address)
        expect(page.locator("h1")).to_contain_text("Sent before")
        expect(page.locator("#outcome")).to_contain_text("nothing was done now")
    assert "was disabled" in site.operator.get(unused(reason="late").headers["location"]).text
    assert [each["action"] for each in site.read("audit", plan="again")] == [
        "disable",
        "trigger",
        "rerun",
        "trigger",
        "load",
    ]


def test_a_request_that_is_open_when_the_daemon_stops_is_told_so(site):
    number = site.begin("open", tag("recvevent", "hear", progname="never"))
    client = site.client(site.issue("waiter", "viewer"))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.get, f"/api/v1/runs/{number}/wait?timeout=300")
        eventually(lambda: any(it["name"] == "waiter" and it["last_used_at"] for it in site.json("token", "list")))
        site.call("daemon", "stop")
        answer = waiting.result()
    site.start()
    assert body(answer, 503) == {"error": "the daemon stopped before it answered", "code": "disconnected"}


def test_enter_in_a_variables_field_adds_no_line_and_a_line_break_can_be_seen(site, page):
    site.finish(number := site.begin("typed", plan("typed", job("a", "false $(V)"), {"V": "N"})))
    page.goto(f"/runs/{number}/variable?name=V")
    page.get_by_label("Value", exact=True).fill("Y")
    page.keyboard.press("Enter")
    confirm(page, "agreed")
    assert site.read(f"runs/{number}/variables") == {"V": "Y"}
    follow(page, "Set V")
    page.get_by_label("The value has several lines").check()
    page.locator("textarea#value").fill("Y\n")
    send(page, "on purpose")
    expect(page.locator("#outcome")).to_contain_text(r"V was set to 'Y\n'")
    page.goto(f"/runs/{number}")
    expect(page.locator("#variables code")).to_have_text("Y↵")


def test_a_choice_that_is_made_before_the_script_has_come_is_previewed_too(site, page):
    site.finish(number := site.begin("hasty", serial("root", job("a"), job("b"))))
    held = []
    page.route("**/forms.js", lambda route: held.append(route))
    with page.expect_request("**/forms.js"):
        page.goto(f"/runs/{number}/rerun?node=a", wait_until="commit")
    page.get_by_label("Also run all that depends on it").check()
    held[0].continue_()
    expect(page.locator("#preview li")).to_have_text(["a", "b"])


def test_all_on_this_page_is_offered_only_once_the_script_is_there_to_tick_them(site, page):
    site.finish(site.begin("eager", job("a", "false")))
    held = []
    page.route("**/forms.js", lambda route: held.append(route))
    with page.expect_request("**/forms.js"):
        page.goto("/runs?plan=eager", wait_until="commit")
    expect(page.locator("input[name=target]")).to_be_visible()
    assert page.locator("#tick-all").is_hidden()
    held[0].continue_()
    page.get_by_label("All on this page").check()
    expect(page.locator("input[name=target]")).to_be_checked()


def test_a_second_maintenance_takes_the_place_of_the_first_only_when_told_to(site, page):
    site.call("maintenance", "on", "--queue", "db", "--reason", "a vacuum")
    assert "a vacuum; add --replace" in site.refusal("maintenance", "on", "--queue", "db", "--reason", "mine")
    page.goto("/maintenance/on?queue=db")
    expect(page.locator("#preview")).to_contain_text("a vacuum")
    expect(page.locator("#confirmation button")).to_be_disabled()
    page.get_by_label("Replace the maintenance").check()
    expect(page.locator("#preview")).to_contain_text("would take the place of")
    confirm(page, "a new disk")
    assert [each["reason"] for each in site.read("overview")["maintenance"]] == ["a new disk"]
    assert "a vacuum" in site.read("audit", action="maintenance on")[0]["detail"]
    site.call("maintenance", "off", "--queue", "db")


def test_no_preview_promises_what_would_be_refused(site):
    guarded = serial("root", job("free"), job("pay", approvers="ann"))
    site.put_plan("strict", plan("strict", guarded, schedule="0 0 29 2 *"))
    passed = site.finish(site.begin("passed", plan("passed", job("a", "true $(V)"), {"V": "1"})))["run"]
    site.begin("crowd", parallel("root", gated("first", queue="narrow"), gated("second", queue="narrow")))
    eventually(lambda: {"first", "second"} & set(site.journal))
    limited = site.client(site.out("token", "create", "some", "--role", "operator", "--plans", "passed"))
    for client, address, words in (
        (site.operator, "/plans/strict/disable?until=2020-01-01", "has passed"),
        (site.operator, "/plans/strict/disable?node=nowhere", "no node"),
        (site.operator, "/plans/strict/disable?node=pay", "approv"),
        (site.operator, "/plans/strict/enable", "is not disabled"),
        (site.operator, f"/runs/{passed}/variable?name=V", "nothing would read"),
        (site.operator, "/maintenance/on?until=2020-01-01+00:00", "has passed"),
        (site.operator, "/maintenance/on?queue=nowhere", "not configured"),
        (site.operator, "/maintenance/off", "not in maintenance"),
        (site.operator, "/event?name=+&date=20260101", "no name"),
        (site.operator, "/plans/crowd/trigger", "has reached its limit"),
        (limited, "/maintenance/on", "takes a token for all plans"),
        (limited, "/event?name=other&date=20260101", "do not send"),
    ):
        shown = html.fromstring(client.get(address).text)
        assert words in shown.get_element_by_id("preview").text_content(), address
        assert shown.xpath("//form[@id='confirmation']//button[@disabled]"), address
    assert not site.read("overview")["maintenance"] and not site.read("audit", action="disable", plan="strict")
    site.call("cancel", "crowd")


def test_a_preview_says_what_is_behind_a_wait_and_what_would_become_stale(site, page):
    tree = serial("root", job("make"), tag("filewatch", "inbox", progname="here.csv", settle=0), job("load"))
    site.write("here.csv", "")
    site.finish(source := site.begin("feed", tree, date="2026-05-05"))
    site.finish(
        user := site.begin(
            "fed", serial("root", tag("waitfor", "gate", progname="feed"), job("use")), date="2026-05-05"
        )
    )
    for address in (
        f"/runs/{source}/rerun?node=make",
        "/plans/feed/backfill?first=2026-05-04&last=2026-05-05",
        "/plans/feed/trigger?date=2026-05-05",
    ):
        page.goto(address)
        expect(page.locator("#would-make-stale li")).to_have_text([f"fed #{user} for 2026-05-05"])
    expect(page.locator("#might-run li")).to_have_text(["load if inbox finds its file"])
    for words in (("rerun", source, "make"), ("backfill", "feed", "--from", "20260505", "--to", "20260505")):
        assert f"would make run {user} of fed stale" in site.out(*words, "--dry-run")
    assert not site.read(f"runs/{user}")["stale"]


def test_a_bulk_action_on_a_moving_run_does_what_it_showed_to_all_that_have_not_moved(site, page):
    ahead = serial("line", *(gated(f"step{index}") for index in range(4)))
    number = site.begin("moving", ahead)
    eventually(lambda: "step0" in site.journal)
    page.goto(f"/mend?action=hold&run={number}&every=on&state=pending")
    expect(page.locator("h1")).to_have_text("Hold 3 jobs")
    site.open("step0")
    eventually(lambda: "step1" in site.journal)
    send(page, "not so fast")
    expect(page.locator("h1")).to_contain_text("Done in part")
    expect(page.locator("#outcome")).to_contain_text(f"step1 in run {number} is left out: it has changed")
    assert [states(site.read(f"runs/{number}"))[f"step{n}"] for n in (1, 2, 3)] == ["running", "held", "held"]
    site.call("cancel", number)


def test_a_bulk_action_leaves_alone_what_has_come_to_match_since_its_preview(site, page):
    number = site.begin("more", parallel("root", job("early", "false"), gated("later", "false"), gated("last")))
    site.read(f"runs/{number}/wait", job="early")
    page.goto(f"/mend?action=pass&run={number}&every=on&state=failed")
    site.open("later")
    site.read(f"runs/{number}/wait", job="later")
    send(page, "done by hand")
    expect(page.locator("#outcome")).to_contain_text("1 job was counted as passed.")
    site.open("last")
    assert [states(site.finish(number))[name] for name in ("early", "later")] == ["forced", "failed"]


def test_a_job_that_has_only_come_to_wait_for_its_slot_has_not_changed(site, page):
    tree = parallel("root", gated("owner", ostr="key"), serial("line", gated("opener"), job("asker", ostr="key")))
    number = site.begin("slotted", tree)
    eventually(lambda: {"owner", "opener"} <= set(site.journal))
    page.goto(f"/mend?action=hold&run={number}&target={number}/asker")
    site.open("opener")
    eventually(lambda: states(site.read(f"runs/{number}"))["asker"] == "waiting")
    send(page, "not yet")
    expect(page.locator("#outcome")).to_contain_text("1 job was put on hold.")
    site.call("cancel", number)


@pytest.mark.parametrize("address", ["/mend?action=resume&target={}", "/runs/{}/resume"])
def test_a_run_whose_jobs_keep_failing_is_resumed_with_the_failures_that_were_seen(site, page, address):
    name = "bulk" if "mend" in address else "single"
    tree = parallel("root", job("seen", "false"), gated(f"{name}_unseen", "false"), gated(f"{name}_last"))
    number = site.begin(name, tree)
    site.read(f"runs/{number}/wait", job="seen")
    page.goto(address.format(number))
    site.open(f"{name}_unseen")
    site.read(f"runs/{number}/wait", job=f"{name}_unseen")
    confirm(page, "once more")
    site.open(f"{name}_last")
    assert [node["attempt_count"] for node in site.finish(number)["nodes"][1:]] == [2, 1, 1]


def test_a_cancel_during_a_clean_up_says_what_becomes_of_it(site, page):
    number = site.begin("tidy", tag("try", "root", job("work"), tag("finally", "last", gated("sweep"))))
    eventually(lambda: "sweep" in site.journal)
    page.goto(f"/runs/{number}/cancel")
    expect(page.locator("#preview")).to_contain_text("the clean-up in last is under way, and would go on")
    expect(page.locator("#preview")).to_contain_text("would end succeeded all the same")
    page.get_by_label("Stop the clean-up too").check()
    expect(page.locator("#preview")).to_contain_text("this stops the clean-up in last")
    expect(page.locator("#confirmation button")).to_have_text(f"Cancel run {number} and stop the clean-up")
    site.call("cancel", number)
    assert "this stops the clean-up in last" in site.call("cancel", number, "--dry-run").stderr
    site.open("sweep")


def test_a_limited_token_is_offered_only_what_it_may_do(site):
    waits = (tag("recvevent", name, progname=name) for name in ("ours", "shared"))
    site.put_plan("others", tag("recvevent", "hear", progname="shared"))
    site.call("maintenance", "on", "--reason", "patching")
    number = site.begin("limited", parallel("root", *waits, job("held_up")))
    client = site.client(site.out("token", "create", "limited", "--role", "operator", "--plans", "limited"))

    def offers(reader):
        texts = (reader.get(address).text for address in ("/", "/queues", f"/runs/{number}"))
        return set(re.findall(r'href="/(maintenance/\w+|event\?name=\w+)', "".join(texts)))

    eventually(lambda: offers(site.operator) >= {"maintenance/on", "maintenance/off", "event?name=shared"})
    assert offers(client) == {"event?name=ours"}
    site.call("maintenance", "off")


def test_a_page_says_that_its_token_is_revoked_and_what_was_typed_outlasts_the_sign_in(site, open_page):
    site.finish(number := site.begin("revoked", job("a", "false")))
    token = site.issue("leaver", "operator")
    live, form = (open_page(site.url, token) for _ in range(2))
    live.goto("/runs")
    form.goto(f"/runs/{number}/ack")
    form.get_by_label("Reason").fill("a long and careful reason")
    site.call("token", "revoke", "leaver")
    for page in (live, form):
        expect(page.locator("#signed-out")).to_be_visible()
    expect(live.locator("#offline")).to_be_hidden()
    live.get_by_role("button", name="Sign in again").click()
    expect(live.get_by_role("alert")).to_contain_text("revoked")
    form.locator("#confirmation button").click()
    expect(form.get_by_role("alert")).to_contain_text("revoked or has expired, so nothing was done")
    sign_in(form, site.tokens["operator"])
    expect(form.get_by_label("Reason")).to_have_value("a long and careful reason")


def test_a_daemon_that_hangs_is_noticed_within_ten_seconds_of_the_pages_clock(site, page):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.goto("/plans/nowhere")  # which is not live, and so has the longest pause
    with page.expect_request_finished(lambda request: request.url.endswith("/whoami")):
        page.clock.run_for(1000)
    page.evaluate("fetch('/healthz')")  # by when it has taken that answer in
    site.daemon.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(10_000)
        expect(page.locator("#offline")).to_contain_text("does not answer")
    finally:
        site.daemon.send_signal(signal.SIGCONT)
    page.clock.resume()
    expect(page.locator("#offline")).to_be_hidden()
