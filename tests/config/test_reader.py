"""Reading wloadctl.toml."""

import codecs
import math
from datetime import date

import pytest

from wloadctl.config.reader import read_config
from wloadctl.engine import Host, Order, Queue
from wloadctl.errors import Refusal
from wloadctl.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(str(tmp_path))


@pytest.fixture
def read(home):
    def read(content):
        home.config.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(home)

    return read


@pytest.fixture
def problems(read, home):
    def problems(content):
        with pytest.raises(Refusal) as refusal:
            read(content)
        return str(refusal.value).replace(f"{home.config}:", "").splitlines()

    return problems


def test_no_configuration_is_needed(home):
    site = read_config(home).site(home)
    assert (site.queues, site.agents) == ({"default": Queue(8, Order.PRIORITY, None)}, {"local": (Host("local"),)})


def test_a_configuration_that_is_named_must_exist(tmp_path):
    with pytest.raises(Refusal, match="cannot read"):
        read_config(Home(str(tmp_path), str(tmp_path / "none.toml")))


def test_queues_agents_and_calendars_reach_the_engine(read, home):
    site = read("""
        timezone = "Asia/Shanghai"
        queue.narrow = {slots = 2, order = "critical-path", limit = 5}
        agent.db = {kind = "ssh", host = "etl@db", options = ["-p", 2222], slots = 4}
        agent.both = {kind = "pool", members = ["db", "local", "db"]}
        calendar.office = {holidays = [2027-01-04, "2027-01-05", 20270106], workdays = [2027-01-09]}
    """).site(home)
    assert (site.zone.key, site.queues["narrow"]) == ("Asia/Shanghai", Queue(2, Order.CRITICAL_PATH, 5))
    assert site.agents["both"] == (Host("db", 4), Host("local", math.inf))
    assert [day for day in range(4, 11) if site.calendars.is_working_day(date(2027, 1, day), "office")] == [7, 8, 9]


def test_a_variable_is_text_as_a_plan_would_have_it(read):
    given = read('vars = {A = 1.10, B = 7, C = true, D = ["x", 2], "地区" = "北京"}').vars
    assert given == {"A": "1.10", "B": "7", "C": "Y", "D": "x,2", "地区": "北京"}


def test_a_job_type_takes_lists(read):
    table = read('jobtype.x = {command = "x", successv = [0, "4-6"], env = ["A=1,2", "B=3"]}').jobtype["x"]
    assert (table["successv"], table["env"].splitlines()) == ("0,4-6", ["A=1,2", "B=3"])


def test_a_file_saved_on_windows_is_read(read):
    assert read(codecs.BOM_UTF8 + b'[vars]\r\nA = "1"\r\n').vars == {"A": "1"}


