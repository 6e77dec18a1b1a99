"""What the engine is told of files while their host is silent."""

import asyncio

from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.interface import Glob
from wloadctl.daemon import files
from wloadctl.engine import Watch


class Host:
    def __init__(self, *listings):
        self.listings, self.done = list(listings), asyncio.Event()

    async def reach(self):
        return self

    async def list_files(self, _):
        if len(self.listings) == 1:
            self.done.set()
        return self.listings.pop(0) if len(self.listings) > 1 else self.listings[0]


def test_a_silent_host_does_not_make_a_plans_files_seem_gone(monkeypatch):
    monkeypatch.setattr(files, "LEAST_PAUSE", 0.001)
    before, after, told = {"a.csv": (1, 1, 1, 1)}, {"a.csv": (1, 1, 2, 1)}, []

    async def watch():
        host = Host([before], None, [after])
        watcher = files.FileWatcher(host.reach, lambda _: True, lambda _, matches: told.append(matches))
        watcher.add(Watch("plan", "far", Glob("*.csv", "/")))
        await host.done.wait()
        watcher.task.cancel()

    asyncio.run(watch())
    assert told == [before, after]


def test_an_inbox_s_files_are_named_by_the_real_path_of_their_folder(tmp_path):
    (tmp_path / "inbox").mkdir(), (tmp_path / "inbox/a.csv").touch()
    (tmp_path / "release").mkdir(), (tmp_path / "release/in").symlink_to("../inbox")
    found = matching_files("./in//*.csv", str(tmp_path / "release"), "", "/", with_folders=False)
    assert list(found) == [str(tmp_path / "inbox/a.csv")]
