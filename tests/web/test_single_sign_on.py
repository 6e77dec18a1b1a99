"""Signing in through a real provider, in Chromium."""

import re
import stat
import subprocess
from contextlib import ExitStack, closing
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.api.listener import Listener, body
from tests.daemon.rig import table, tamper
from tests.installation import PATIENCE, noting
from tests.markup import job, plan, serial
from tests.servers.postgres import postgres
from tests.servers.provider import Provider
from tests.web.steps import confirm, follow, sign_in
from wloadctl.times import epoch

GROUPS = """
[web.oidc.groups]
platform = { role = "admin" }
finance = { role = "operator", plans = ["fin_*"] }
staff = { role = "viewer" }
"""


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with closing(Provider(tmp_path_factory.mktemp("provider"))) as provider:
        yield provider


@pytest.fixture(scope="module")
def site(browser, provider, tmp_path_factory):
    client = table("web.oidc", issuer=provider.url, client_id="wloadctl", client_secret="client-dummy")
    with closing(Listener(tmp_path_factory.mktemp("site"), below=client + GROUPS)) as site:
        provider.start(f"{site.url}/signin/callback")
        yield site.open_for_business()


def through(provider, open_page, site, name, at="/"):
    """Opens a new browser in which an account signs in, starting at an address."""
    page = open_page(site.url, others=("http://127.0.0.1:",))
    page.goto(at)
    if not page.url.startswith(provider.url):
        follow(page, "Sign in with your organisation")
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    with page.expect_navigation(url=lambda url: url.startswith(site.url)):
        page.get_by_role("button", name="Continue").click()
    return page


@pytest.fixture
def visit(open_page, site, provider):
    """Gives an account its groups, and signs it in."""

    def visit(name, *groups, at="/", **claims):
        provider.enrol(name, *groups, **claims)
        return through(provider, open_page, site, name, at)

    yield visit
    provider.set(spoil=None)


def whoami(page):
    answer = page.request.get("/api/v1/whoami")
    return answer.json() if answer.ok else None


def post(page, path, **fields):
    return page.request.post(f"/api/v1/{path}", data=fields, headers={"sec-fetch-site": "same-origin"})


def sign_ins(site, name):
    return [
        each for each in site.json("token", "list") if each["sign_in"] and each["created_by"] == f"{name}@example.org"
    ]


def test_one_person_starts_a_payment_and_another_approves_it(site, visit):
    prepare = job("prepare", 'echo "total=<b>120</b>" >> "$WLOADCTL_OUTPUT"')
    site.put_plan("fin_pay", plan("fin_pay", serial("all", prepare, noting("pay", approvers="@treasury"))))
    clerk = visit("clerk", "finance", "treasury", at="/plans/fin_pay/trigger")
    confirm(clerk, "month end")
    expect(clerk.locator("#why")).to_contain_text("waiting for approval")
    expect(clerk.get_by_role("link", name="Approve pay")).to_have_count(0)
    run = site.json("runs", "fin_pay")[0]["run"]
    clerk.goto(f"/runs/{run}/approve?node=pay")
    expect(clerk.locator("#preview")).to_contain_text("clerk@example.org ran `trigger`")
    expect(clerk.locator("#confirmation button")).to_be_disabled()
    treasurer = visit("treasurer", "finance", "treasury", at=f"/runs/{run}/node?name=pay")
    expect(treasurer.locator("#approvals")).to_contain_text("total=<b>120</b>")
    follow(treasurer, "Approve")
    expect(treasurer.locator(".to-approve")).to_contain_text("total=<b>120</b>")
    assert site.journal == []
    confirm(treasurer, "the totals agree")
    (approval,) = site.finish(run)["nodes"][-1]["approvals"]
    assert (site.journal, approval["by"], approval["reason"]) == (["pay"], "treasurer@example.org", "the totals agree")
    acts = [(each["actor"], each["action"]) for each in site.read("audit", run=run)]
    assert acts == [("treasurer@example.org", "approve"), ("clerk@example.org", "trigger")]
    clerk.goto(f"/runs/{run}/node?name=pay")
    expect(clerk.locator("#approvals")).to_contain_text("the totals agree")


