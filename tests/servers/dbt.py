"""A real dbt, which `make test` installs in an environment of its own."""

import os
from pathlib import Path

from tests.servers import require

_FOLDER = Path(__file__).parents[2] / ".venv/dbt"


def dbt_environment() -> dict[str, str]:
    """The variables that put dbt on the PATH and keep it from reporting its use."""
    require(
        (_FOLDER / ".installed").exists(),
        "dbt is not installed, or does not start on this Python; try `make .venv/dbt/.installed PYTHON=python3.11`",
    )
    return {"PATH": f"{_FOLDER}/bin:{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
