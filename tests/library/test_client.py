"""`wloadctl.Client`, against a real daemon."""

import ast
import inspect
import json
import logging
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import pytest

import wloadctl
from tests.api.listener import Listener
from tests.api.test_remote import losing_the_first_answer
from tests.installation import PATIENCE, eventually, gated, noting
from tests.library import every_method
from tests.markup import job, parallel, plan, serial, tag
from wloadctl import errors, results
from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.library import calling, catalogue, paging

ROOT = Path(__file__).parents[2]
METHODS = {name for name in dir(wloadctl.Client) if not name.startswith("_")}

# Each line that ends with the name of an error must get that error, and no other line any.
SLIPS = """
import wloadctl

client = wloadctl.Client()
run = client.wait(client.trigger("night"))
print(run.state == "succeeded", run.node("a").attempts[0].exit_code)
print(run.state == "sucess")  # comparison-overlap
print(run.status)  # attr-defined
client.triger("night")  # attr-defined
client.wait(client.trigger("night", dry_run=True))  # arg-type
client.runs(state="green")  # arg-type
client.status(run, verbos=True)  # call-arg
wloadctl.simulate("plans", first="2027-01-04").node("a")  # attr-defined
wloadctl.Clint()  # attr-defined
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Listener(tmp_path_factory.mktemp("site"))) as listener:
        yield listener.open_for_business()


@pytest.fixture(params=["socket", "http"])
def client(request, site):
    return wloadctl.Client(**{"home": site.home} if request.param == "socket" else remote(site))


def remote(site, role="admin"):
    return {"url": site.url, "token": site.tokens[role]}


@pytest.fixture
def name(request):
    """A plan's name that no other test has."""
    return re.sub(r"\W", "_", request.node.name)[-40:]


def test_every_operation_and_every_route_has_a_method():
    public = {name for name, kind in REQUESTS.items() if not kind.is_internal}
    assert public <= METHODS and not any(kind.routes for kind in REQUESTS.values() if kind.is_internal)
    assert {route.id for kind in REQUESTS.values() for route in kind.routes if route.fixed} - METHODS == {"pass"}
    assert len(catalogue.METHODS) == sum(1 + sum(bool(it.fixed) for it in REQUESTS[name].routes) for name in public)
    assert [name for name in METHODS if not inspect.getdoc(getattr(wloadctl.Client, name))] == []


def test_a_new_operation_gets_its_method_from_its_declaration():
    class Count(Query[int], name="count", role=Role.VIEWER):
        """Count a plan's runs."""

        plan: str
        failed: bool = False

    [method] = catalogue._methods_of(Count)
    function = calling.function_for(method)
    assert (function.__name__, function.__doc__) == ("count", "Count a plan's runs.")
    assert str(inspect.signature(function)) == "(self, plan, *, failed=False)"


def test_a_program_that_calls_every_method_runs(tmp_path):
    source = ast.parse(Path(every_method.__file__).read_text())
    assert METHODS - {each.attr for each in ast.walk(source) if isinstance(each, ast.Attribute)} == set()
    (folder := tmp_path / "plans").mkdir()
    with closing(Listener(tmp_path)) as site:
        every_method.main(site.start().home, site.url, folder)
        assert site.daemon.wait(PATIENCE) == 0


def test_that_program_passes_mypy_against_the_installed_wheel_and_slips_do_not(tmp_path):
    pytest.importorskip("mypy")

    def python(*words, cwd=tmp_path):
        return subprocess.run([sys.executable, "-m", *map(str, words)], cwd=cwd, capture_output=True, text=True)

    python("hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT).check_returncode()
    python("venv", "--without-pip", "venv").check_returncode()
    theirs, [wheel] = tmp_path / "venv/bin/python", tmp_path.glob("*.whl")
    python(
        "pip", "--isolated", "--python", theirs, "install", "--no-deps", "--no-index", "--no-compile", wheel
    ).check_returncode()
    (tmp_path / "program.py").write_text(Path(every_method.__file__).read_text())
    (tmp_path / "slips.py").write_text(SLIPS)
    options = "--strict", "--disallow-any-expr", "--python-executable", theirs
    output = python("mypy", *options, "program.py", "slips.py").stdout
    found = set(re.findall(r"(?m)^(\S+):(\d+): error: (?!Expression).*\[([\w-]+)\]$", output))
    lines = enumerate(SLIPS.splitlines(), 1)
    assert found == {("slips.py", str(number), line.partition("# ")[2]) for number, line in lines if "# " in line}, (
        output
    )
    assert "program.py" not in output


def test_importing_the_package_imports_nothing_more_and_a_client_no_engine():
    def imported(code):
        code = f"import sys; before = set(sys.modules); {code}; print(*sys.modules.keys() - before)"
        return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())

    assert imported("import wloadctl") == {"wloadctl"}
    loaded = imported("import wloadctl; wloadctl.Client(); wloadctl.errors.NotFound")
    assert "wloadctl.library.client" in loaded and not loaded & {"wloadctl.engine", "sqlalchemy", "pydantic", "click"}
    assert dir(wloadctl) == ["Client", "errors", "results", "simulate"]


