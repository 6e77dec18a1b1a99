"""A file that would expand to more than the memory holds is refused, and a large manifest is not."""

import json
import resource

import pytest

from tests.importers.test_dbt import manifest, node
from tests.installation import PATIENCE

MEMORY = 1_500_000_000
SIZE = 63_000_000
EPHEMERAL = {"materialized": "ephemeral"}


def import_within_memory(wl, text, memory=MEMORY):
    """Returns the exit code and the error output of an import whose memory is capped."""
    path = wl.write("manifest.json", text)
    words = "import", "dbt", path, "--project-dir", "shop", "--out", "out"
    child = wl.spawn(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (memory, memory)))
    _, errors = child.communicate(timeout=PATIENCE)
    path.unlink()
    return child.returncode, errors


def repeated(item):
    return f"[{item * (SIZE // len(item))}0]"


def through_an_ephemeral_model(count, name="m"):
    """Each of `count` models is built on each of `count` others."""
    parents = [f"model.shop.{name}{number}" for number in range(count)]
    children = [node(f"model.shop.child{number}", "model.shop.hub") for number in range(count)]
    return manifest(*map(node, parents), node("model.shop.hub", *parents, config=EPHEMERAL), *children)


def spaced(count, name):
    return manifest(*(node(f"model.shop.m{number}", fqn=["shop", name(number)]) for number in range(count)))


SHAPES = {
    "empty objects": (lambda: repeated("{},"), "1,500,000 JSON objects"),
    "nested objects": (lambda: repeated('{"":' * 100 + "0" + "}" * 100 + ","), "1,500,000 JSON objects"),
    "empty lists": (lambda: repeated("[],"), "5,000,000 JSON values"),
    "nested lists": (lambda: repeated("[" * 100 + "]" * 100 + ","), "5,000,000 JSON values"),
    "short strings": (lambda: repeated('"ab",'), "5,000,000 JSON values"),
    "bad names": (lambda: manifest(node("model.a.b", fqn=[1] * 4_000_000)), "at nodes.model.a.b.fqn.0"),
    "bad parents": (lambda: manifest(node("model.a.b", *[1] * 4_000_000)), "depends_on.nodes.0"),
    "many resources": (lambda: manifest(dict.fromkeys(range(50_001), 0)), "50,000 resources"),
    "many parents": (lambda: manifest(node("model.a.b", *["c"] * 1_000_001)), "1,000,000 dependencies"),
    "many leans": (lambda: through_an_ephemeral_model(10_000), "1,000,000 dependencies"),
    "names that match one another": (lambda: spaced(4000, lambda n: f"{n:012b}".replace("0", " ") * 9), "comparisons"),
    "long leans": (lambda: through_an_ephemeral_model(900, "m" * 150), "larger than 64 MiB"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_that_expands_is_refused_within_the_memory(wl, shape):
    make, words = SHAPES[shape]
    code, errors = import_within_memory(wl, make())
    assert (code, errors.count("\n")) == (2, 1)
    assert words in errors


def test_a_file_within_the_limits_is_refused_where_memory_is_short(wl):
    code, errors = import_within_memory(wl, f"[{'[[[[]]]],' * 990_000}0]", memory=300_000_000)
    assert (code, errors.count("\n")) == (2, 1)
    assert "too little memory" in errors


def test_the_blanks_in_a_name_are_not_compared_one_by_one(wl):
    assert import_within_memory(wl, spaced(4000, lambda number: f"{' ' * 1000}m{number}")) == (0, "")


def test_a_manifest_of_the_largest_size_is_imported_within_the_memory(wl):
    columns = {
        f"column{number}": {"name": f"column{number}", "description": "What it holds. " * 4, "meta": {}, "tags": []}
        for number in range(50)
    }
    nodes = {}
    for number in range(9000):
        key = f"model.shop.m{number}"
        nodes |= node(key, f"model.shop.m{number - 1}", columns=columns)
        nodes |= node(f"test.shop.t{number}", key, fqn=["shop", "filled"])
    text = json.dumps(json.loads(manifest()) | {"nodes": nodes})
    assert len(text) > 60_000_000
    assert import_within_memory(wl, text) == (0, "")
    assert (wl.folder / "out/shop.xml").read_text().count("<dbt>") == len(nodes)
