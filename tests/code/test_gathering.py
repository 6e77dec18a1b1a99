"""From a folder or an archive to code."""

import gzip
import io
import os
import subprocess
import tarfile
from itertools import product
from random import Random

import pytest

from wloadctl.code.archives import SentFolder, write_archive
from wloadctl.code.gathering import MAX_BYTES, MAX_FILES, DiskFolder, Found, gather
from wloadctl.code.objects import PIECE, Kind, walk
from wloadctl.errors import Refusal


@pytest.fixture
def make(tmp_path):
    """Writes files, or for a text that starts with `->` links, and gathers the folder."""

    def make(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str) and content.startswith("->"):
                path.symlink_to(content[2:])
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return gather(DiskFolder(tmp_path))

    return make


def files_of(code):
    return sorted(path for path, entry in walk(code.read, code.digest) if entry.kind is not Kind.FOLDER)


def archive_of(*members):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member, io.BytesIO())
    return content.getvalue()


def test_the_digest_is_a_stored_format(make):
    code = make({"a": "x", "b/c": "->../a"})
    assert code.digest == "a9bf9f68df94d5ab722dbae579e1c17d138c5b6e6b84e8fd83e9c869d2597a13"


def test_content_and_run_bits_make_new_code_and_times_do_not(make, tmp_path):
    first = make({"a": "x"}).digest
    os.utime(tmp_path / "a", (0, 0))
    (tmp_path / "a").chmod(0o600)
    assert make({}).digest == first
    (tmp_path / "a").chmod(0o700)
    assert len({first, make({}).digest, make({"a": "y"}).digest}) == 3


def test_our_archive_and_that_of_tar_both_give_the_same_code(make, tmp_path):
    odd = os.fsdecode(b"caf\xe9 \n") + "-long" * 40
    make({"bin/run": "#!/bin/sh", odd: "", "large": os.urandom(2 * PIECE + 1), "link": "->bin/run", ".git/x": ""})
    (tmp_path / "bin/run").chmod(0o755), (tmp_path / "empty").mkdir(), os.link(tmp_path / "large", tmp_path / "twin")
    code = make({})
    write_archive(code.read, code.digest, ours := io.BytesIO())
    for archive in (ours.getvalue(), subprocess.check_output(["tar", "-cz", "-C", tmp_path, "."])):
        assert gather(SentFolder(archive)).digest == code.digest


def test_what_is_listed_and_git_s_own_are_left_out(make, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    names = (
        ".git/config sub/.git a.log keep.log sub/b.log build/x sub/build top sub/top sub/c.tmp c.tmp .env .gitignore"
    )
    rules = "\ufeff*.log\r\n!keep.log\r\n# a comment\r\nbuild/\r\n/top \r\npipe\r\nout\r\n"
    files = {".wloadctlignore": rules, "sub/.wloadctlignore": "*.tmp\n!b.log", "out": "->/etc"}
    kept = ".env .gitignore .wloadctlignore c.tmp keep.log sub/.wloadctlignore sub/build sub/top"
    assert files_of(make(dict.fromkeys(names.split(), "") | files)) == kept.split()


def test_a_list_may_name_what_to_keep(make):
    assert files_of(make({".wloadctlignore": "*\n!*/\n!*.sql", "a/b/c.sql": "", "a/d.txt": ""})) == ["a/b/c.sql"]


def test_random_lists_leave_out_what_git_does(make, tmp_path):
    make({"/".join(each): "" for depth in range(3) for each in product(*["ab"] * depth, ["x.log", "y.sql", "c"])})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    patterns = "* */ /* a a/ /a /a/ a/b a/b/ a/* a/** **/b b/**/c c c/ *.log a/*.sql /y.sql ?.sql [ab]/"
    for seed in range(int(os.environ.get("SEEDS", 100))):
        random = Random(seed)
        lines = [random.choice(["", "", "!"]) + each for each in random.sample(patterns.split(), random.randint(1, 4))]
        code = make({".wloadctlignore": "\n".join(lines)})
        listing = ["git", "ls-files", "--others", "--exclude-per-directory=.wloadctlignore"]
        assert files_of(code) == sorted(subprocess.check_output(listing, cwd=tmp_path, text=True).split()), lines


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a": "->/etc/passwd"}, "the link a, to /etc/passwd, leaves the folder"),
        ({"a/b": "->../../c"}, "the link a/b, to ../../c, leaves"),
        ({"a/up": "->..", "b": "->a/up/../c"}, "the link b, to a/up/../c, leaves"),
        ({"a": "->b", "b": "->a"}, "in a circle"),
        ({".wloadctlignore": "secret".encode("utf-16")}, "UTF-16"),
        ({".wloadctlignore": b"caf\xe9"}, "not in UTF-8"),
        ({".wloadctlignore": "a\\"}, "bad pattern"),
        ({"home/daemon.lock": "", "home/jobs/x": "", "home/secrets/DB": ""}, "home/ is a home of wloadctl"),
        ({"a/" * 102 + "b": ""}, "100 levels"),
    ],
)
def test_a_folder_is_refused_with_the_cause(make, files, words):
    with pytest.raises(Refusal, match=words):
        make(files)


@pytest.mark.parametrize(("count", "size", "words"), [(MAX_FILES + 1, 0, "50,000 files"), (2, MAX_BYTES, "256 MiB")])
def test_too_much_is_refused_before_any_file_is_read(count, size, words):
    class Unreadable:
        def found_in(self, folder):
            return (Found(str(number), Kind.FILE, size) for number in range(count))

    with pytest.raises(Refusal, match=words):
        gather(Unreadable())
    count, size = count - 1, 0
    assert len(files_of(gather(Unreadable()))) == count


def test_a_file_that_changes_before_it_is_stored_is_refused(make, tmp_path):
    code = make({"a": "old"})
    (tmp_path / "a").write_text("new")
    with pytest.raises(Refusal, match="a changed while"):
        list(map(code.read, code.objects))


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (archive_of(("../a", tarfile.REGTYPE, "")), "no path in its folder"),
        (archive_of(("/a", tarfile.REGTYPE, "")), "no path in its folder"),
        (archive_of(("a", tarfile.SYMTYPE, "b"), ("a/c", tarfile.REGTYPE, "")), "has a twice"),
        (archive_of(("a", tarfile.SYMTYPE, "/etc")), "leaves the folder"),
        (archive_of(("a", tarfile.LNKTYPE, "/etc/passwd")), "no file, folder or link"),
        (archive_of(("a", tarfile.CHRTYPE, "")), "no file, folder or link"),
        (archive_of(("a", tarfile.REGTYPE, ""))[:-9], "no whole archive"),
        (gzip.compress(tarfile.TarInfo("a").tobuf() + b"x" * 1024), "no whole archive"),
        (b"plain text", "no whole archive"),
    ],
    ids=range(9),
)
def test_a_bad_archive_is_refused(archive, words):
    with pytest.raises(Refusal, match=words):
        gather(SentFolder(archive))
