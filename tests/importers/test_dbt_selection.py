"""A job's selector selects its own resources and no others, by the word of a real dbt."""

import json
import os
import shlex
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.importers.dbt_projects import SETTINGS, clashing_project
from tests.installation import outcomes, states
from tests.servers.dbt import dbt_environment
from wloadctl.importers import dbt
from wloadctl.importers.text import node_name

SEEDS = range(int(os.environ.get("DBT_SEEDS", "4")))
TYPES = {"seed": ["seed"], "run": ["model"], "snapshot": ["snapshot"], "test": ["test", "unit_test"]}


@pytest.fixture(scope="module")
def call_dbt():
    """Returns a function that runs a dbt command in a project's folder, and gives its result."""
    script, pipe = Path(__file__).with_name("dbt_session.py"), subprocess.PIPE
    environment = os.environ | dbt_environment() | {"DBT_LOG_LEVEL": "none", "DBT_LOG_LEVEL_FILE": "none"}
    with subprocess.Popen(["python", script], stdin=pipe, stdout=pipe, env=environment, text=True) as session:

        def call(folder, *words):
            places = ["--project-dir", str(folder), "--profiles-dir", str(folder)]
            print(json.dumps([*words, *places]), file=session.stdin, flush=True)
            answer = json.loads(session.stdout.readline())
            assert answer["error"] is None
            return answer["result"]

        yield call


class Project:
    """A project that dbt has parsed, and its import."""

    def __init__(self, files, folder, call_dbt, importing):
        self._folder, self._call = folder, call_dbt
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        call_dbt(folder, "parse")
        text = (folder / "target/manifest.json").read_text()
        self.nodes = json.loads(text)["nodes"] | json.loads(text)["unit_tests"]
        self.imported = importing(dbt.convert, "manifest.json", text, str(folder))
        self.jobs = {job.findtext("name"): job for job in ElementTree.XML(self.imported.plans["shop"]).iter("dbt")}

    def selected(self, name):
        """The ids that `dbt ls` gives for a job's selector, of the types that its command runs."""
        job = self.jobs[name]
        words = ["--select", *shlex.split(job.findtext("para")), "--resource-type", *TYPES[job.findtext("progname")]]
        listed = self._call(self._folder, "ls", *words, "--no-write-json", "--output=json", "--output-keys=unique_id")
        return {json.loads(line)["unique_id"] for line in listed}

    def is_run(self, key):
        node = self.nodes[key]
        is_empty = node["resource_type"] == "model" and not node["raw_code"]
        return not is_empty and node["config"].get("materialized") != "ephemeral"

    def parents(self, key):
        return self.nodes[key]["depends_on"].get("nodes", []) if key in self.nodes else []

    def built_before(self, key):
        """The nearest seeds, models and snapshots that a resource reads."""
        for parent in self.parents(key):
            if parent in self.nodes:
                yield from [parent] if self.is_run(parent) else self.built_before(parent)


@pytest.fixture
def project(tmp_path, call_dbt, importing):
    return lambda files: Project(files, tmp_path / "shop", call_dbt, importing)


def leans(job):
    return set(job.findtext("lean", "").split(", "))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_resource_of_a_clashing_project_is_selected_once_and_by_its_own_job(project, seed):
    made = project(clashing_project(seed))
    selected = {name: made.selected(name) for name in made.jobs}
    refused = {key for key in made.nodes if made.imported.noted(f"no selector tells it from {key}, ")}
    assert {key for key in refused if not {" ", ","} & set(key)} == set()
    expected = set(filter(made.is_run, made.nodes)) - refused
    assert Counter(key for keys in selected.values() for key in keys) == Counter(expected)
    job_of = {key: name for name, keys in selected.items() for key in keys}
    for name, keys in selected.items():
        if made.jobs[name].findtext("progname") != "test":
            assert [name.startswith(node_name(key)) for key in keys] == [True]
        if not made.imported.noted(f" {name}: no selector"):
            assert len({frozenset(made.parents(key)) for key in keys}) == 1
        for key in keys:
            if not key.startswith("unit_test."):
                assert {job_of[each] for each in set(made.built_before(key)) - refused} <= leans(made.jobs[name])
            elif not made.imported.noted(f" {name}: no selector"):
                tested = expected.intersection(made.parents(key))
                assert all(name in leans(made.jobs[job_of[model]]) for model in tested)


@pytest.mark.parametrize("path", ["a/b", "a.b", "shop/a/b", "other/shop.a"])
def test_a_model_is_told_from_one_whose_folder_or_dotted_name_repeats_its_name(project, path):
    made = project(SETTINGS | {"models/a.sql": "select 1", f"models/{path}.sql": "select 1"})
    assert {name: made.selected(name) for name in made.jobs} == {key: {key} for key in made.nodes}


def checks(*models):
    """Properties that give each of these models a test named `filled`."""
    columns = [{"name": "id", "data_tests": [{"not_null": {"name": "filled"}}]}]
    return json.dumps({"models": [{"name": model, "columns": columns} for model in models]})


CLASHING = SETTINGS | {
    "models/early.sql": "select 1 as id",
    "models/late.sql": "select * from {{ ref('early') }}",
    "models/checks.yml": checks("early", "late"),
    "tests/late.sql": "select * from {{ ref('early') }} where id = 0",
}


@pytest.mark.parametrize("mode", ["eager", "cautious", "buildable", "empty"])
def test_tests_named_like_each_other_or_a_model_stay_apart_in_any_mode_of_the_project(project, mode):
    settings = SETTINGS["dbt_project.yml"].replace("flags: {", f"flags: {{indirect_selection: {mode}, ")
    made = project(CLASHING | {"dbt_project.yml": settings})
    for model, count in ("model.shop.early", 2), ("model.shop.late", 1):
        assert [made.parents(key) for key in made.selected(f"tests.{model}")] == [[model]] * count


def test_tests_that_no_selector_tells_apart_share_a_job_after_both_their_models(project):
    files = {"models/a/b.sql": "select 1 as id", "models/a.b.sql": "select 1 as id", "models/a.yml": checks("b", "a.b")}
    made = project(SETTINGS | files)
    both = "tests.model.shop.a.b+model.shop.b"
    assert {name: len(made.selected(name)) for name in made.jobs} == {"model.shop.a.b": 1, "model.shop.b": 1, both: 2}
    assert leans(made.jobs[both]) == {"model.shop.a.b", "model.shop.b"}
    assert len(made.imported.noted("give it a name of its own")) == 2


def test_a_clashing_project_runs_green_and_a_job_with_nothing_left_to_run_fails(wl, with_dbt):
    wl.environment |= with_dbt | {"DBT_INDIRECT_SELECTION": "eager", "DBT_QUIET": "true"}
    for name, text in CLASHING.items():
        wl.write(f"shop/{name}", text)
    subprocess.run(["dbt", "parse"], cwd=wl.folder / "shop", env=wl.environment, check=True)
    assert "nothing left out" in wl.out("import", "dbt", "shop/target/manifest.json", "--out", "out")
    wl.configure((wl.folder / "out/wloadctl.toml").read_text())
    assert set(states(wl.json("run", "out/shop.xml")).values()) == {"succeeded"}
    wl.write("shop/models/early.sql", "{{ config(materialized='ephemeral') }} select 1 as id")
    assert outcomes(wl.json("run", "out/shop.xml", code=1), "model.shop.early") == ["error"]
