"""Follows the tutorial and the recipes as a reader would: saves the files, types the commands, and compares."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installation import PATIENCE
from tests.servers.dbt import dbt_environment
from tests.servers.vault import vault

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)(?:`([\w./]+)`:\n\n)?^```(xml|toml|python|console)\n(.*?)^```")
RECIPES = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text()))
FOR_CI = "Test your plans in CI"


def pattern_of(printed):
    """`...` stands for any text, and the tutorial's own days and the durations for any others."""
    pattern = re.sub(r"(\\\s)*(\\\.){3}(\\\s)*", ".*", re.escape(printed.strip()))
    pattern = re.sub(r"2027(\\-)?01(\\-)?0\d", r"[\\d-]+", pattern)
    return re.sub(r"\d+\\\.\ds", r"[\\d.]+s", pattern)


def follow(wl, text):
    path = os.pathsep.join([str(Path(sys.executable).parent), wl.environment["PATH"]])
    wl.environment["PATH"], typed = path, 0
    for name, language, content in BLOCK.findall(text):
        if name and language != "console":
            wl.write(name, content)
        for command, printed in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", content):
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=wl.folder,
                env=wl.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=PATIENCE,
            )
            assert done.returncode == (1 if command.endswith("# exits 1") else 0), f"{command}\n{done.stdout}"
            assert re.fullmatch(pattern_of(printed), done.stdout.strip(), re.DOTALL), f"{command}\n{done.stdout}"
            typed += 1
    assert typed


def test_the_tutorial_goes_as_printed(wl):
    follow(wl, (ROOT / "docs/tutorial.md").read_text())


def test_the_page_on_code_goes_as_printed(wl):
    follow(wl, (ROOT / "docs/code.md").read_text())


def test_the_recipe_for_vault_goes_as_printed(wl):
    with vault(wl.folder) as environment:
        wl.environment |= environment
        follow(wl, (ROOT / "docs/secrets.md").read_text())
        assert not [path for path in wl.home.rglob("*") if path.is_file() and b"an-example" in path.read_bytes()]
        subprocess.run(["vault", "kv", "delete", "secret/ledger"], env=environment, check=True, capture_output=True)
        assert "not started" in wl.out("--config", "vault.toml", "run", "fin_close", code=1)


@pytest.mark.parametrize("title", [title for title in RECIPES if title not in ("dbt", FOR_CI)])
def test_a_recipe_goes_as_printed(live, title):
    follow(live, RECIPES[title])


def test_the_recipe_for_ci_needs_no_daemon_and_no_home(wl):
    del wl.environment["WLOADCTL_HOME"]
    wl.environment |= {"XDG_STATE_HOME": str(wl.folder / "state"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    follow(wl, RECIPES[FOR_CI])
    assert not (wl.folder / "state").exists()


def test_the_page_on_python_goes_as_printed(live):
    follow(live, (ROOT / "docs/python.md").read_text())


def test_the_page_on_rehearsals_goes_as_printed(wl):
    shutil.copytree(ROOT / "plans/estate", wl.folder / "estate")
    follow(wl, (ROOT / "docs/rehearsals.md").read_text())


def test_the_recipe_for_dbt_builds_a_project(wl):
    wl.environment |= dbt_environment()
    wl.write("shop/dbt_project.yml", "{name: shop, profile: shop}")
    wl.write("shop/profiles.yml", "{shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}}")
    wl.write("shop/models/orders.sql", "select 1 as id")
    follow(wl, RECIPES["dbt"])
