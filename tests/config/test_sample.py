"""etc/wloadctl.toml is valid, and its job types run the real programs."""

import re
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.installation import outcomes, states
from tests.markup import parallel, serial, tag
from tests.servers import require
from tests.servers.postgres import postgres
from wloadctl.config.model import Config
from wloadctl.config.reader import read_config
from wloadctl.config.web import Oidc, Web
from wloadctl.home import Home
from wloadctl.plan.reader import read_plan

ROOT = Path(__file__).parents[2]
SAMPLE = (ROOT / "etc/wloadctl.toml").read_text()
EVERYTHING_ON = re.sub(r"(?m)^#(?=\S)", "", SAMPLE)


@pytest.fixture
def site(wl):
    wl.configure(SAMPLE)
    return wl


@pytest.fixture
def everything(wl):
    wl.configure(EVERYTHING_ON)
    return read_config(Home(str(wl.home)))


def need(program):
    require(bool(shutil.which(program)), f"needs {program}")


def test_the_sample_shows_every_table_and_is_valid_with_all_turned_on(everything):
    assert everything.model_fields_set == Config.model_fields.keys()
    assert everything.web.model_fields_set == Web.model_fields.keys()
    assert everything.web.oidc.model_fields_set == Oidc.model_fields.keys()


def test_the_jobs_in_its_comments_are_valid(wl, everything):
    path = wl.write("plan.xml", "")
    jobs = re.findall(r"(?m)^# (<\w+>.*>)$", SAMPLE)
    assert len(jobs) == 5
    for xml in jobs:
        path.write_text(xml)
        assert read_plan(str(path), everything.jobtype).nodes[0].commands


def test_the_bank_example_uses_its_narrow_queue(site):
    given = ("--var", f"OUT={site.folder}/out", "--var", "CORE_QUEUE=core")
    assert site.json("run", ROOT / "plans/bank_close.xml", *given)["state"] == "succeeded"


def test_psql_runs_a_file_as_one_transaction_and_retries_only_a_lost_connection(site):
    site.write("good.sql", "CREATE TABLE days AS SELECT :'day' AS day;")
    site.write("bad.sql", "DELETE FROM days; SELECT nonsense;")
    site.write("read.sql", "SELECT day FROM days;")
    with postgres() as server:
        url = server.database().replace("+psycopg", "")
        psql = partial(tag, "psql", ignoreerr="Y", errdelay=0, para=f"-d {url} -v day=$(rundate)")
        jobs = [psql(name, progname=f"{name}.sql") for name in ("good", "bad", "read")]
        run = site.run(serial("root", *jobs), "--date", "20270104")
    assert (outcomes(run, "good"), outcomes(run, "bad")) == (["success"], ["fatal"])
    assert "20270104" in site.out("logs", run["run"], "read")
    assert outcomes(site.run(psql("down", progname="read.sql", para=f"-h {site.folder}")), "down") == ["error"] * 3


def test_sqlite3_stops_at_the_first_error(site):
    need("sqlite3")
    site.write("good one.sql", "CREATE TABLE t (n); INSERT INTO t VALUES (1);")
    site.write("bad.sql", "SELECT nonsense;\nINSERT INTO t VALUES (2);")
    job = partial(tag, "sqlite3", para="w.db")
    run = site.run(serial("root", job("good", progname="$(F)"), job("bad", progname="bad.sql")), "--var=F=good one.sql")
    assert (states(run)["good"], states(run)["bad"]) == ("succeeded", "failed")
    with closing(sqlite3.connect(site.folder / "w.db")) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_curl_fetches_a_file_and_fails_on_an_http_error(site):
    need("curl")
    site.environment["no_proxy"] = "127.0.0.1"
    served = site.write("served/20270104.csv", "EUR,1\n").parent
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        good = tag("curl", "good", progname=f"'{url}/$(rundate).csv?a=1&b=[2]'", para="-o rates.csv")
        run = site.run(parallel("root", good, tag("curl", "bad", progname=f"{url}/none")), "--date", "20270104")
        server.shutdown()
    assert (states(run)["good"], states(run)["bad"]) == ("succeeded", "failed")
    assert (site.folder / "rates.csv").read_text() == "EUR,1\n"
    assert "404" in site.out("logs", run["run"], "bad")


def test_java_gets_its_options_and_arguments_and_gives_its_exit_code(site):
    need("java")
    body = 'System.out.println(System.getProperty("site") + " " + words[0]); System.exit(4);'
    site.write("Score.java", f"class Score {{ public static void main(String[] words) {{ {body} }} }}")
    job = tag("java", "score", progname="Score.java", para="$(WHO)", exppara="-Dsite=eu", warnningv=4)
    run = site.run(job, "--var", "WHO=two words")
    assert run["state"] == "warning"
    assert "eu two words" in site.out("logs", run["run"], "score")


def test_the_kettle_template_passes_the_file_and_parameters(wl):
    wl.write("kitchen.sh", '#!/bin/sh\nprintf "%s\\n" "$@" > journal').chmod(0o755)
    template = re.search(r"\[jobtype.kjbjob]\n.*", EVERYTHING_ON)[0]
    wl.configure(template.replace("/opt/data-integration", "."))
    wl.run(tag("kjbjob", "stage", progname="stage.kjb", para="-param:DAY=$(rundate)"), "--date", "20270104")
    assert wl.journal == ["-file=stage.kjb", "-param:DAY=20270104"]
