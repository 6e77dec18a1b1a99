"""A plan is renamed under a daemon, while one of its jobs runs."""

import pytest

from tests.daemon.rig import begun
from tests.installation import gated, noting
from tests.markup import plan, serial, tag


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_the_run_goes_on_and_stores_under_the_new_name_through_a_crash(wl, store, request):
    if store == "postgresql":
        wl.configure(f'database = "{request.getfixturevalue("database_server").database()}"')
    advance = tag("modivarv", "advance", para="varname=MARK,varvalue=$(MARK)0")
    xml = plan(None, serial("all", gated("load"), advance, noting("after")), {"MARK": "5"})
    run = wl.start().launch(xml, name="old")
    begun(wl, "load")
    wl.call("load", wl.write("new.xml", xml), "--rename", "old=new")
    wl.crash()
    wl.start().open("load")
    wl.call("wait", run)
    assert (wl.out("var", "get", "new", "MARK"), wl.journal.count("after")) == ("50", 1)
    assert [each["plan"] for each in (*wl.json("plans"), *wl.json("runs"))] == ["new", "new"]