def test_a_result_has_the_keys_of_the_json_with_words_and_times(site, client, name):
    site.load(serial("all", job("a", "false", ignoreerr="Y")), name=name)
    run = client.wait(client.trigger(name, date=date(2026, 3, 2)))
    printed = site.json("status", run.run)
    assert vars(run).keys() == printed.keys() and isinstance(run, results.Run)
    assert (type(run.state), run.state, run.rundate) == (str, "warning", "20260302")
    assert run.ended_at == datetime.fromisoformat(printed["ended_at"]) and run.node("a").title is None
    assert client.status(run) == client.status(run.run) == client.status(f"{name}@2026-03-02") == run
    assert json.loads(json.dumps(client.plans()[0].to_dict())).keys() == site.json("plans")[0].keys()
    assert json.loads(json.dumps(run.to_dict()))["nodes"][1]["attempts"][0]["exit_code"] == 1
    with pytest.raises(errors.Refusal, match="and not both"):
        client.set_variable("A", "1", "other", run=run)
    assert "wlt_" not in repr(client.create_token(name, "viewer"))
    assert pickle.loads(pickle.dumps(run)) == run


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda client: client.trigger("absent"), errors.NotFound),
        (lambda client: client.runs("absent"), errors.NotFound),
        (lambda client: client.wait(10**8), errors.NotFound),
        (lambda client: client.runs(limit=0), errors.InvalidRequest),
        (lambda client: client.status(True), errors.InvalidRequest),
        (lambda client: client.status(object()), errors.InvalidRequest),
        (lambda client: client.trigger("a", variables={"A": date.today()}), errors.InvalidRequest),
        (lambda client: client.runs(first=datetime.now()), errors.InvalidRequest),
        (lambda client: client.trigger("a", only=[]), errors.InvalidRequest),
        (lambda client: client.wait_for_backfill([]), errors.InvalidRequest),
        (lambda client: client.set_variable("A", "1"), errors.InvalidRequest),
        (lambda client: client.wait(1, 60), errors.InvalidRequest),
        (lambda client: client.evaluate("1 +"), errors.Refusal),
    ],
)
def test_a_refusal_is_raised_by_the_call_with_the_code_of_the_json(client, call, kind):
    with pytest.raises(kind) as raised:
        call(client)
    assert raised.value.code == kind.code


def test_a_token_has_its_role_and_needs_an_address(site, monkeypatch):
    with pytest.raises(errors.Forbidden):
        wloadctl.Client(**remote(site, "viewer")).send_event("x")
    for place in ({"token": "wlt_x"}, {"home": site.home, "url": site.url}, {"url": site.url, "token": ""}):
        with pytest.raises(errors.InvalidRequest):
            wloadctl.Client(**place)
    monkeypatch.setenv("WLOADCTL_URL", site.url)
    monkeypatch.setenv("WLOADCTL_TOKEN", site.tokens["viewer"])
    assert wloadctl.Client().whoami().name == "viewer"
    monkeypatch.setenv("WLOADCTL_TOKEN_FILE", str(site.write("token", site.tokens["admin"])))
    assert wloadctl.Client(token=site.tokens["operator"]).whoami().name == "operator"


def test_a_simulated_run_is_never_taken_for_the_real_one_of_its_number(site, client, name):
    site.load(gated(name), name=name)
    imagined = client.simulate(name)
    assert client.trigger(name).run == imagined.run
    with pytest.raises(errors.InvalidRequest, match="only simulated"):
        client.cancel(imagined)
    site.open(name)


def test_long_lists_are_read_across_pages(site, client, name, monkeypatch):
    monkeypatch.setattr(paging, "PAGE", 2)
    jobs = parallel("all", *(job(f"j{n}", "echo needle") for n in range(3)))
    for number in range(4):
        site.load(plan(name, jobs, {"N": number}), name=name)
        client.send_event(name, date=date(2026, 1, 1 + number))
    client.wait_for_backfill(client.backfill(name, "2026-01-01", "2026-01-05"))
    for listed, key, words in (
        (client.runs(name), "run", ["runs", name]),
        (client.audit(plan=name), "id", ["audit", "--plan", name]),
        (client.versions(name), "version", ["versions", name]),
        (client.jobs(plan=name), "name", ["jobs", "--plan", name]),
        (client.events(name=name), "rundate", ["event", "list", name]),
    ):
        expected = [each[key] for each in site.json(*words)]
        assert len(expected) > 2 and [getattr(each, key) for each in listed] == expected
    assert len({(hit.run, hit.node) for hit in client.grep("needle", name)}) == 15
    assert [len(list(client.runs(name, limit=limit))) for limit in (1, 3, 4, 9)] == [1, 3, 4, 5]
    site.load(plan(name, job("a"), schedule="1.seconds"), name=name)
    eventually(lambda: len(site.json("fires", name)) > 2)
    client.unload(name)
    site.load(job("a"), name=name)
    assert [each.due_at for each in client.fires(name)] == [
        datetime.fromisoformat(each["due_at"]) for each in reversed(site.json("fires", name))
    ]


