import contextlib
import itertools

import pytest

from wloadctl.expr import FUNCTIONS, ExprError, JobFacts, as_text, parse_expression


def value_of(text, scope):
    return as_text(parse_expression(text).evaluate(scope))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("systime('yyyy-mm-dd hh:mi:ss, 年')", "2027-01-08 07:30:05, 年"),
        ("dayofweek()", "5"),
        ("dayofweek(20270110)", "0"),
        ("day('20270309') + month('2027-03-09') + year('20270309')", "2039"),
        ("ismonthend('20280229') and not ismonthend('20280228')", "true"),
        ("addday('20270228', 'yyyymmdd', 1)", "20270301"),
        ("addday('01/01/2027', 'dd/mm/yyyy', -1)", "31/12/2026"),
        ("addmonth('2027-01-31', 'yyyy-mm-dd', 1)", "2027-02-28"),
        ("addmonth('202701', 'yyyymm', '-1')", "202612"),
        ("addyear('20280229', 'yyyymmdd', 1)", "20290228"),
        ("addhour('2027123123', 'yyyymmddhh', 2)", "2028010101"),
        ("isworkday('20270111') and not isworkday('20270111', 'office')", "true"),
        ("islastworkday('20270129') and not islastworkday('20270131')", "true"),
        ("islastworkday('20270128', 'office') and not islastworkday('20270128')", "true"),
        ("addworkday('20270108', 'yyyymmdd', 1, 'office')", "20270112"),
        ("addworkday('20270111', 'yyyymmdd', -2)", "20270107"),
        ("addworkday('20270109', 'yyyymmdd', 0)", "20270109"),
        ("strcmp('a', 'a')", "0"),
        ("strcmp('02', '2')", "-1"),
        ("substr('abcdef', 4, 9)", "ef"),
        ("strlen('日终')", "2"),
        ("contains('abc', 'bc')", "true"),
        ("secret('DB')", "hunter2"),
    ],
)
def test_a_function_gives_its_value(scope, text, value):
    assert value_of(text, scope) == value


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("day('20270230')", "not a date"),
        ("day('２０２７０１０１')", "not a date"),
        ("addday('2027-01-01', 'yyyymmdd', 1)", "not a date"),
        ("addday('20270101', 'yyyymmdd', 0.5)", "whole number"),
        ("addday('99991231', 'yyyymmdd', 1)", "9999"),
        ("addyear('20270101', 'yyyymmdd', -2027)", "9999"),
        ("addworkday('20270101', 'yyyymmdd', 1, 'closed')", "no working day"),
        ("addworkday('20270101', 'yyyymmdd', 99999999)", "too many"),
        ("substr('abc', -1, 1)", "negative"),
    ],
)
def test_a_function_refuses_a_bad_argument(scope, text, complaint):
    with pytest.raises(ExprError, match=complaint):
        value_of(text, scope)


@pytest.mark.parametrize(
    ("text", "resolution"),
    [("systime('ss')", 1), ("systime('hhmi')", 60), ("systime('ddhh')", 3600), ("systime('mm')", 86400)],
)
def test_the_clock_is_read_no_finer_than_needed(scope, text, resolution):
    value_of(text, scope)
    assert scope.resolutions == [resolution]


@pytest.mark.parametrize(
    ("facts", "answers"),
    [
        (JobFacts("succeeded", 0, "success", "go"), "11 0 succeeded go"),
        (JobFacts("warning", 4, "warning", ""), "14 4 warning "),
        (JobFacts("warning", 1, "error", ""), "15 1 warning "),
        (JobFacts("forced", 1, "error", ""), "15 1 forced "),
        (JobFacts("pending", None, None, ""), "-1 -1 pending "),
    ],
)
def test_a_job_is_reported_in_the_vendors_codes(scope, facts, answers):
    scope.jobs = {"a": facts}
    assert value_of("'$(getjstate('a')) $(getjresult('a')) $(jobstate('a')) $(getjretmsg('a'))'", scope) == answers


@pytest.mark.parametrize(("attempt", "delay"), [(1, "0.5"), (2, "1"), (4, "4"), (9, "60"), (10**12, "60")])
def test_backoff_doubles_up_to_its_ceiling(scope, attempt, delay):
    scope.attempt_number = attempt
    assert value_of("backoff(0.5, 60)", scope) == delay


@pytest.mark.parametrize("name", FUNCTIONS)
def test_awkward_arguments_raise_nothing_but_our_error(scope, name):
    function = FUNCTIONS[name]
    awkward = ["''", "Y", "-1", "0.5", "9" * 99, "'99991231'", "'00010101'", "'yyyymmdd'"]
    for count in range(function.required, min(len(function.parameters), 3) + 1):
        for arguments in itertools.product(awkward, repeat=count):
            with contextlib.suppress(ExprError):
                assert isinstance(value_of(f"{name}({', '.join(arguments)})", scope), str)
