"""The copies of code on a job's host."""

import gzip
import io
import os
import pwd
import tarfile
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, CODES, until, without_slurm, write_code
from tests.servers import require
from wloadctl.agents.host.cache import CodeCache, Delivery
from wloadctl.agents.host.commands import Account
from wloadctl.agents.host.copies import CodeCopy
from wloadctl.agents.interface import Ending, PostCommand, Presence
from wloadctl.agents.local import LocalAgent
from wloadctl.code.objects import DamagedCode
from wloadctl.errors import Unavailable

WHERE = 'echo "$CODE" >> trace'
WRITABLE = 'chmod -R u+w "$CODE"'
DAMAGES = {
    "rewritten": 'echo "echo bad!" > "$CODE/step"',
    "disguised": 'cp -p "$CODE/step" old; printf "echo bad!" > "$CODE/step"; touch -r old "$CODE/step"',
    "put back": 'cp "$CODE/step" old; echo "echo bad" > "$CODE/step"; cat old > "$CODE/step"',
    "removed": 'rm "$CODE/step"',
    "all removed": 'rm -r "$CODE"',
    "a pipe": 'rm "$CODE/step"; mkfifo "$CODE/step"',
}


def copy_of(rig):
    return Path(rig.trace()[-1])


async def test_attempts_that_start_together_share_one_read_only_copy(rig):
    code = rig.code(step="echo good", large=os.urandom(1 << 20).hex())
    fields = code | {"script": code["env"]["CODE"] + "/step"}
    results = await rig.run_all(**dict.fromkeys("abc", (f'"$CODE/step"; {WHERE}; wc -c < "$CODE/large"', fields)))
    assert {result[:2] for result in results.values()} == {(Ending.EXITED, 0)} and len(set(rig.trace())) == 1
    assert rig.log_of("c") == b"good\n2097152\n" and results["c"].folder == str(rig.work)
    assert not any(path.stat().st_mode & 0o222 for path in (copy_of(rig), *copy_of(rig).iterdir()))


async def test_every_agent_reports_damage(rig):
    await rig.run(f"{WRITABLE}; {DAMAGES['rewritten']}", **rig.code(step="echo good"))
    assert "step was changed" in rig.results[rig.key].code_damage


async def test_a_copy_goes_when_it_is_neither_needed_nor_in_use(rig):
    used, needed, old = (rig.code(step=word) for word in ("used", "needed", "old"))
    copies = {}
    for name, code in (("needed", needed), ("old", old)):
        await rig.run(WHERE, key=f"{rig.folder}/{name}", **code)
        copies[name] = copy_of(rig)
    rig.start(f'{BLOCK}; cat "$CODE/step"', **used)
    await until(lambda: "began" in rig.trace())
    rig.agent.keep_code({needed["code"]})
    await until(lambda: not copies["old"].parent.exists())
    rig.go()
    assert await rig.end() == (Ending.EXITED, 0) and rig.log() == b"used" and copies["needed"].exists()
    assert await rig.run('cat "$CODE/step"', key=f"{rig.folder}/again", **old) == (Ending.EXITED, 0)


@without_slurm
async def test_code_that_cannot_be_read_waits_and_code_that_is_damaged_fails(rig):
    code = rig.code()
    CODES[code["code"]] = Unavailable("the store is away")
    rig.start("echo ran >> trace", **code)
    await until(lambda: any("the store is away" in detail for _, detail in rig.sightings[rig.key]))
    await rig.seen(Presence.QUEUED)
    CODES[code["code"]] = DamagedCode("it is damaged")
    assert await rig.end() == (Ending.UNSTARTABLE, None) and not rig.trace()
    assert rig.results[rig.key].detail == "it is damaged"


async def test_damaged_code_is_never_submitted(rig):
    code = rig.code()
    CODES[code["code"]] = DamagedCode("it is damaged")
    assert await rig.run("echo ran >> trace", **code) == (Ending.UNSTARTABLE, None) and not rig.trace()
    assert "it is damaged" in rig.results[rig.key].detail


@without_slurm
async def test_an_attempt_that_waits_for_its_code_survives_its_daemon(rig):
    code = rig.code(step="once")
    good, CODES[code["code"]] = CODES[code["code"]], Unavailable("the store is away")
    rig.start(command := 'cat "$CODE/step" >> trace', **code)
    await rig.seen(Presence.QUEUED)
    await rig.connect()
    CODES[code["code"]] = good
    rig.adopt()
    await rig.seen(Presence.UNSTARTED)
    assert await rig.run(command, **code) == (Ending.EXITED, 0) and rig.trace() == ["once"]


