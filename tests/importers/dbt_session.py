"""Runs dbt commands in one process, to pay for dbt's start-up once. It is run by dbt's own Python.

Each line of its input is a command's words as JSON, and is answered by one line. `parse` keeps its manifest for the
commands that follow.
"""

import gc
import json
import sys


def main():
    gc.set_threshold(100_000)  # importing and parsing make many objects and little garbage
    from dbt.cli.main import dbtRunner

    answers, sys.stdout = sys.stdout, sys.stderr
    manifest = None
    for line in sys.stdin:
        words = json.loads(line)
        parses = words[0] == "parse"
        done = dbtRunner(None if parses else manifest).invoke(words)
        if parses:
            manifest = done.result
        error = None if done.success else repr(done.exception)
        print(json.dumps({"error": error, "result": None if parses else done.result}), file=answers, flush=True)


if __name__ == "__main__":
    main()
