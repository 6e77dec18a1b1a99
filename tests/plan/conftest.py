import pytest

from wloadctl.errors import Refusal
from wloadctl.plan.reader import read_plan


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


@pytest.fixture
def read(write):
    def read(content, job_types=None, encoding=None, file="plan.xml"):
        return read_plan(write(file, content), job_types or {}, encoding)

    return read


@pytest.fixture
def problems(read, tmp_path):
    """The lines of a plan's refusal, with paths made short."""

    def problems(*arguments, **options):
        with pytest.raises(Refusal) as refusal:
            read(*arguments, **options)
        return str(refusal.value).replace(f"{tmp_path}/", "").splitlines()

    return problems
