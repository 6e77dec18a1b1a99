"""Which output the code of an ON matches. The jobs are real processes."""

import shlex

import pytest

from tests.importers.controlm.exports import do, job, on, variable
from tests.installation import states

# A code, and what a job prints in the notation of printf: first what matches, and then what does not.
CASES = [
    ("ERROR*", [r"ERROR 7", r"fine\nERROR\n", r"10 of 20\rERROR"], ["NO ERRORS", "error"]),
    ("*failed", [r"it failed\n", r"it failed\r\nnext\r\n", r"\377 failed"], ["failed: 0"]),
    ("done", [r"done\r\n"], ["undone", "done twice"]),
    ("rc=?$", ["rc=12"], [r"rc=1\r\n", "rc=123"]),
    ("a*z", ["az", "a to z"], [r"a\nz"]),
    (r"-[^x].\+{1}|'`id`", [r"-[^x].\\+{1}|'`id`"], [r"-[^x]a\\+{1}|'`id`"]),
    ("$(job)*", ["$(job)", "x(job)"], ["job"]),
    ("***", ["", "anything"], []),
    ("*%%FILE %%$ODATE", ["no a.csv 20280301"], ["no a-csv 20280301", "no a.csv 20280302"]),
    ("%%OWN*", ["x.y and more"], ["x-y"]),
    ("%%#FILE*", ["%%%%FILE"], ["a.csv"]),
]


def test_a_pattern_matches_a_line_from_end_to_end(really):
    cases = [(code, text, text in found) for code, found, others in CASES for text in found + others]
    members = (
        job(
            f"j{number}",
            variable("OWN", "x.y"),
            on(code, do("NOTOK")),
            cmdline=f"printf -- {shlex.quote(text.replace('%%%%', '%%#%%#'))}",
        )
        for number, (code, text, _) in enumerate(cases)
    )
    ended = states(really(variable("FILE", "a.csv"), *members, code=1))
    assert [(code, text, ended[f"j{number}"] == "failed") for number, (code, text, _) in enumerate(cases)] == cases


def test_a_value_that_only_a_run_knows_stays_text_in_a_pattern(really):
    value = r"a.*[b]^\$ 'c'"
    rule = on(r"%%\MARK", do("NOTOK"))
    same, other = (f"printf %s {shlex.quote(text)}" for text in (value, value.replace(".*", "xx")))
    members = job("same", rule, cmdline=same), job("other", rule, cmdline=other)
    ended = states(really(*members, code=1, words=("--var", f"MARK={value}")))
    assert (ended["same"], ended["other"]) == ("failed", "succeeded")


@pytest.mark.parametrize(
    ("code", "words"),
    [("not found", "is taken for a whole line"), ("*%%JOBNAME*", "are taken to be resolved"), ("*%%$X*", "job fails")],
)
def test_a_pattern_whose_meaning_is_in_doubt_is_noted(jobs, code, words):
    assert jobs(job("a", on(code, do("NOTOK")))).noted(words)


@pytest.mark.parametrize("code", ["JLOST", "JNSUB", "JNRUN", "EXERR", "FORCE", "$EJ", "*UKNW", "*REC0"])
def test_a_code_for_what_became_of_the_job_is_noted_and_is_no_pattern(jobs, code):
    imported = jobs(job("a", on(code, do("OK")), on("NOTOK", do("RERUN")), maxrerun=1))
    assert imported.notes == imported.noted(f'CODE="{code}" is not carried') != []
    assert imported.config == {}
    stage = imported.stage()
    stage.script["a"] = 1
    assert stage.play(60).result().outcomes("a") == "error error"