def test_logs_are_whole_and_of_the_attempt_that_is_asked_for(site, client, name):
    lines = "[ $WLOADCTL_ATTEMPT = 2 ] || { echo first; exit 1; }; seq 100000 | sed 's/$/é/'"
    site.load(serial("all", job("a", lines, maxnum=2, errdelay=0), job("b", condition="1 == 2")), name=name)
    run = client.wait(client.trigger(name))
    assert client.logs(run, "a") == "".join(f"{number}é\n" for number in range(1, 100_001))
    assert client.logs(run, "a", tail=60_000).count("\n") == 60_000
    assert (client.logs(run, "a", attempt=1), client.logs(run, "b")) == ("first\n", "")


def test_a_command_whose_answer_is_lost_acts_once_and_so_does_one_with_a_key(site):
    site.load(noting("once"), name="once")
    with losing_the_first_answer(site.port) as url:
        first = wloadctl.Client(**remote(site) | {"url": url}).trigger("once")
    client = wloadctl.Client(home=site.home)
    keyed = [client.trigger("once", key="k").run for _ in range(2)]
    assert first.repeated and [each.run for each in client.runs("once")] == [keyed[1], first.run]


def test_a_file_is_sent_to_a_daemon_elsewhere_and_a_bare_name_is_never_a_file(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sent.xml").write_text(tag("include", "all", progname="step.xml"))
    Path("step.xml").write_text(job("a", "pwd"))
    Path("sent").write_text(job("other"))
    client = wloadctl.Client(**remote(site))
    client.load("sent.xml", folder=str(site.folder))
    assert client.simulate_estate(".", "2027-01-04").idle_plans == ["sent"]
    assert client.logs(client.wait(client.trigger("sent")), "a") == f"{site.folder}\n"


@pytest.mark.parametrize("way", ["socket", "http"])
def test_a_wait_times_out_and_outlasts_a_crash_of_the_daemon(tmp_path, way):
    with closing(Listener(tmp_path)) as site, ThreadPoolExecutor() as pool:
        site.open_for_business()
        client = wloadctl.Client(**{"home": site.home} if way == "socket" else remote(site))
        run = site.launch(serial("all", noting("first"), gated("slow")))
        assert client.wait(run, "first").state == "running"
        with pytest.raises(errors.TimedOut, match=f"after 0.2 s, run {run} has not ended"):
            client.wait(run, timeout=0.2)
        has_asked, poll = threading.Event(), client._poll
        client._poll = lambda *requests: (poll(*requests), has_asked.set())[0]
        waiting = pool.submit(client.wait, run, timeout=PATIENCE)
        assert has_asked.wait(PATIENCE)
        site.crash()
        with pytest.raises(errors.Unavailable, match=r"nobody works on it|does not answer"):
            client.wait(run)
        begun_meanwhile = pool.submit(client.wait, "plan", timeout=PATIENCE)
        site.start().open("slow")
        assert waiting.result().state == begun_meanwhile.result().state == "succeeded" and site.journal == [
            "first",
            "slow",
        ]


def test_a_wait_by_name_keeps_to_the_run_that_it_began_with(site, client, name):
    site.load(plan(name, gated(f"a{name}"), maxruns=2), name=name)
    first, poll, later = client.trigger(name, date="2026-01-01"), client._poll, []

    def poll_and_trigger(*requests):
        answer = poll(*requests)
        if not later:
            later.append(client.trigger(name, date="2026-01-02"))
            site.open(f"a{name}")
        return answer

    client._poll = poll_and_trigger
    assert client.wait(name).run == first.run != later[0].run


def test_with_no_daemon_it_does_what_the_command_line_does_and_leaves_the_program_alone(wl):
    client, file = wloadctl.Client(home=wl.folder / "new"), wl.write("night.xml", job("a"))
    assert client.check(file)[0].plan == "night"
    for call in (client.runs, client.plans, lambda: client.cancel(1), lambda: client.load(file, dry_run=True)):
        with pytest.raises(errors.Unavailable, match="there is no home"):
            call()
    assert not (wl.folder / "new").exists()
    handlers, threads = [list(logging.getLogger(name).handlers) for name in ("", "wloadctl")], threading.active_count()
    assert client.load(file)[0].version == client.plans()[0].version == 1
    for call in (lambda: client.trigger("night"), client.ping, client.stop):
        with pytest.raises(errors.NoDaemon):
            call()
    assert handlers == [logging.getLogger(name).handlers for name in ("", "wloadctl")]
    assert threading.active_count() == threads and not list(client.runs())


def test_a_mistake_in_a_call_is_pythons_own_error(client):
    with pytest.raises(TypeError, match=r"trigger\(\): got an unexpected keyword argument 'environment'"):
        client.trigger("night", environment={})
    with pytest.raises(TypeError, match=r"missing a required .*argument: 'reason'"):
        client.approve(1, "pay")