MISTAKES = [
    ('timezon = "UTC"', "1: timezon: unknown key; did you mean timezone?"),
    ('timezone = "Berlin"', "1: timezone: "),
    ("[queue.a]\nslots = 1\n\n# slot = 1\n[queue.b]\nslot = 2", "6: queue.b.slot: unknown key; did you mean slots?"),
    ('[queue.a]\ntimezone = "UTC"', "2: queue.a.timezone: this key belongs above the first [table]"),
    ("[queue]\nslots = 2", "2: queue.slots: it must be a table"),
    ("[[queue]]", "1: queue: it must be a table"),
    ("[queue.a]\nslots = 0", "2: queue.a.slots: it must be greater than or equal to 1"),
    ('[queue.a]\nslots = "2"', "2: queue.a.slots: it must be a whole number"),
    ('[queue.a]\norder = "lifo"', "2: queue.a.order: it must be 'priority', 'fifo'"),
    ('[queue."a/b"]', "1: queue.a/b: 'a/b' holds a comma, slash"),
    ("[agent.a]", "1: agent.a: write kind ="),
    ('[agent.a]\nkind = "ssh"', "1: agent.a.host: it is missing"),
    ('[agent.a]\nkind = "ssh"\nhost = "-p 22 db"', '3: agent.a.host: write "user@host" alone'),
    ('[agent.a]\nkind = "ssh"\nhost = "db"\noptions = "-p 22"', "4: agent.a.options: it must be a list"),
    ('[agent.a]\nkind = "local"\nuser = "etl:etl"', "3: agent.a.user: write a user's login name"),
    ('[agent.a]\nkind = "slurm"\npoll = 0', "3: agent.a.poll: give a time from 1 second"),
    ('[agent.a]\nkind = "local"\nqueue = "q"', "3: agent.a.queue: unknown key"),
    ('[agent.a]\nkind = "slurm"\nshared = "etl"', "3: agent.a.shared: give the whole path"),
    ('[agent.a]\nkind = "pool"\nmembers = []', "3: agent.a.members: the list is empty"),
    ('[agent.a]\nkind = "pool"\nmembers = ["locl"]', "1: agent.a: the member locl is no agent; did you"),
    ('[agent.a]\nkind = "pool"\nmembers = ["a"]', "1: agent.a: the member a is a pool"),
    ('[agent.local]\nkind = "slurm"', "1: agent.local: `local` always means this host"),
    ('[agent."a:b"]\nkind = "local"', "1: agent.a:b: an agent's name has no colon"),
    ("[jobtype.x]", "1: jobtype.x: it has no command"),
    ('[jobtype.sh]\ncommand = "x"', "1: jobtype.sh: <sh> is already part of the plan language"),
    ('[jobtype.X]\ncommand = "x"', "1: jobtype.X: that cannot be a tag"),
    (
        '[jobtype.x]\ncommand = "x"\nmaxnun = 2',
        "1: jobtype.x: maxnun is not an inherited attribute; did you mean maxnum",
    ),
    ('[jobtype.x]\ncommand = "x"\ntimeout = "soon"', "1: jobtype.x: timeout: 'soon' is not a duration"),
    ('[jobtype.x]\ncommand = "x"\nexppara = "-v"', "1: jobtype.x: its command has no place for exppara"),
    ('[jobtype.x]\ncommand = "x"\nsuccessv = 1\nerrorv = 1', "1: jobtype.x: exit code 1 is in both"),
    ('[calendar.a]\nbase = "Mars"', "1: calendar.a: "),
    ('[calendar.a]\nbase = "b"\n[calendar.b]\nbase = "a"', "1: calendar.a: "),
    ('[calendar.a]\nholidays = ["24.12.2027"]', "2: calendar.a.holidays: '24.12.2027' is not a date"),
    ("[calendar.a]\nholidays = [86400]", "2: calendar.a.holidays: '86400' is not a date"),
    ('[notify.a]\nurl = "ops@example.org"', "2: notify.a.url: write an Apprise URL"),
    ('[notify.a]\nurl = "json://x"\non = ["fail"]', "3: notify.a.on: it must be 'failed'"),
    ('[heartbeat]\nurl = "file:///x"', "2: heartbeat.url: write a URL that starts with http"),
    ('[vars]\n"a b" = "x"', "2: vars.a b: 'a b' cannot name a variable"),
    ("[vars]\nA = 1\nretention_days = 0", "3: vars.retention_days: below [vars] this is a variable"),
    ('[vars]\ndatabase = "postgresql://db/etl"', "2: vars.database: below [vars] this is a variable"),
    ('[vars]\ntimezone = "Asia/Tokyo"', "2: vars.timezone: below [vars] this is a variable"),
    ('[jobtype.x]\ncommand = "x"\nattempts = 2\nmaxnum = 3', "1: jobtype.x: attempts is another name for maxnum"),
    ('[jobtype.x]\ncommand = "x"\nneeds = "a"', "1: jobtype.x: needs is not an inherited attribute"),
    ("[vars]\nA = 2027-01-04", "2: vars.A: it must be text"),
    ('[vars]\nA = "\\u0000"', "2: vars.A: it holds a NUL"),
    ("[vars]\nA = “x”", "2: not valid TOML"),
    ("[vars]\nA = 1\nA = 2\n", "3: not valid TOML"),
    ("retention_days = " + "9" * 5000, "1: not valid TOML"),
    ("a = " + "[" * 5000, "1: not valid TOML"),
    ("[vars]".encode("utf-16"), " it is not in the encoding UTF-8"),
    ("#" * (1 << 21), " it is larger than 1 MiB"),
]


@pytest.mark.parametrize(("content", "told"), MISTAKES, ids=[told for _, told in MISTAKES])
def test_a_mistake_is_told_with_its_line_and_key(problems, content, told):
    assert problems(content)[0].startswith(told)


def test_a_variable_may_have_the_name_of_a_setting_that_is_written_too(read):
    config = read('timezone = "UTC"\n[vars]\ntimezone = "JST"\ndatabase = "shop"')
    assert (config.timezone, config.vars) == ("UTC", {"timezone": "JST", "database": "shop"})


def test_a_refused_url_is_not_repeated(problems):
    (problem,) = problems('database = "mysql://etl:hunter2@db/x"')
    assert "postgresql://" in problem
    assert "hunter2" not in problem


def test_a_character_that_looks_like_a_space_is_named(problems):
    assert "NO-BREAK SPACE" in problems("retention_days =\xa090")[0]


def test_several_mistakes_are_told_at_once(problems):
    assert len(problems("colour = 1\n[queue.a]\nslots = 0")) == 2


def test_a_file_overrides_those_that_it_includes_key_by_key(home, read):
    (home.path / "shared").mkdir()
    (home.path / "shared/all.toml").write_text('include = ["types.toml"]\n[queue.db]\nslots = 2\norder = "fifo"')
    (home.path / "shared/types.toml").write_text('[jobtype.sql]\ncommand = "psql -f {progname}"')
    config = read('include = ["shared/all.toml"]\n[queue.db]\nslots = 9')
    assert config.site(home).queues["db"] == Queue(9, Order.FIFO)
    assert list(config.jobtype) == ["sql"]


@pytest.mark.parametrize(
    ("included", "words"),
    [
        ("\n[queue.db]\nslots = 'x'", "other.toml:3: queue.db.slots: it must be a whole number"),
        ("\nslots = ", "other.toml:2: not valid TOML"),
        ('include = ["wloadctl.toml"]', "wloadctl.toml would include itself"),
        ('\ninclude = ["nowhere.toml"]', "other.toml:2: include: there is no file"),
        ('include = "a.toml"', "other.toml:1: include: it must be a list"),
    ],
)
def test_a_problem_in_an_included_file_is_told_at_its_own_place(home, read, included, words):
    (home.path / "other.toml").write_text(included)
    with pytest.raises(Refusal, match=words):
        read('include = ["other.toml"]\n[queue.fast]\nslots = 1')
