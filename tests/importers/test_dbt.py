import json
import random
import re
import shlex
import subprocess

import pytest

from tests.engine.stage import Does
from tests.importers.dbt_projects import SETTINGS
from tests.installation import outcomes, states
from wloadctl.errors import Refusal
from wloadctl.importers import dbt
from wloadctl.importers.dbt.manifest import Resource
from wloadctl.importers.dbt.order import build_order


def node(key, *parents, folder="models", **more):
    kind, package, *name = key.split(".")
    fqn = [package, *folder.split("/")[1:], *name]
    written = {"resource_type": kind, "package_name": package, "fqn": fqn, "original_file_path": f"{folder}/x.sql"}
    return {key: written | {"depends_on": {"nodes": parents}} | more}


def manifest(*nodes, schema=12, **sections):
    metadata = {"dbt_schema_version": f"https://schemas.getdbt.com/dbt/manifest/v{schema}.json"}
    merged = {key: each for one in nodes for key, each in one.items()}
    return json.dumps({"metadata": metadata, "nodes": merged, **sections}, indent=1)


def staged(imported, *names):
    """A stage on which these jobs end as dbt does when it has run something."""
    stage = imported.stage()
    stage.script |= dict.fromkeys(names, Does(printed=("Done. PASS=",)))
    return stage


@pytest.fixture
def project(importing):
    return lambda *nodes, **more: importing(dbt.convert, "target/manifest.json", manifest(*nodes, **more), "/srv/shop")


def test_a_failed_test_blocks_what_is_built_on_its_model_through_an_ephemeral_one(project):
    imported = project(
        node("seed.shop.raw", folder="seeds"),
        node("model.shop.cte", "seed.shop.raw", config={"materialized": "ephemeral"}),
        node("model.shop.orders", "model.shop.cte"),
        node("snapshot.shop.past", "source.shop.erp.items", folder="snapshots"),
        node("test.shop.unique", "seed.shop.raw"),
        node("test.shop.not_null", "seed.shop.raw"),
        node("model.shop.off", config={"enabled": False}),
        node("analysis.shop.idea"),
        sources=node("source.shop.erp.items"),
    )
    assert imported.notes == []
    stage = staged(imported, "seed.shop.raw", "snapshot.shop.past")
    stage.script["tests.seed.shop.raw"] = 1
    run = stage.trigger("shop")
    assert stage.play().result(run).states("model.shop.orders snapshot.shop.past") == "blocked succeeded"
    assert sorted(stage.commands()) == [
        "dbt seed --select fqn:shop.raw",
        "dbt snapshot --select fqn:shop.past",
        "dbt test --select fqn:shop.not_null fqn:shop.unique",
    ]


def test_a_unit_test_runs_between_its_model_and_the_models_parents(project):
    unit = node("unit_test.shop.b.adds_up", "model.shop.b")
    imported = project(node("model.shop.a"), node("model.shop.b", "model.shop.a"), unit_tests=unit)
    stage = staged(imported, "model.shop.a", "unit_tests.model.shop.b")
    stage.trigger("shop")
    assert stage.play().started == ["model.shop.a", "unit_tests.model.shop.b", "model.shop.b"]


def test_a_selector_means_one_model_only(project):
    plan = project(node("model.shop.orders"), node("model.shop.lines", folder="models/orders/by day")).plans["shop"]
    assert "<para>'fqn:shop.order[s]'</para>" in plan
    assert "<para>'fqn:shop.orders.by?day.line[s]'</para>" in plan


def test_a_name_stays_text_in_the_command(project):
    stage = project(node("model.shop.a", fqn=["shop", "$(rundate)'`{para}\0"])).stage()
    stage.trigger("shop")
    stage.play()
    (command,) = stage.commands()
    assert shlex.split(command) == ["dbt", "run", "--select", "fqn:shop.[$][(]rundate[)]['][`][{]para[}]?"]


def test_models_that_no_selector_tells_apart_fail_with_a_note(project):
    imported = project(node("model.shop.a b"), node("model.shop.a,b"), node("model.shop.a-b"))
    assert [note.split(": ")[1] for note in imported.noted("rename one of them")] == [
        "model.shop.a b",
        "model.shop.a_b",
    ]
    assert imported.plans["shop"].count("exit 1") == 2


@pytest.mark.parametrize(("schema", "count"), [(8, 1), (9, 0)])
def test_a_selector_that_an_old_dbt_cannot_read_is_noted(project, schema, count):
    imported = project(node("model.shop.a b"), node("model.shop.c"), schema=schema)
    assert len(imported.noted("needs dbt 1.5")) == count


