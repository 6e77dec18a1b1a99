from contextlib import ExitStack, closing

import pytest

from tests.engine.stage import Stage


@pytest.fixture
def stage_with(tmp_path):
    """Makes a stage with a configuration."""
    with ExitStack() as stages:
        yield lambda *arguments, **options: stages.enter_context(closing(Stage(tmp_path, *arguments, **options)))


@pytest.fixture
def stage(stage_with):
    return stage_with()
