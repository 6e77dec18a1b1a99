import random
import subprocess
import sys
import traceback

import pytest

from wloadctl.expr import (
    NO_USES,
    Action,
    ExprError,
    JobFacts,
    Uses,
    as_text,
    as_truth,
    is_variable_name,
    parse_command,
    parse_condition,
    parse_expression,
    parse_template,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", "7"),
        ("(1 + 2) * 3 - 4 - 1", "4"),
        ("0.1 + 0.2 == 0.3", "true"),
        ("1 / 3 * 3", "1"),
        ("-1 / 2", "-0.5"),
        ("2 / 3", "0.666666666666667"),
        ("0.000000000000000000001 * 100", "0.0000000000000000001"),
        ("-1 % 7", "6"),
        ("'08' == 8", "true"),
        ("'9' < '10'", "true"),
        ("'b' > 'abc'", "true"),
        ("'٣' == 3", "false"),
        ("not 1 == 2 and 3 not in (1, 2)", "true"),
        ("1 == 1 or 1 == 2 and 1 == 2", "true"),
        ("'05' IN (0, 5) AND(Y)", "true"),
        ("N and 1 / 0 == 1", "false"),
        ("Y", "true"),
        ("False", "false"),
        ("0", "0"),
        ("$(flag) == Y", "true"),
        ("$(day) + 1", "20270104"),
        ("'<$(day)>'", "<20270103>"),
        ('"it\'s $$(day)"', "it's $(day)"),
        ("$(日期)", "x"),
        ("$(strlen('ab')) + $strlen('c') + strlen('')", "3"),
        ("'$(substr('$(day)', 0, 4))' == 2027", "true"),
        (" + ".join(["1"] * 2000), "2000"),
    ],
    ids=lambda text: text[:50],
)
def test_an_expression_has_its_value(scope, text, value):
    scope.variables = {"day": "20270103", "flag": "yes", "日期": "x"}
    assert as_text(parse_expression(text).evaluate(scope)) == value


def test_a_value_is_never_read_as_syntax(scope):
    scope.variables = {"V": "x' or '1' == '1", "W": "$(V)"}
    assert parse_expression("'$(V)' == 'y'").evaluate(scope) is False
    assert parse_template("$(W)").render(scope) == "$(V)"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "empty"),
        ("dayofwek() == 1", "did you mean dayofweek"),
        ("addday('20270101', 1)", "addday(date, fmt, n)"),
        ("systime('YYYY')", "lower case"),
        ("$(a) = 1", "=="),
        ("1 == 1 && 2 == 2", "write and"),
        ("maybe", "$(name)"),
        ("dayofweek == 1", "dayofweek([date])"),
        ("1 <", "put a value"),
        ("1 < 2 < 3", "with and"),
        ("1 in 2", "in (1, 2)"),
        ("'open", "not closed"),
        ("if(Y) CTL_DOIT else CTL_IGN", "a condition"),
        ("٣", "0 to 9"),
        ("'\0'", "NUL"),
        ("9" * 5000, "digits"),
        ("(" * 2000 + "1" + ")" * 2000, "nested"),
        ("-" * 5000 + "1", "nested"),
        ("not " * 2000 + "Y", "nested"),
        ("'$(strlen(" * 700 + "1" + "))'" * 700, "nested"),
        ("1+" * 50_000 + "1", "longer than"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_faulty_expression_is_refused_when_read(text, advice):
    with pytest.raises(ExprError) as refusal:
        parse_expression(text)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("1 / 0", "division by zero"),
        ("1 % 0.0", "division by zero"),
        ("'a' + 1", "not a number"),
        ("'' < 5", "no order"),
        ("'maybe' and Y", "neither yes nor no"),
        (" * ".join(["9" * 60] * 2), "digits"),
        ("$(unset)", "not set"),
        ("getjresult('nobody')", "no job nobody"),
    ],
)
def test_a_failed_evaluation_says_why(scope, text, complaint):
    with pytest.raises(ExprError, match=complaint):
        parse_expression(text).evaluate(scope)


def test_truth_takes_the_yes_and_no_words_in_any_case():
    assert all(map(as_truth, ["Y", "yes", "TRUE", "1", 1, True]))
    assert not any(map(as_truth, ["n", "No", "false", "0", 0, False]))
    with pytest.raises(ExprError, match="neither"):
        as_truth(2)


