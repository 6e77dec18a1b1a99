import re
import tomllib

import pytest

from tests.engine.stage import MONDAY, Stage
from tests.servers.dbt import forked_dbt
from wloadctl.importers.folder import write


def uncommented(toml):
    """Takes the tables that an import left in comments out of them, as a user would."""
    return re.sub(r"(?m)^# (?=\[\w+\.|(kind|holidays|workdays) = (\"local\"|\[\])$)", "", toml)


class Imported:
    """What an import wrote, and a virtual installation that has loaded it."""

    def __init__(self, conversion, source, folder, configure):
        self.report = write(conversion, str(source), str(folder), force=True)
        self.notes = [f"{note['line']}: {note['text']}" for note in self.report["notes"]]
        self.plans = {name: (folder / f"{name}.xml").read_text() for name in self.report["plans"]}
        self.as_written = (folder / "wloadctl.toml").read_text() if "wloadctl.toml" in self.report["files"] else ""
        self.toml = uncommented(self.as_written)
        self.config = tomllib.loads(self.toml)
        self._configure = configure
        assert not self.noted("must be mended")

    def noted(self, words):
        return [note for note in self.notes if words in note]

    def stage(self, now=MONDAY - 1):
        """The plans are loaded just before Monday, so that none is due before all are there."""
        stage = self._configure(self.toml, now)
        for name, xml in self.plans.items():
            stage.load(xml, name)
        return stage


@pytest.fixture(scope="module")
def with_dbt():
    """The variables that put dbt on the PATH."""
    with forked_dbt() as environment:
        yield environment


@pytest.fixture
def importing(tmp_path):
    """Returns a function that imports a text with an importer's `convert`."""
    stages = []

    def new_stage(toml, now):
        stages.append(Stage(tmp_path / f"stage{len(stages)}", toml, now))
        return stages[-1]

    def run(convert, name, content, *arguments):
        source = tmp_path / name
        source.parent.mkdir(exist_ok=True)
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Imported(convert(str(source), *arguments), source, tmp_path / "out", new_stage)

    yield run
    for stage in stages:
        stage.close()
