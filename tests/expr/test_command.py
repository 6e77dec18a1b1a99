import os
import random
import shutil
import subprocess

import pytest

from wloadctl.expr import NO_USES, ExprError, parse_command

AWKWARD = """it's "a  b" * ; touch hit $(touch hit) `touch hit` $(V) \\ ${HOME}\nEOF\n#日终"""

# Commands that print @, which stands for the value.
FORMS = [
    ("printf %s $(V)", "@"),
    ('printf %s "a $(V) b"', "a @ b"),
    ("printf %s 'a $(V) b'", "a @ b"),
    ("printf %s a$(V)$(V)#'$(V)'", "a@@#@"),
    ("""printf %s "'$(V)'" '"$(V)"'""", "'@'\"@\""),
    ("printf %s \\'$(V)\\\"$(V)", "'@\"@"),
    ('printf %s "\\"$(V)"', '"@'),
    ("printf %s \\$(V) \\\\$(V)", "@\\@"),
    ("printf %s \"a\\$(V)\" 'a\\$(V)'", "a\\@a\\@"),
    ("printf %s \\\n$(V)", "@"),
    ("# it's $(unset)\nprintf %s $(V)", "@"),
    ('printf %s "$(printf %s $(V).)"', "@."),
    ("printf %s \"`printf %s $(V) '$(V)'.`\"", "@@."),
    ('printf %s "`printf %s \\"$(V).\\"`"', "@."),
    ('x=`printf %s "$(V)."`; printf %s "$x"', "@."),
    ('printf %s "$(case a in a) printf %s $(V).;; (b) ;; esac)$(V)"', "@.@"),
    ('printf %s "$( (echo case) >/dev/null; printf %s $(V).)$(V)"', "@.@"),
    ("printf %s ${UNSET:-$(V)} ${UNSET:-'$(V)'} ${UNSET:-\"$(V)\"}", "@@@"),
    ('printf %s "${UNSET:-$(V)}" "${UNSET:-\'$(V)\'}" "${UNSET:-"$(V)"}"', "@'@'@"),
    ('x=$(V)end; printf %s "${x#$(V)}" "${x#\'$(V)\'}" ${x#$(V)}', "endendend"),
    ("printf %s $((1 << 2)) ${#UNSET}$(V)", "40@"),
    ('cat <<EOF\nit\'s "$(V)" \\$(V)\nEOF\nprintf %s $(V)', 'it\'s "@" \\@\n@'),
    ("cat <<-A; cat <<'B'\n\t$(V)\n\tA\nit's\nB\nprintf %s $(V)", "@\nit's\n@"),
    ("cat <<EOF\n$(printf %s $(V).) ${UNSET:-$(V)}\nEOF", "@. @\n"),
]


@pytest.fixture(params=["/bin/sh", "bash"])
def output(request, scope, tmp_path):
    shell = shutil.which(request.param) or pytest.skip(f"needs {request.param}")

    def run(text, **variables):
        scope.variables = variables
        values = {}
        line = parse_command(text).render(scope, values)
        environment = {"PATH": os.environ["PATH"], "HOME": "/home/etl", **values}
        done = subprocess.run([shell, "-c", line], env=environment, cwd=tmp_path, capture_output=True)
        assert (done.stderr, list(tmp_path.iterdir())) == (b"", []), line
        return done.stdout.decode()

    return run


@pytest.mark.parametrize(("text", "printed"), FORMS)
def test_a_value_arrives_exactly_wherever_it_stands(output, text, printed):
    assert output(text, V=AWKWARD) == printed.replace("@", AWKWARD)


def in_backticks(text):
    return "`" + text.replace("\\", "\\\\").replace("`", "\\`") + "`"


def test_random_values_arrive_exactly_through_random_nesting(output):
    chance = random.Random(1)
    wrappers = [
        lambda text: f'printf %s "$( {text}\nprintf .)"',
        lambda text: f'x=$( {text}\nprintf .); printf %s "$x"',
        lambda text: "x=" + in_backticks(f"{text}\nprintf .") + '; printf %s "$x"',
        lambda text: f"case a in a) {text}\nprintf .;; esac",
        lambda text: f"true # don't\nif true; then {text}\nprintf .; fi",
    ]
    for _ in range(150):
        value = "".join(chance.choices([*" \t\n'\"\\`$*?[]{}()#;&|<>~!-=%é日a", "$(V)"], k=chance.randint(0, 8)))
        text, printed = chance.choice(FORMS)
        for wrap in chance.choices(wrappers, k=chance.randint(1, 3)):
            text, printed = wrap(text), printed + "."
        assert output(text, V=value) == printed.replace("@", value), text


