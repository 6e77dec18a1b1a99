"""Follows the manual as a reader would: saves the files, types the commands, and compares what they print.

Only addresses are changed, to those of the servers that the tests start.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.api.listener import Listener
from tests.installation import PATIENCE
from tests.servers.dbt import dbt_environment
from tests.servers.podman import podman
from tests.servers.postgres import postgres
from tests.servers.receivers import smtp
from tests.servers.sshd import sshd
from tests.servers.vault import vault

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)(?:`([\w./]+)`:\n\n)?^```(\w+)\n(.*?)^```")
PAGES = {str(path.relative_to(ROOT / "docs")): path.read_text() for path in sorted(ROOT.glob("docs/**/*.md"))}
RECIPES = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", PAGES["recipes.md"]))
WITHOUT_EXAMPLE = {"architecture.md", "performance.md", "reference.md", "recipes.md"}
OWN_TESTS = {"agents.md", "alerts.md", "postgresql.md", "secrets.md", "containers.md", "importing/dbt.md"}
OWN_TESTS |= {"A job in a container", "Test your plans in CI", "dbt"}
WITH_A_DAEMON = {"api.md", "people.md", "python.md"}


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """An empty folder. Its daemon, once started, listens."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with closing(Listener(tmp_path)) as site:
        for who in ("AUTHOR", "COMMITTER"):
            site.environment |= {f"GIT_{who}_NAME": "ci", f"GIT_{who}_EMAIL": "ci@localhost"}
        yield site


def pattern_of(printed):
    """`...` stands for any text, and the tutorial's own days and the durations for any others."""
    pattern = re.sub(r"(\\\s)*(\\\.){3}(\\\s)*", ".*", re.escape(printed.strip()))
    pattern = re.sub(r"2027(\\-)?01(\\-)?0\d", r"[\\d-]+", pattern)
    return re.sub(r"\d+\\\.\ds", r"[\\d.]+s", pattern)


def follow(site, text):
    exports, typed = "", 0
    for name, language, content in BLOCK.findall(text.replace("127.0.0.1:8750", f"127.0.0.1:{site.port}")):
        if language != "console":
            if name:
                site.write(name, content)
            continue
        for command, printed in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", content):
            done = subprocess.run(
                ["sh", "-c", exports + command],
                cwd=site.folder,
                env=site.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=PATIENCE,
            )
            assert done.returncode == int(command.partition("# exits ")[2] or 0), f"{command}\n{done.stdout}"
            assert re.fullmatch(pattern_of(printed), done.stdout.strip(), re.DOTALL), f"{command}\n{done.stdout}"
            exports += f"{command}\n" if command.startswith("export ") else ""
            typed += 1
    assert typed


@pytest.mark.parametrize("page", sorted(PAGES.keys() - WITHOUT_EXAMPLE - {"tutorial.md"}))
def test_a_page_has_an_example_before_its_first_section(page):
    assert "```console" in PAGES[page].partition("\n## ")[0]


@pytest.mark.parametrize("page", sorted(PAGES.keys() - WITHOUT_EXAMPLE - OWN_TESTS))
def test_a_page_goes_as_printed(reader, page):
    if page == "rehearsals.md":
        shutil.copytree(ROOT / "plans/estate", reader.folder / "estate")
    follow(reader.start() if page in WITH_A_DAEMON else reader, PAGES[page])


@pytest.mark.parametrize("title", sorted(RECIPES.keys() - OWN_TESTS))
def test_a_recipe_goes_as_printed(reader, title):
    follow(reader.start(), RECIPES[title])


def test_the_page_on_agents_runs_a_job_over_ssh(reader):
    with sshd() as server:
        host = f'"{server.host}"\noptions = {server.options}'
        follow(reader, PAGES["agents.md"].replace('"etl@db1.example.org"', host))
        assert list(server.records.rglob("*.record"))


def test_the_page_on_alerts_sends_a_mail(reader):
    with smtp() as mailbox:
        follow(reader, PAGES["alerts.md"].replace("mail.example.org", urlsplit(mailbox.url).netloc))
        assert len(mailbox.mails) == 1


def test_the_page_on_postgresql_starts_a_standby(reader):
    with postgres() as server, closing(reader):
        follow(reader, re.sub(r'postgresql\+psycopg://[^"]*', server.database(), PAGES["postgresql.md"]))


def test_the_page_on_secrets_takes_one_from_vault(reader):
    with vault(reader.folder) as environment:
        reader.environment |= environment
        follow(reader, PAGES["secrets.md"])
        assert not [path for path in reader.home.rglob("*") if path.is_file() and b"an-example" in path.read_bytes()]
        subprocess.run(["vault", "kv", "delete", "secret/ledger"], env=environment, check=True, capture_output=True)
        assert "not started" in reader.out("run", "fin_close", code=1)


@pytest.mark.parametrize("text", [PAGES["containers.md"], RECIPES["A job in a container"]], ids=["page", "recipe"])
def test_a_job_runs_in_a_container_as_printed(reader, text):
    with podman() as runtime:
        reader.configure(runtime.configuration)
        follow(reader.start(), text)
        assert '"image_digest": "sha256:' in reader.out("status", 1, "--json")


def test_the_recipe_for_ci_needs_no_daemon_and_no_home(reader):
    del reader.environment["WLOADCTL_HOME"]
    reader.environment |= {"XDG_STATE_HOME": str(reader.folder / "state"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    follow(reader, RECIPES["Test your plans in CI"])
    assert not (reader.folder / "state").exists()


@pytest.mark.parametrize("text", [PAGES["importing/dbt.md"], RECIPES["dbt"]], ids=["page", "recipe"])
def test_a_dbt_project_is_built_as_printed(reader, text):
    reader.environment |= dbt_environment()
    reader.write("shop/dbt_project.yml", "{name: shop, profile: shop}")
    reader.write("shop/profiles.yml", "{shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}}")
    reader.write("shop/models/orders.sql", "select 1 as id")
    follow(reader, text)
