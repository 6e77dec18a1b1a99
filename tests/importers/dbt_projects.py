"""Makes dbt projects whose names clash, as mappings from a file's path to its text."""

import json
import random
from collections import defaultdict

SETTINGS = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
}
# Few names serve for folders, files, sources and tests alike. The odd ones differ only in what dbt cannot be told.
_PLAIN = ["a", "b", "shop", "kit", "v1"]
_ODD = ["a.b", "shop.a", "a_b", "a b", "a,b", "a*", "a?b", "a[b]", "a+", "a+1", "@a", "a:b", "$(a)", "a!", "é"]
_FOLDERS = ["", "", "", "a/", "a/", "shop/", "kit/", "a/b/", "a.b/", "a b/", "a,b/", "a*/"]


def clashing_project(seed):
    """A project `shop` and its package `kit`, with every kind of resource."""
    chance = random.Random(seed)
    files = SETTINGS | {"dbt_packages/kit/dbt_project.yml": "{name: kit}", "packages.yml": "packages: [{local: kit}]"}
    readable = []
    files |= _Package("kit", "dbt_packages/kit/", chance, readable).fill(5)
    return files | _Package("shop", "", chance, readable).fill(13)


class _Package:
    def __init__(self, name, root, chance, readable):
        self.name, self.root, self.chance, self.readable = name, root, chance, readable
        self.files = {}
        self.properties = defaultdict(lambda: defaultdict(list))  # by folder and section

    def fill(self, count):
        for name in self.names(2):
            self.add_source(name)
        kinds = [self.add_model] * 4 + [self.add_versions, self.add_seed, self.add_snapshot]
        for name in self.names(count):
            self.chance.choice(kinds)(name, self.chance.choice(_FOLDERS))
        for name in self.names(count // 2):
            self.files[f"tests/{self.chance.choice(_FOLDERS)}{name}.sql"] = self.query()
        self.files |= {f"models/{folder}properties.yml": json.dumps(each) for folder, each in self.properties.items()}
        return {self.root + path: text for path, text in self.files.items()}

    def names(self, count):
        names = self.chance.sample(_PLAIN, min(count // 2 + 1, len(_PLAIN)))
        names += self.chance.sample(_ODD, count - len(names))
        return self.chance.sample(names, count)

    def query(self):
        parents = self.chance.sample(self.readable, self.chance.randint(0, 2))
        return "select 1 as id" + "".join(f" -- {{{{ {parent} }}}}" for parent in parents)

    def tests(self):
        """Generic tests with custom names, of which some read a second resource."""
        tests = []
        for name in self.chance.sample([*_PLAIN[:3], "a b"], self.chance.randint(0, 2)):
            if self.readable and self.chance.random() < 0.4:
                tests.append({"relationships": {"name": name, "to": self.chance.choice(self.readable), "field": "id"}})
            else:
                tests.append({"not_null": {"name": name}})
        # A column's name goes into the id of its tests, which keeps those of two packages or sources apart.
        return {"columns": [{"name": f"id{len(self.readable)}", "data_tests": tests}]}

    def describe(self, section, entry):
        self.properties[self.chance.choice(_FOLDERS[:5])][section].append(entry)

    def settings(self, **more):
        """Gives each resource a table of its own, since two packages may use one name."""
        return {"alias": f"table{len(self.readable)}", **more}

    def add_source(self, name):
        self.describe("sources", {"name": name, "tables": [{"name": self.name, **self.tests()}]})
        self.readable.append(f"source({name!r}, {self.name!r})")

    def add_model(self, name, folder):
        self.files[f"models/{folder}{name}.sql"] = self.chance.choice([self.query()] * 9 + [""])
        settings = self.settings(materialized=self.chance.choice(["view", "view", "ephemeral"]))
        self.describe("models", {"name": name, "config": settings, **self.tests()})
        self.add_unit_test(name)
        self.readable.append(f"ref({self.name!r}, {name!r})")

    def add_versions(self, name, folder):
        versions = []
        for version in (1, 2):
            self.files[f"models/{folder}{name}_v{version}.sql"] = self.query()
            versions.append({"v": version, "config": {"alias": f"table{len(self.readable)}_{version}"}})
        self.describe("models", {"name": name, "versions": versions, **self.tests()})
        self.add_unit_test(name)
        self.readable.append(f"ref({self.name!r}, {name!r}, v={self.chance.randint(1, 2)})")

    def add_unit_test(self, model):
        if self.name == "shop" and " " not in model and self.chance.random() < 0.5:
            name = self.chance.choice(_PLAIN)
            self.describe("unit_tests", {"name": name, "model": model, "given": [], "expect": {"rows": [{"id": 1}]}})

    def add_seed(self, name, folder):
        self.files[f"seeds/{folder}{name}.csv"] = "id\n1\n"
        self.describe("seeds", {"name": name, "config": self.settings(), **self.tests()})
        self.readable.append(f"ref({self.name!r}, {name!r})")

    def add_snapshot(self, name, folder):
        settings = self.settings(unique_key="id", strategy="check", check_cols="all")
        snapshot = {"name": name, "relation": self.chance.choice(self.readable), "config": settings}
        self.files[f"snapshots/{folder}{len(self.readable)}.yml"] = json.dumps({"snapshots": [snapshot]})
        self.readable.append(f"ref({self.name!r}, {name!r})")
