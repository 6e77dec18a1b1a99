from datetime import datetime, timedelta

import pytest

from wloadctl.schedule import ScheduleError, find_zone


@pytest.mark.parametrize("name", ["Europe/Berln", "europe/berlin", "Berlin"])
def test_a_mistyped_zone_gets_a_suggestion(name):
    with pytest.raises(ScheduleError, match="did you mean Europe/Berlin"):
        find_zone(name)


@pytest.mark.parametrize(
    "name", ["", "Europe", "../UTC", "/UTC", "zone.tab", "leapseconds", "a\0", "x" * 999, "__init__"]
)
def test_what_is_not_a_zone_is_refused(name):
    with pytest.raises(ScheduleError, match="no time zone"):
        find_zone(name)


@pytest.mark.parametrize(("setting", "hours"), [("Asia/Tokyo", 9), (":Asia/Dubai", 4), ("CST-8", 8), ("UTC0", 0)])
def test_the_hosts_zone_follows_tz(monkeypatch, setting, hours):
    monkeypatch.setenv("TZ", setting)
    assert find_zone(None).utcoffset(datetime(2027, 1, 1)) == timedelta(hours=hours)


def test_an_unusable_tz_says_what_to_set(monkeypatch):
    monkeypatch.setenv("TZ", "Nowhere/Special")
    with pytest.raises(ScheduleError, match="timezone = "):
        find_zone(None)