@pytest.mark.parametrize("field", ["raw_code", "raw_sql"])
def test_an_empty_model_or_test_has_no_job(project, field):
    empty = {field: " \n"}
    plan = project(node("seed.shop.a", **empty), node("model.shop.b", **empty), node("test.shop.c", **empty)).plans
    assert re.findall("<para>(.*?)</para>", plan["shop"]) == ["fqn:shop.a"]


def test_a_resource_of_another_type_is_built_without_its_tests(project):
    imported = project(node("test.shop.t", "function.shop.f"), functions=node("function.shop.f"))
    assert "<para>fqn:shop.f --indirect-selection empty</para>" in imported.plans["shop"]
    assert imported.noted("is a guess")


def test_hooks_and_other_projects_models_are_noted_at_their_lines(project):
    imported = project(
        node("model.shop.a", "model.core.b"), node("operation.shop.grant"), node("model.core.b", original_file_path="")
    )
    assert [note.split()[:4] for note in imported.notes] == [
        ["20:", "shop:", "the", "hook"],
        ["32:", "shop:", "model.core.b", "is"],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (manifest(node("model.a.b"), schema=3), "only 4 to 12"),
        (manifest(node("model.a.b"), schema=13), "only 4 to 12"),
        (manifest(node("model.a.b")).replace("/manifest/", "/catalog/"), "not a dbt manifest"),
        (manifest(node("model.a.b", fqn=None)), r"at nodes\.model\.a\.b\.fqn"),
        (manifest(node("model.a.b", "model.a.b")), "depend on one another"),
        (manifest(node("model.a.b", fqn=["a"] * 3000)), "longer than 4,096"),
        (manifest(), "has no seed"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_usable_manifest_is_refused(importing, text, words):
    with pytest.raises(Refusal, match=words):
        importing(dbt.convert, "manifest.json", text, None)


def above(key, parents):
    return {each for parent in parents[key] for each in (parent, *above(parent, parents))}


@pytest.mark.parametrize("seed", range(20))
def test_a_model_waits_for_exactly_the_tests_that_read_only_its_ancestors(seed):
    chance, resources = random.Random(seed), {}
    for number in range(16):
        models = [key for key, each in resources.items() if each.type != "test"]
        kind = chance.choice(["model", "model", "ephemeral", "test"]) if models else "model"
        parents = chance.sample(models, min(len(models), chance.randint(1, 2)))
        resources[f"n{number}"] = Resource(f"n{number}", kind, (), "", frozenset(parents), is_run=kind != "ephemeral")
    parents = {key: each.parents for key, each in resources.items()}
    steps = {step.name: step for step in build_order(resources)}
    needs = {name: step.needs for name, step in steps.items()}
    for key in steps.keys() & resources.keys():
        ancestors = above(key, parents)
        models = {each for each in ancestors if resources[each].type == "model"}
        tests = {name for name, each in resources.items() if each.type == "test" and each.parents <= ancestors}
        assert {each.id for name in above(key, needs) for each in steps[name].resources} == models | tests


PROJECT = SETTINGS | {
    "seeds/sales.csv": "amount\n2\n3\n",
    "models/doubled.sql": "{{ config(materialized='ephemeral') }} select 2 * amount as amount from {{ ref('sales') }}",
    "models/total.sql": "select sum(misspelt) as total from {{ ref('doubled') }}",
    "models/checks.yml": "{version: 2, models: [{name: total, columns: [{name: total, tests: [not_null]}]}]}",
    "snapshots/past.yml": """{snapshots: [{name: past, relation: "ref('total')",
        config: {unique_key: total, strategy: check, check_cols: all}}]}""",
    "tests/warns_of_ten.sql": "{{ config(severity='warn') }} select * from {{ ref('total') }} where total = 10",
}


def test_a_real_project_is_built_and_resumed_from_a_broken_model(wl, with_dbt):
    wl.environment |= with_dbt
    for name, text in PROJECT.items():
        wl.write(f"shop/{name}", text)
    subprocess.run(["dbt", "--quiet", "parse"], cwd=wl.folder / "shop", env=wl.environment, check=True)
    wl.call("import", "dbt", "shop/target/manifest.json", "--out", "out")
    wl.configure((wl.folder / "out/wloadctl.toml").read_text())
    names = "seed.shop.sales", "model.shop.total", "tests.model.shop.total", "snapshot.shop.past"
    run = wl.json("run", "out/shop.xml", code=1)
    assert [states(run)[name] for name in names] == ["succeeded", "failed", "blocked", "blocked"]
    wl.write("shop/models/total.sql", PROJECT["models/total.sql"].replace("misspelt", "amount"))
    wl.call("resume", 1)
    run = wl.wait(1)
    assert [outcomes(run, name) for name in names] == [["success"], ["error", "success"], ["warning"], ["success"]]