def test_a_person_is_offered_actions_only_on_the_plans_that_their_groups_may_change(site, visit):
    own, other = (site.finish(site.begin(name, job("a", "false")))["run"] for name in ("fin_own", "hr_other"))
    page = visit("mixed", "finance", "staff", at="/runs")
    for number, name, count in ((own, "fin_own", 1), (other, "hr_other", 0)):
        page.goto("/runs")
        expect(page.locator(f"#run-{number} input")).to_have_count(count)
        for address, label in (
            (f"/runs/{number}", "Resume"),
            (f"/runs/{number}", "Pass a"),
            (f"/plans/{name}", "Trigger"),
        ):
            page.goto(address)
            expect(page.get_by_role("link", name=label, exact=True)).to_have_count(count)


def test_it_asks_with_pkce_a_state_and_a_nonce_that_are_new_each_time(site):
    asked = [parse_qs(urlsplit(site.client().get("/signin/provider").headers["location"]).query) for _ in range(2)]
    assert (asked[0]["response_type"], asked[0]["code_challenge_method"]) == (["code"], ["S256"])
    assert all(asked[0][key] != asked[1][key] for key in ("state", "nonce", "code_challenge"))


def test_a_sign_in_lasts_a_working_day_and_ends_by_an_admin_or_by_signing_out(site, visit):
    first, second, third = (visit("shift", "staff", email="Shift@Example.org") for _ in range(3))
    listed = sign_ins(site, "shift")
    assert [round((epoch(each["expires_at"]) - epoch(each["created_at"])) / 60) for each in listed] == [600] * 3
    assert site.read("audit", action="sign in", limit=1)[0]["actor"] == whoami(first)["name"] == "shift@example.org"
    first.get_by_role("button", name="Sign out").click()
    first.wait_for_url("**/signin")
    assert len(sign_ins(site, "shift")) == 2 and whoami(second)
    site.call("token", "revoke", "--made-by", "shift@example.org")
    assert [whoami(page) for page in (first, second, third)] == [None] * 3


def test_a_slow_sign_out_is_not_cut_off_by_the_pages_own_refresh(site, visit):
    page, held = visit("leaver", "staff"), []
    page.route("**/signout", lambda route: held.append((route, route.fetch(max_redirects=0))))
    with page.expect_response(lambda response: response.status == 401):
        page.get_by_role("button", name="Sign out").click(no_wait_after=True)
    with page.expect_response(lambda response: response.status == 401) as second:
        pass
    assert not second.value.request.is_navigation_request()
    route, answer = held[0]
    route.fulfill(response=answer)
    page.wait_for_url("**/signin")


@pytest.mark.parametrize(
    ("groups", "claims", "words"),
    [
        (["sales"], {}, "is in no group that may use this site. The provider has you in sales."),
        ([], {}, "The provider named none."),
        (["staff"], {"email_verified": False}, "has not verified"),
        (["staff"], {"email": None}, "gave no email"),
        (["staff"], {"email": "a,b"}, "holds a comma"),
    ],
)
def test_somebody_in_no_listed_group_or_with_no_sure_name_gets_nothing(site, visit, groups, claims, words):
    page = visit("stranger", *groups, **claims)
    expect(page.get_by_role("alert")).to_contain_text(words)
    assert whoami(page) is None and sign_ins(site, "stranger") == []


def test_each_group_gives_its_own_role_on_its_own_plans(site, visit):
    runs = {name: site.begin(name, job("a", "false")) for name in ("fin_close", "hr_pay")}
    site.finish(runs["hr_pay"])
    both, only = visit("both", "staff", "finance"), visit("only", "finance")
    assert [page.request.get("/api/v1/plans/hr_pay").status for page in (both, only)] == [200, 404]
    for path in ("plans/hr_pay/runs", f"runs/{runs['hr_pay']}/resume"):
        assert [post(page, path).status for page in (both, only)] == [403, 404]
    assert "operator on hr_pay" in post(both, "plans/hr_pay/runs").json()["error"]
    assert not post(both, "repairs", action="resume", targets=[str(runs["hr_pay"])], reason="x").ok
    assert [post(both, path, **more).status for path, more in (("plans/fin_close/runs", {}), ("prune", {}))] == [
        201,
        403,
    ]
    polled = (page.request.get("/plans", headers={"monitor-has": "none"}).text() for page in (both, only))
    assert ["hr_pay" in each for each in polled] == [
        True,
        False,
    ]  # browsers that poll share pages, if their rights agree