def test_uses_lists_what_is_known_before_a_run():
    uses = parse_expression("getjresult('a') == getjresult('$(b)') or isworkday($(day), 'CN')").uses
    assert uses == Uses({"b", "day"}, {"getjresult", "isworkday"}, {"a"}, {"CN"})
    assert parse_expression("1 + 1").uses == NO_USES


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("if(1 < 2) CTL_DOIT else CTL_WAIT", Action.RUN),
        ("if(1 > 2) CTL_DOIT else CTL_WAIT", Action.WAIT),
        ("if (Y) and (N)\n CTL_DOIT else CTL_ING", Action.SKIP),
        ("IF(Y) ctl_ign ELSE CTL_DOIT", Action.SKIP),
        ("1 == 1", Action.RUN),
        ("N", Action.SKIP),
    ],
)
def test_a_condition_picks_an_action(scope, text, action):
    assert parse_condition(text).decide(scope) is action


@pytest.mark.parametrize("text", ["if(Y) CTL_DOIT", "if(Y) CTL_GO else CTL_IGN", "if(Y)", "CTL_DOIT"])
def test_a_faulty_condition_is_shown_the_right_form(text):
    with pytest.raises(ExprError, match=r"CTL_DOIT|ACTION else ACTION"):
        parse_condition(text)


def test_a_condition_explains_itself_even_when_it_cannot_be_decided(scope):
    scope.variables = {"day": "20270103"}
    condition = parse_condition("$(day) > 1 and $(systime('hh')) > $(day) or $(unset) == secret('DB')")
    assert condition.explain(scope) == "$(day) = 20270103, systime('hh') = 07, $(unset) = ?, secret('DB') = ***"


def test_a_template_puts_in_values_and_leaves_other_dollars(scope):
    scope.variables = {"day": "20270131"}
    template = parse_template("$HOME $$ $(date +%F) $$(day) $(day)/$(addday('$(day)', 'yyyymmdd', 1))")
    assert template.render(scope) == "$HOME $$ $(date +%F) $(day) 20270131/20270201"
    assert (template.constant, template.uses.variables) == (None, {"day"})
    assert [parse_template(text).constant for text in ("", "plain", "$$(pwd)")] == ["", "plain", "$(pwd)"]


def test_text_cannot_grow_without_bound(scope):
    scope.variables = {"V": "x" * 600_000}
    with pytest.raises(ExprError, match="more than"):
        parse_template("$(V)$(V)").render(scope)


def test_variable_names_may_be_in_any_script():
    names = ["day", "_x1", "日期", "दिनांक"]
    assert all(is_variable_name(name) and parse_template(f"$({name})").uses.variables == {name} for name in names)
    assert not any(map(is_variable_name, ["", "1a", "a b", "a-b", "a\n"]))


@pytest.mark.parametrize(
    "text",
    [
        "secret('DB')",
        "secret('DB') + 1",
        "day(substr(secret('DB'), 0, 6))",
        "addday('1', 'yyyy$(secret('DB'))', 1)",
        "getjresult(secret('DB'))",
    ],
)
def test_no_error_holds_a_secret(scope, text):
    with pytest.raises(ExprError) as refusal:
        as_truth(parse_expression(text).evaluate(scope))
    assert "hunter" not in "".join(traceback.format_exception(refusal.value))


def test_plain_text_and_variables_do_not_load_the_parser():
    script = (
        "import sys; from wloadctl.expr import *;"
        "parse_command('a \"$(b)\"'); parse_template('$(c)'); parse_expression('$(d)'); parse_condition('Y');"
        "print('lark' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_random_text_raises_nothing_but_our_error(scope):
    scope.variables = {"V": "20270131"}
    scope.jobs = {"1": JobFacts("failed", 1, "error", "")}
    parts = [
        *"()'\"`\\,+-*/%<>#{}[]$ \n\0٣²\ud800",
        *["$(", "$(V)", "$((", "${", "<<E\n", "\nE\n", "==", " in ", " not ", " or ", "if", " else ", " CTL_IGN"],
        *["1", "0", "0.5", "9" * 90, "'yyyy'", "'9999'", "addyear(", "addday(", "words(", "backoff(", "getjstate("],
    ]
    checks = [
        lambda text: as_text(parse_expression(text).evaluate(scope)),
        lambda text: parse_condition(text).explain(scope),
        lambda text: parse_template(text).render(scope),
        lambda text: parse_command(text).render(scope, {}),
        lambda text: parse_command(text).describe(scope),
        lambda text: parse_command(text).first_word(scope),
    ]
    chance, refusals = random.Random(1), 0
    for _ in range(5000):
        text = "".join(chance.choices(parts, k=chance.randint(1, 9)))
        for check in checks:
            try:
                assert isinstance(check(text), str)
            except ExprError:
                refusals += 1
    assert refusals