@pytest.mark.parametrize("form", ["$(words($(V)))", '"$(words($(V)))"', "'$(words($(V)))'"])
@pytest.mark.parametrize(("value", "printed"), [(" -a\t* 'b ", "[x][-a][*]['b][y]"), (" ", "[x][y]")])
def test_words_gives_several_arguments_or_none(output, form, value, printed):
    assert output(f"printf '[%s]' x {form} y", V=value) == printed


def test_an_empty_value_is_still_one_argument(output):
    assert output("printf '[%s]' $(V) x", V="") == "[][x]"


def test_the_shell_keeps_its_own_syntax(output):
    text = (
        "echo $(echo a b) $((6 * 7)) $HOME ${HOME} $$(true) $(if (true); then echo c; fi); [ $$$(V) = $$x ] && echo d"
    )
    assert output(text, V="x") == "a b 42 /home/etl /home/etl c\nd\n"


def test_arithmetic_takes_integers_and_reads_them_as_decimal(output):
    assert output("echo $(($(M) + 1)) $((1$(M) - 100)) $((2 * ($(N))))", M="08", N="-3") == "9 8 -6\n"


@pytest.mark.parametrize(
    "text", ["echo $(($(V)))", "(( $(V) ))", "echo $[$(V)]", "echo ${x:$(V)}", "echo ${x[$(V)]}", "$((${x:-$(V)}))"]
)
def test_arithmetic_refuses_anything_but_an_integer(scope, text):
    scope.variables = {"V": "x"}
    with pytest.raises(ExprError, match="not an integer"):
        parse_command(text).render(scope, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("cat <<'EOF'\n$(V)\nEOF", "here-document"),
        ("cat <<\\EOF\n$(V)\nEOF", "here-document"),
        ("cat <<$(V)\nx", "here-document"),
        ("cat <<EOF\n${x#$(V)}\nEOF", "pattern"),
        ("echo $'$(V)'", "disagree"),
        ("echo ${$(V)}", "name"),
        ("echo `echo \\\\\\$(V)`", "backslashes"),
        ("echo $(adday('20270101', 'yyyymmdd', 1))", "did you mean addday"),
        ("echo $(strlen('a')", "not closed"),
        ("echo \0", "NUL"),
        ("$(a " * 5000 + "$(V)", "nested"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_an_unsafe_or_mistyped_command_is_refused_when_read(text, complaint):
    with pytest.raises(ExprError, match=complaint):
        parse_command(text)


def test_a_value_with_a_nul_is_refused_without_showing_a_secret(scope):
    scope.password = "hunter\0"
    with pytest.raises(ExprError, match=r"^\*\*\* holds a NUL"):
        parse_command("echo $(secret('DB'))").render(scope, {})


def test_commands_can_share_one_set_of_values(scope):
    scope.variables, values = {"A": "1"}, {}
    lines = [parse_command(text).render(scope, values) for text in ("a $(A)", "b $(secret('DB'))")]
    assert lines == ['a "${WLOADCTL_VALUE_1}"', 'b "${WLOADCTL_VALUE_2}"']
    assert values == {"WLOADCTL_VALUE_1": "1", "WLOADCTL_VALUE_2": "hunter2"}


def test_a_reference_in_a_comment_needs_no_value():
    assert parse_command("true # $(unset)").uses == NO_USES


def test_a_description_shows_values_in_place_and_masks_secrets(scope):
    scope.variables = {"A": "a b", "B": "$'"}
    command = parse_command("""x $(A) "$(B)" '$(B)' $(words($(A))) -p$(substr(secret('DB'), 0, 3))""")
    assert command.describe(scope) == """x 'a b' "\\$'" '$'\\''' a b -p***"""


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("./load.sh a b", "./load.sh"),
        ("  'my dir'/a\\ b.sh;x", "my dir/a b.sh"),
        ('$(DIR)/"$(DIR).sh" $(unset)', "a b/a b.sh"),
        ("$HOME/x.sh", "$HOME/x.sh"),
        ('"${HOME}/$(DIR)" y', "${HOME}/a b"),
        ("~/x.sh", "~/x.sh"),
        ("'~/x.sh'", ""),
        ("$HOMES/x.sh", ""),
        ("$HOME$(DIR)", ""),
        ("bin/$NAME", ""),
        ("A=1 x.sh", ""),
        ("*.sh", ""),
        ("(x.sh)", ""),
        ("'open", ""),
        ("$(secret('DB'))", ""),
    ],
)
def test_the_first_word_is_given_only_when_it_is_plain(scope, text, word):
    scope.variables = {"DIR": "a b"}
    assert parse_command(text).first_word(scope) == word
