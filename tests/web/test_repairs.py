"""An operator at work, in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import expect

from tests.api.listener import body, read_form
from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial, tag
from tests.web.steps import confirm, follow, send, sign_in

PLANS = Path(__file__).parents[2] / "plans"


def test_sign_in_watch_a_run_fail_read_its_log_and_resume_it(site, stranger):
    page = stranger
    load = gated("load", 'echo "disk is full"; test -e room')
    number = site.begin("night", serial("root", noting("fetch"), load, noting("report")))
    page.goto(f"/runs/{number}")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown, revoked or expired")
    sign_in(page, site.tokens["operator"])
    expect(page.locator("#state")).to_contain_text("running")

    site.open("load")
    expect(page.locator("#state")).to_contain_text("failed")
    follow(page, "Log of load")
    expect(page.locator("#log")).to_contain_text("disk is full")

    site.write("room", "")
    follow(page, f"Resume run {number}")
    expect(page.locator("#preview li")).to_have_text(["load", "report"])
    confirm(page, "made room")
    expect(page.locator("#state")).to_contain_text("succeeded")
    assert site.journal == ["fetch", "load", "load", "report"]
    follow(page, "Audit trail")
    expect(page.locator("tbody tr").first.locator("td")).to_contain_text(["operator", "resume", "made room"])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto("/").status == 401


def test_the_bank_close_is_repaired_wholly_in_the_browser(site, stranger):
    page, lock = stranger, site.write("bank/ledger.lock", "")
    site.call("load", PLANS / "bank_close.xml", "--schedule", "0 0 29 2 *")
    site.finish(number := site.begin("bank_close", date="2027-01-29", variables={"OUT": str(lock.parent)}))

    page.goto(site.out("web"))
    page.locator("#attention").get_by_role("link", name="post").click()
    expect(page.locator("#log")).to_contain_text("the ledger is locked")
    follow(page, f"bank_close #{number}")
    follow(page, "Set UNLOCK")
    page.get_by_label("Value", exact=True).fill("Y")
    confirm(page, "nothing is posting")
    follow(page, "Resume")
    expect(page.locator("#preview li")).to_have_text(["post", "interest", "balance", "announce", "tidy"])
    confirm(page, "the lock was stale")
    expect(page.locator("#state")).to_contain_text("succeeded")

    run = site.read(f"runs/{number}")
    assert outcomes(run, "post") == ["error", "error", "success"]
    assert outcomes(run, "extract[accounts]") == ["success"]


def test_each_repair_has_a_preview_and_a_reason(site, page):
    tree = serial("root", parallel("both", gated("stuck"), gated("long")), job("b"), job("c"), job("d"))
    number = site.begin("repairs", tree)
    eventually(lambda: {"stuck", "long"} <= set(site.journal))
    steps = [
        ("d", "Hold", "held"),
        ("b", "Skip", "skipped"),
        ("stuck", "Kill", "failed"),
        ("stuck", "Pass", "forced"),
        ("d", "Release", "pending"),
        (None, "Pause", "running"),
        (None, "Cancel", "cancelled"),
    ]
    for node, action, state in steps:
        page.goto(f"/runs/{number}/node?name={node}" if node else f"/runs/{number}")
        follow(page, action)
        expect(page.locator("#preview")).to_contain_text("Would stop 1" if action in ("Kill", "Cancel") else "ould run")
        send(page, f"to {action}")
        expect(page.locator("#outcome")).to_contain_text(f"{node} in run {number} was" if node else f"Run {number} was")
        eventually(lambda node=node, state=state: states(site.read(f"runs/{number}"))[node or "root"] == state, action)
    reasons = [audit_entry["reason"] for audit_entry in site.read("audit", run=number)]
    assert reasons[::-1] == ["", *(f"to {action}" for _, action, _ in steps)]
    assert "Give a reason" in read_form(site.operator, f"/runs/{number}/resume")(reason=" ").text
    page.goto(f"/runs/{number}/pause")
    expect(page.locator("#preview")).to_contain_text("already ended")
    expect(page.locator("#confirmation button")).to_be_disabled()


def test_a_choice_changes_the_preview_and_what_is_done(site, page):
    site.finish(number := site.begin("again", serial("root", job("a"), job("b"))))
    page.goto(f"/runs/{number}/node?name=a")
    follow(page, "Rerun")
    expect(page.locator("#preview li")).to_have_text(["a"])
    page.get_by_label("Reason").fill("late data")
    page.get_by_label("Also run all that depends on it").check()
    expect(page.locator("#preview li")).to_have_text(["a", "b"])
    page.get_by_role("button", name="Rerun a").click()
    expect(page.locator("#outcome")).to_contain_text(f"a in run {number} was set to run again")
    assert outcomes(site.finish(number), "b") == ["success", "success"]


def test_a_run_is_triggered_and_then_let_through_its_gates(site, page):
    extra = job("extra", condition="$(MORE) == 'Y'")
    gate = tag("nulljob", "gate", condition="if($(GO) == 'Y') CTL_DOIT else CTL_WAIT")
    tree = serial("root", extra, gate, tag("recvevent", "hear", progname="ready"))
    site.put_plan("gates", plan("gates", tree, {"MORE": "N", "GO": "N"}))
    page.goto("/plans/gates/trigger")
    page.get_by_label("Variables").fill("MORE")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("write NAME=VALUE")
    expect(page.locator("#confirmation button")).to_be_disabled()
    page.get_by_label("Run date").fill("2027-01-04")
    page.get_by_label("Variables").fill("MORE = Y\nOG=1")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#would-run li")).to_have_text(["extra"])
    for words in ("would be for 2027-01-04", "MORE=Y given", "GO=N", "nothing in this plan reads the variable OG"):
        expect(page.locator("#preview")).to_contain_text(words)
    confirm(page, "asked for")
    page.locator("#why").get_by_role("link", name="Set GO").click()
    page.get_by_label("Value", exact=True).fill("Y")
    confirm(page, "agreed")
    follow(page, "Send ready")
    page.get_by_role("button", name="Send ready").click()
    run = site.finish("gates")
    assert (run["rundate"], run["state"], states(run)["extra"]) == ("20270104", "succeeded", "succeeded")


def acts(site, number):
    return [entry["action"] for entry in site.read("audit", run=number)][::-1][1:]


def test_cancel_spares_the_clean_up_through_a_double_click_back_and_a_second_operator(site, page, admin):
    tree = tag("try", "root", gated("work"), tag("finally", "last", gated("tidy_up")))
    number = site.begin("careful", tree)
    eventually(lambda: "work" in site.journal)
    for each in (page, admin):
        each.goto(f"/runs/{number}/cancel")
    page.get_by_label("Reason").fill("wrong date")
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.locator("#confirmation button").dblclick()
    expect(page.locator("#outcome")).to_contain_text(f"Run {number} was cancelled")
    eventually(lambda: "tidy_up" in site.journal)
    assert site.operator.post(sent.value.url, data=sent.value.post_data_json).status_code == 303
    page.get_by_role("link", name="Go to").click()
    page.go_back()
    expect(page.locator("#outcome")).to_be_visible()

    send(admin, "me too")
    expect(admin.locator("#refusal")).to_contain_text(["Nothing was done"])
    expect(admin.locator("#refusal")).to_contain_text("operator: cancel (wrong date)")
    expect(admin.locator("#confirmation button")).to_be_disabled()
    assert acts(site, number) == ["cancel"] and states(site.read(f"runs/{number}"))["tidy_up"] == "running"

    page.goto(f"/runs/{number}")
    follow(page, "Stop the clean-up")
    expect(page.locator("#would-stop li")).to_have_text(["tidy_up"])
    confirm(page, "it hangs")
    assert outcomes(site.finish(number), "tidy_up") == ["killed"]


def test_forms_that_are_sent_together_act_once_and_each_hears_that_it_worked(site):
    number = site.begin("twice", serial("root", gated("first"), job("second")))
    eventually(lambda: "first" in site.journal)

    def thrice(address):
        send_it = read_form(site.operator, f"/runs/{number}/{address}")
        with ThreadPoolExecutor(3) as pool:
            assert [each.status_code for each in pool.map(lambda _: send_it(reason="once"), range(3))] == [303] * 3

    for address in ("pause", "resume", "kill?node=first"):
        thrice(address)
    site.finish(number)
    site.open("first")
    for address in ("resume", "rerun?node=first"):
        thrice(address)
        site.finish(number)
    assert acts(site, number) == ["pause", "resume", "kill", "resume", "rerun"]


def test_a_form_does_nothing_once_its_job_has_moved_on(site, page):
    number = site.begin("moved", serial("root", gated("ahead"), gated("behind")))
    page.goto(f"/runs/{number}/hold?node=behind")
    site.open("ahead")
    eventually(lambda: "behind" in site.journal)
    send(page, "too late")
    expect(page.locator("#refusal")).to_contain_text("changed since your preview")
    expect(page.get_by_label("Reason")).to_have_value("too late")
    assert acts(site, number) == []
    site.open("behind")


def test_a_trigger_takes_no_bad_date_rehearses_only_when_asked_and_starts_one_run(site, page):
    site.put_plan("dated", job("a"))
    page.goto("/plans/dated/trigger")
    rehearsals = []
    page.on("request", lambda request: "date=" in request.url and rehearsals.append(request.url))
    for date in ("11/31/2026", "2026-11-31", "2026-11"):
        page.get_by_label("Run date").fill("")
        page.get_by_label("Run date").press_sequentially(date)
        expect(page.locator("#confirmation button")).to_be_disabled()
        page.keyboard.press("Enter")
        expect(page.locator("#preview")).to_contain_text(f"'{date}' is not a date")
        expect(page.locator("#confirmation button")).to_be_disabled()
    assert len(rehearsals) == 3
    page.get_by_label("Run date").fill("2026-11-30")
    page.keyboard.press("Enter")
    page.get_by_label("Reason").fill("late data")
    page.locator("#confirmation button").dblclick()
    expect(page.locator("#outcome")).to_contain_text("was triggered for 2026-11-30")
    page.reload()
    page.get_by_role("link", name="Go to").click()
    page.go_back()
    expect(page.locator("#outcome")).to_contain_text("was triggered for 2026-11-30")
    assert len(site.read("runs", plan="dated")) == 1


def test_a_lost_session_says_that_nothing_was_done_and_leads_back_to_the_form(site, page):
    site.finish(number := site.begin("lost", job("a", "false")))
    page.goto(f"/runs/{number}/ack")
    page.context.clear_cookies()
    send(page, "known")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    sign_in(page, site.tokens["operator"])
    confirm(page, "known")
    assert acts(site, number) == ["ack"]


def test_a_load_shows_its_diff_and_what_it_lacks_and_the_run_gets_its_variable_with_line_breaks(site, admin):
    page = admin
    site.put_plan("needy", plan("needy", job("a", "true"), schedule="0 0 29 2 *"))
    site.write("needy.xml", plan("needy", job("a", "printf %s $(TEXT) > text"), schedule="1.days"))
    page.goto("/plans/needy")
    follow(page, "Load it again")
    expect(page.locator("#preview .diff")).to_contain_text("printf")
    expect(page.locator("#preview")).to_contain_text("nothing gives TEXT a value")
    confirm(page, "a new step")
    expect(page.locator("#notices")).to_contain_text("nothing gives TEXT a value")
    number = eventually(lambda: site.read("runs", plan="needy"))[0]["run"]
    page.goto(f"/runs/{number}")
    follow(page, "Set TEXT")
    page.get_by_label("The value has several lines").check()
    page.locator("textarea#value").fill("\none\ntwo")
    confirm(page, "it was missing")
    follow(page, "Set TEXT")
    expect(page.get_by_label("Value")).to_have_value("\none\ntwo")
    page.goto(f"/runs/{number}/resume")
    confirm(page, "it has its text")
    assert site.finish(number)["state"] == "succeeded" and (site.folder / "text").read_text() == "\none\ntwo"


def test_a_run_goes_on_with_the_latest_plan_and_a_plan_is_rolled_back(site, admin):
    page = admin
    site.finish(number := site.begin("typo", serial("root", job("a", "flase"))))
    site.write("typo.xml", serial("root", job("a", "ture")))
    page.goto("/plans/typo/load")
    site.write("typo.xml", serial("root", job("a", "true")))
    send(page, "a typo")
    expect(page.locator("#refusal")).to_contain_text("changed since your preview")
    confirm(page, "a typo")
    page.goto(f"/runs/{number}/resume")
    expect(page.locator("#preview")).to_contain_text("keeps its own copy")
    page.get_by_label("as it is loaded now").check()
    expect(page.locator("#confirmation button")).to_be_enabled()
    expect(page.locator("#preview")).not_to_contain_text("keeps its own copy")
    confirm(page, "a typo")
    assert site.finish(number)["state"] == "succeeded"
    page.goto("/plans/typo")
    follow(page, "Diff of version 2")
    expect(page.locator(".diff .bad").last).to_contain_text("flase")
    follow(page, "Roll back to version 1")
    expect(page.locator(".diff .good").last).to_contain_text("flase")
    confirm(page, "to compare")
    expect(page.locator("#versions tbody tr").first).to_contain_text("back to version 1: to compare")


def test_a_group_is_disabled_and_enabled_and_many_runs_are_backfilled_and_acknowledged(site, page):
    site.put_plan("past", plan("past", serial("root", serial("part", job("a", "false"))), schedule="0 0 * * *"))
    page.goto("/plans/past/job?name=part")
    follow(page, "Disable")
    page.get_by_label("Until").fill("2099-01-31")
    page.keyboard.press("Enter")
    confirm(page, "the source is away")
    expect(page.locator("#notices")).to_contain_text(
        "part is disabled up to 2099-01-31 by operator: the source is away"
    )
    follow(page, "Enable part")
    confirm(page, "it is back")
    follow(page, "Backfill")
    page.get_by_label("From").fill("2026-01-01")
    page.get_by_label("To inclusive").fill("2026-01-03")
    page.keyboard.press("Enter")
    expect(page.locator("#preview li")).to_have_text(["2026-01-01", "2026-01-02", "2026-01-03"])
    confirm(page, "history")
    eventually(lambda: len(site.read("runs", plan="past", state="failed")) == 3)
    follow(page, "All its runs")
    page.get_by_label("All on this page").check()
    page.get_by_role("button", name="Acknowledge").click()
    send(page, "no data then")
    expect(page.locator("#outcome")).to_contain_text("3 runs were acknowledged")
    assert [entry["reason"] for entry in site.read("audit", plan="past", action="ack")] == ["no data then"] * 3


def test_all_the_jobs_that_a_filter_finds_are_mended_with_one_reason(site, page):
    site.finish(number := site.begin("wide", parallel("root", job("bad", "false", splitcount=55), job("odd", "false"))))
    page.goto(f"/runs/{number}")
    page.get_by_label("Job", exact=True).fill("BAD")
    page.get_by_label("State").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    page.get_by_label("All 55 that match").check()
    page.get_by_role("button", name="Pass").click()
    send(page, "done by hand")
    expect(page.locator("#outcome")).to_contain_text("55 jobs were counted as passed")
    found = states(site.finish(number))
    assert (found["bad[55]"], found["odd"]) == ("forced", "failed")


def test_what_is_stale_shows_in_the_graph_and_is_mended_across_plans(site, page):
    site.finish(source := site.begin("source", serial("root", job("make"))))
    site.finish(user := site.begin("user", serial("root", tag("waitfor", "gate", progname="source"), job("use"))))
    body(site.operator.post(f"/api/v1/runs/{source}/rerun", json={"node": "make"}))
    site.finish(source)
    page.goto("/")
    expect(page.locator("#attention #plan-user")).to_contain_text("stale")
    follow(page, "Graph")
    expect(page.locator("#box-of-user")).to_contain_text("stale")
    expect(page.locator("#arrows title")).to_contain_text(["user needs source, by waitfor"])
    page.goto(f"/runs/{source}/rerun?node=make&downstream=on")
    page.get_by_label("in other plans").check()
    expect(page.locator("#preview")).to_contain_text(f"(run {user})/use")
    confirm(page, "corrected")
    eventually(lambda: outcomes(site.read(f"runs/{user}"), "use") == ["success"] * 2)


def test_maintenance_is_begun_shown_and_ended(site, page):
    page.goto("/queues")
    follow(page, "Begin maintenance")
    confirm(page, "a new disk")
    number = site.begin("patient", job("a"))
    page.goto("/")
    expect(page.locator("#maintenance")).to_contain_text("a new disk")
    expect(page.locator("#waiting")).to_contain_text("patient")
    follow(page, "End maintenance")
    confirm(page, "it is in")
    assert site.finish(number)["state"] == "succeeded"