@pytest.mark.parametrize("rig", ["local"], indirect=True)
class TestOnOneHost:
    @pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
    async def test_no_attempt_passes_on_a_damaged_copy(self, rig, damage):
        code, after = rig.code(step="echo good"), PostCommand("echo after >> trace", frozenset({0}))
        await rig.begin(after=after, **code)
        results = await rig.run_all(vandal=(f"{WRITABLE}; {damage}", code))
        results |= await rig.run_all(later=('sh "$CODE/step"', code))
        rig.go()
        assert "was" in results["vandal"].code_damage and "was" in (await rig.result()).code_damage
        assert (rig.log_of("later"), results["later"].code_damage, rig.trace()) == (b"good\n", "", ["began"])

    async def test_what_leaves_the_content_alone_fails_nobody_and_reaches_nobody(self, rig):
        code = rig.code(step="echo good")
        for number, command in enumerate([f'{WRITABLE}; touch "$CODE/new"', 'chmod +x "$CODE/step"'] * 2):
            test = '[ ! -e "$CODE/new" ] && [ ! -x "$CODE/step" ]'
            result = (await rig.run_all(**{str(number): (f"{WHERE}; {test} && {command}", code)}))[str(number)]
            assert (result.exit_code, result.code_damage) == (0, "")
        assert [Path(each).exists() for each in rig.trace()] == [False, False, True, True]

    async def test_a_copy_that_has_been_replaced_stays_for_those_who_use_it(self, rig):
        code = rig.code(step="good")
        await rig.begin(f'{BLOCK}; cat "$CODE/step"', **code)
        for name in "abc":
            await rig.run_all(**{name: (f'{WRITABLE}; touch "$CODE/new"', code)})
        rig.go()
        assert await rig.end() == (Ending.EXITED, 0) and not rig.results[rig.key].code_damage

    async def test_neither_python_s_cache_nor_a_new_status_costs_a_copy(self, rig):
        code = rig.code(**{"module.py": ""})
        command = f'{WHERE}; ln -f "$CODE/module.py" link; cd "$CODE"; python3 -E -c "import module"'
        for name in "ab":
            assert await rig.run(command, key=f"{rig.folder}/{name}", **code) == (Ending.EXITED, 0)
        assert len(set(rig.trace())) == 1

    async def test_a_damaged_archive_is_delivered_again(self, rig):
        code = rig.code(step="echo good")
        await rig.run(f'{WHERE}; {WRITABLE}; rm "$CODE/step"', key=f"{rig.folder}/first", **code)
        archive = copy_of(rig).parent / "archive"
        content = bytearray(archive.read_bytes())
        content[-6] ^= 1  # in its checksum
        archive.write_bytes(content)
        assert await rig.run('sh "$CODE/step"', **code) == (Ending.EXITED, 0) and rig.log() == b"good\n"
        assert archive.read_bytes() != content

    async def test_a_full_disk_gives_no_part_of_a_copy(self, rig, mount):
        mount(rig.jobs, "1m")
        await rig.connect()
        rig.start('wc -c < "$CODE/large"', **rig.code(large="x" * (2 << 20)))
        await until(lambda: any("No space" in detail for _, detail in rig.sightings[rig.key]))
        assert not os.system(f"mount -o remount,size=8m {rig.jobs}")
        assert await rig.end() == (Ending.EXITED, 0) and rig.log() == b"2097152\n"

    async def test_another_user_gets_a_private_copy(self, rig):
        require(os.geteuid() == 0, "needs root")
        rig.make = lambda jobs, listener: LocalAgent("guest", jobs, listener, write_code, "nobody")
        await rig.connect()
        code = rig.code(step="good\n")
        assert await rig.run("cat step; pwd", workdir=code["env"]["CODE"], **code) == (Ending.EXITED, 0)
        said, path = rig.log().decode().split()
        status = Path(path).parent.stat()
        assert (said, status.st_uid, status.st_mode & 0o777) == ("good", pwd.getpwnam("nobody").pw_uid, 0o700)
        rig.agent.keep_code(())
        await until(lambda: not Path(path).parent.exists())


def deliver(cache, digest, *members):
    delivery = Delivery(cache, digest)
    with gzip.GzipFile("", "wb", fileobj=delivery.file) as zipped, tarfile.open(fileobj=zipped, mode="w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member, io.BytesIO())
    delivery.complete()


def test_unpacking_never_writes_outside_its_folder(tmp_path):
    cache, outside = CodeCache(str(tmp_path / "jobs")), tmp_path / "outside"
    outside.mkdir()
    link, file = ("link", tarfile.SYMTYPE, str(outside)), tarfile.REGTYPE
    for members in (
        [("../../../../outside/new", file, "")],
        [(f"{outside}/new", file, "")],
        [link, ("link/new", file, "")],
        [("link", tarfile.SYMTYPE, f"{outside}/new"), ("link", file, "")],
        [("hard", tarfile.LNKTYPE, str(outside))],
    ):
        deliver(cache, "digest", *members)
        with pytest.raises(OSError, match="archive of its code was damaged"):
            CodeCopy(cache, "digest", Account(""))
        assert not list(outside.iterdir()) and not cache.has("digest")
        assert {Path(name).suffix for name in os.listdir(cache.folder("digest"))} == {".lock"}


def test_a_code_stays_while_another_daemon_lists_it(tmp_path):
    cache = CodeCache(str(tmp_path))
    deliver(cache, "digest")
    cache.keep_only("other", ["digest"])
    cache.keep_only("ours", [])
    assert cache.has("digest")
    os.utime(tmp_path / ".code/needed-by-other", (0, 0))
    cache.keep_only("ours", [])
    assert os.listdir(tmp_path / ".code") == ["needed-by-ours"]
