import pytest


@pytest.fixture(autouse=True)
def _no_place_in_the_environment(monkeypatch):
    for name in ("WLOADCTL_HOME", "WLOADCTL_URL", "WLOADCTL_TOKEN", "WLOADCTL_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes plans into the current folder, by the names of their files, with a configuration for the zone UTC."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WLOADCTL_HOME", str(tmp_path / "absent"))

    def write(folder=".", **plans):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name, xml in plans.items():
            (tmp_path / folder / f"{name}.xml").write_text(xml)

    (tmp_path / "site.toml").write_text('timezone = "UTC"')
    return write