def test_each_sign_in_takes_the_groups_afresh_for_all_that_goes_back_to_the_person(site, visit):
    earlier = visit("mover", "platform")
    admin, viewer = (
        site.client(post(earlier, "tokens", name=f"a {role}", role=role).json()["token"])
        for role in ("admin", "viewer")
    )
    deeper = site.client(body(admin.post("/api/v1/tokens", json={"name": "deeper", "role": "operator"}), 201)["token"])
    assert body(deeper.get("/api/v1/whoami")) == {
        "name": "deeper",
        "groups": [],
        "makers": ["a admin", "mover@example.org"],
        "rights": [{"role": "operator", "plans": None}],
        "expires_at": None,
    }

    def working():
        return [each.get("/api/v1/runs").status_code == 200 for each in (admin, deeper, viewer)]

    visit("mover", "staff", "finance")
    assert [each["role"] for each in whoami(earlier)["rights"]] == ["operator", "viewer"]
    assert working() == [False, False, True]
    assert re.search(r"deeper .* suspended: the groups of mover@example.org", site.out("token", "list"))
    visit("mover", "sales")
    assert (whoami(earlier), working()) == (None, [False] * 3)
    assert site.read("audit", limit=1)[0]["action"] == "sign in refused"


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("signed again", None),
        ("expired", "expired"),
        ("wrongly signed", "bad_signature"),
        ("signed with the client's secret", "is refused"),
        ("unsigned", "is refused"),
        ("for another audience", "aud"),
        ("of another issuer", "iss"),
        ("replayed", "nonce"),
        ("missing", "no ID token"),
    ],
)
def test_a_spoilt_answer_signs_nobody_in(site, provider, visit, spoil, words):
    if spoil == "replayed":
        visit("reader", "staff")
    provider.set(spoil=spoil)
    page = visit("reader", "staff")
    assert bool(whoami(page)) == (words is None)
    if words:
        expect(page.get_by_role("alert")).to_contain_text(words)


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(site, visit):
    page, own, other = visit("reader", "staff"), site.client(), site.client()
    setting_out = own.get("/signin/provider").headers["location"]
    back = page.request.get(setting_out, max_redirects=0).headers["location"]
    ((name, value),) = own.cookies.items()
    other.get("/signin/provider")
    assert other.get(back).status_code == 401
    for cookie in (f"{name}=A{value}", f"{name}={next(iter(other.cookies.values()))}"):
        assert site.client().get(back, headers={"cookie": cookie}).status_code == 401
    assert own.get(back).status_code == 303 and own.get("/").status_code == 200
    assert own.get(back).status_code == 401
    replayed = other.get(back, headers={"cookie": f"{name}={value}"})
    assert replayed.status_code == 403 and "invalid_grant" in replayed.text
    assert other.get("/").status_code == 401


@pytest.mark.parametrize("onward", ["https://example.org/", "//example.org", "/\\example.org", "/" + "x" * 5000])
def test_a_return_address_on_another_site_is_not_followed(site, visit, onward):
    page = visit("reader", "staff", at=f"/signin/provider?onward={onward}")
    assert page.url == f"{site.url}/" and whoami(page)


def test_tokens_work_while_the_provider_is_down_and_its_new_key_is_taken_at_once(site, provider, visit, open_page):
    before = visit("reader", "staff")
    provider.close()
    try:
        page = open_page(site.url)
        page.goto("/runs")
        follow(page, "Sign in with your organisation")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        sign_in(page, site.tokens["viewer"])
        page.wait_for_url("**/runs")
        assert whoami(before) and site.read("whoami")["name"] == "viewer"
    finally:
        provider.set(only_in_userinfo=True)  # as some providers have the name and the groups
        provider.start(f"{site.url}/signin/callback")
    assert whoami(visit("reader", "staff"))["groups"] == ["staff"]


