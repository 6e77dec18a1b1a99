import pytest

from tests.importers.conftest import uncommented
from tests.importers.controlm.exports import export, folder
from wloadctl.importers import controlm


@pytest.fixture
def estate(importing):
    """Returns a function that imports folders."""
    return lambda *folders, new_day="00:00": importing(controlm.convert, "export.xml", export(*folders), new_day, None)


@pytest.fixture
def jobs(estate):
    """Returns a function that imports jobs, in the folder `f`."""
    return lambda *members, new_day="00:00", **more: estate(folder("f", *members, **more), new_day=new_day)


@pytest.fixture
def really(wl):
    """Returns a function that imports jobs with the command, and runs their plan with real processes."""

    def run(*members, date="2028-03-01", code=0, words=()):
        wl.environment["HOME"] = str(wl.folder)
        wl.write("export.xml", export(folder("f", *members)))
        report = wl.json("import", "controlm", "export.xml", "--new-day", "00:00", "--out", "out", code=None)
        if "wloadctl.toml" in report["files"]:
            wl.configure(uncommented((wl.folder / "out/wloadctl.toml").read_text()))
        return wl.json("run", "out/f.xml", "--date", date, *words, code=code)

    return run
