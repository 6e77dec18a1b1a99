"""What the manual prints is valid, its links lead somewhere, and its generated files are current."""

import re
import tomllib
from pathlib import Path

import pytest
from lxml import etree

from docs.generate import FILES
from wloadctl.config.reader import read_config
from wloadctl.home import Home
from wloadctl.plan.reader import read_plan
from wloadctl.plan.slips import slips

ROOT = Path(__file__).parents[1]
XSD = ROOT / "etc/plan.xsd"
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("*.md", "docs/**/*.md", "tests/**/*.md", "wloadctl/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


def blocks(language):
    return [
        pytest.param(page, block[2], id=f"{page}:{text.count(chr(10), 0, block.start()) + 1}")
        for page, text in PAGES.items()
        for block in BLOCK.finditer(text)
        if block[1] == language
    ]


def configuration(folder, text):
    home = Home(str(folder))
    home.config.write_text(text)
    return read_config(home)


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", FILES)
def test_a_generated_file_is_current(path):
    assert (ROOT / path).read_text() == FILES[path](), "run `make reference`"


@pytest.mark.parametrize("path", sorted(ROOT.glob("plans/**/*.xml")), ids=lambda path: path.name)
def test_the_schema_accepts_an_example(path):
    schema = etree.XMLSchema(file=XSD)
    assert schema.validate(etree.parse(path)), schema.error_log


@pytest.mark.parametrize("xml", ["<serial><maxnun/></serial>", "<sh><settle/></sh>", "<sh><sh/></sh>", "<node/>"])
def test_the_schema_refuses_a_tag_that_is_out_of_place(xml):
    assert not etree.XMLSchema(file=XSD).validate(etree.fromstring(xml))


def test_a_site_can_add_its_job_types_to_the_schema():
    (extension,) = (block.values[1] for block in blocks("xsd"))
    schema = etree.XMLSchema(etree.fromstring(extension, base_url=str(XSD.with_name("site.xsd"))))
    assert schema.validate(etree.fromstring("<serial><psql><maxnum>2</maxnum></psql></serial>"))


@pytest.mark.parametrize(("page", "xml"), blocks("xml"))
def test_a_printed_plan_is_valid_and_has_no_slip(tmp_path, page, xml):
    """It may use the job types of its own page and of the sample configuration."""
    texts = [(ROOT / "etc/wloadctl.toml").read_text(), *(b.values[1] for b in blocks("toml") if b.values[0] == page)]
    job_types = {name: table for text in texts for name, table in configuration(tmp_path, text).jobtype.items()}
    (tmp_path / "plan.xml").write_text(xml)
    (tmp_path / "scripts").mkdir()
    assert list(slips(read_plan(str(tmp_path / "plan.xml"), job_types))) == []


@pytest.mark.parametrize(("page", "toml"), blocks("toml"))
def test_a_printed_configuration_is_valid(tmp_path, page, toml):
    assert configuration(tmp_path, toml).model_fields_set


def test_the_architecture_lists_the_packages_in_the_order_of_their_layers_and_names_files_that_exist():
    page = PAGES["docs/architecture.md"]
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    depths = {name: depth for depth, layer in enumerate(layers) for name in re.findall(r"\w+", layer)}
    listed = re.findall(r"\w+", " ".join(re.findall(r"(?m)^\| (`.*?) \|", page)))
    assert set(listed) == {path.parent.name for path in ROOT.glob("wloadctl/*/__init__.py")}
    assert listed == sorted(listed, key=depths.get)
    files = re.findall(r"`([a-z_]+/[a-z_/]+\.py)`", page)
    assert [file for file in files if not (ROOT / file).exists() and not (ROOT / "wloadctl" / file).exists()] == []


def test_the_manual_is_short_enough_to_finish():
    assert sum(len(text.split()) for page, text in PAGES.items() if page.startswith("docs/")) <= 26_000


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", PAGES[page]))
    broken = []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((file, anchor))
    assert broken == []


@pytest.mark.parametrize(("file", "words"), re.findall(r"\| `(\S+\.py)` \| `(.*)` \|", PAGES["tests/README.md"]))
def test_a_guarantee_names_tests_that_exist(file, words):
    names = " ".join(re.findall(r"def (test_\w+)", (ROOT / "tests" / file).read_text()))
    assert [word for word in words.split(" or ") if word not in names] == []