def test_a_public_client_other_scopes_and_claims_and_another_lifetime(tmp_path, open_page):
    keys = {"scopes": ["openid", "staff"], "name_claim": "login", "groups_claim": "teams", "lasts": "90m"}
    with closing(Provider(tmp_path)) as provider:
        client = table("web.oidc", issuer=provider.url, client_id="public", **keys)
        with closing(Listener(tmp_path / "site", below=client + GROUPS)) as site:
            provider.enrol("reader", "platform", login="Reader7", teams="staff")
            provider.start(f"{site.url}/signin/callback")
            me = whoami(through(provider, open_page, site.start(), "reader"))
            assert (me["name"], me["rights"]) == ("Reader7", [{"role": "viewer", "plans": None}])
            (listed,) = site.json("token", "list")
            assert round((epoch(me["expires_at"]) - epoch(listed["created_at"])) / 60) == 90


def test_on_postgresql_a_sign_in_outlasts_a_crash_and_a_standby_takes_none(tmp_path, open_page):
    with postgres() as server, closing(Provider(tmp_path)) as provider, ExitStack() as daemons:
        client = table("web.oidc", issuer=provider.url, client_id="wloadctl", client_secret="client-dummy") + GROUPS
        database = f'database = "{server.database()}"'
        leader, standby = (daemons.enter_context(closing(Listener(tmp_path / n, database, client))) for n in "ab")
        provider.enrol("reader", "staff")
        pages = []
        for site in (leader, standby):
            provider.start(f"{site.url}/signin/callback")
            pages.append(through(provider, open_page, site.start(), "reader"))
        expect(pages[1].get_by_role("alert")).to_contain_text("is a standby")
        standby.crash()
        leader.crash()
        leader.start()
        assert whoami(pages[0])["groups"] == ["staff"] and sign_ins(leader, "reader")[0]["last_used_at"]


@pytest.mark.parametrize("flags", [[], ["--no-browser"]])
def test_login_keeps_a_token_in_a_private_file_until_logout(site, visit, flags):
    laptop = site.laptop("")
    laptop.environment |= {"XDG_CONFIG_HOME": str(laptop.folder), "BROWSER": "true"}
    assert "wloadctl login" in laptop.refusal("whoami")
    login = laptop.spawn("login", *flags, stdin=subprocess.PIPE)
    address = next(line for line in login.stderr if line.startswith("http")).strip()
    page = visit("typist", "finance", at=address)
    if not flags:
        back = page.get_by_role("link", name="Sign it in").get_attribute("href")
        assert page.request.get(back.replace("login=", "login=0")).status == 404
        follow(page, "Sign it in")
    code = page.locator("#code").inner_text() if flags else parse_qs(urlsplit(back).query)["link"][0]
    assert "operator of fin_*" in login.communicate(f"{code}\n", PATIENCE)[0] and login.returncode == 0
    assert site.client().get("/signin", params={"link": code}).status_code == 401
    (file,) = (laptop.folder / "wloadctl/sign-ins").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    program, me = site.client(file.read_text().strip()), laptop.json("whoami")
    assert (me["name"], me["groups"], bool(me["expires_at"])) == ("typist@example.org", ["finance"], True)
    assert "needs a token" in laptop.refusal("whoami", "--url", site.url.replace("127.0.0.1", "localhost"))
    laptop.call("logout")
    assert not file.exists() and program.get("/api/v1/runs").status_code == 401


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"issuer": "http://login.example.org"}, "use https://"),
        ({"issuer": "https://example.org/.well-known/openid-configuration"}, "as it names itself"),
        ({"scopes": ["openid email"]}, 'must have "openid"'),
        ({"lasts": "30d"}, "from 1 minute to 7 days"),
        ({"clientsecret": "x"}, "did you mean client_secret"),
        ({}, "needs Authlib"),
    ],
)
def test_a_table_that_cannot_work_is_refused_at_the_start(tmp_path, keys, words):
    client = table("web.oidc", **{"issuer": "http://127.0.0.1:1", "client_id": "x"} | keys)
    with closing(Listener(tmp_path, below=client + GROUPS)) as site:
        tamper(site, "sys.modules['authlib'] = None")
        assert words in site.refusal("daemon", "run")
