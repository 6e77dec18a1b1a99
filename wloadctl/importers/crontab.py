"""Makes a plan of each entry of a crontab, read as Vixie cron and cronie read it."""

import pwd
import re
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from wloadctl.agents.host.commands import BUILT_IN
from wloadctl.errors import Refusal
from wloadctl.importers.command_names import name_of_command
from wloadctl.importers.draft import Conversion, Draft, Note, Table
from wloadctl.importers.reading import read_text, refuse, require_few_jobs
from wloadctl.importers.text import Names, Untranslatable, description, fingerprint, literal, plan_name
from wloadctl.plan import limits
from wloadctl.schedule import find_zone, is_intraday, parse_schedule

_SETTING = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=]+))[ \t]*=[ \t]*(.*)""")
_ENTRY = re.compile(r"-?(@\w+|[\d*~]\S*(?:[ \t]+[\w*~][\w*~,/#-]*){4})[ \t]+(.+)")
_USER_FIELD = r"(\w[\w.@-]*\$?)[ \t]+"
_USER = re.compile(rf"{_USER_FIELD}(.+)")
_USER_AND_COMMAND = re.compile(rf"{_USER_FIELD}([^\s<>|&;-]\S*)")  # and not a program with an option or an operator
_USUAL_USERS = ("root", "www-data", "apache", "nginx", "nobody", "daemon", "ubuntu", "oracle", "deploy", "postgres")
_READ_FROM_CRON_D = re.compile(r"[\w-]+", re.ASCII)  # the names of files that every cron reads there
_OPTIONS = re.compile(r"(?:-[nq][ \t]+)+")
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_REDIRECTION = re.compile(r"(?<![<>])>>?(?![>&])\s*[^\s;&|]+|\|\s*(?:\S*/)?(?:logger|mailx?)\b")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*\"""")
_DEFAULTS = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
_NAMELESS_FILES = ("crontab", "cron", "stdin")
_MAIL = "output is kept in the job's log and not mailed, and a failure alerts the [notify] channels of wloadctl.toml"
_MAKE_SURE = "make sure that these jobs were not switched off"
_ENVIRONMENT = "also gives jobs the variables of /etc/environment; if they need those, name that file in their envfile"
_NOT_CARRIED = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"), _MAIL),
    "RANDOM_DELAY": "the job starts on time",
}


@dataclass(frozen=True)
class _Setting:
    line: int
    value: str


@dataclass(frozen=True)
class _Entry:
    """A line that is neither a setting nor a comment. One that cannot be read has no schedule."""

    line: int
    schedule: str
    user: str
    command: str
    settings: dict[str, _Setting]  # those above it
    remark: str  # the comment directly above it
    cron: str | None  # under which it ran, if that is known: debian or cronie


def convert(path: str, system: bool, encoding: str | None, cron: str | None = None) -> Conversion:
    conversion, file = Conversion(), PurePath(path)
    is_in_cron_d = file.parent.name == "cron.d"
    if not system and (is_in_cron_d or file.parts[-2:] == ("etc", "crontab")):
        refuse(path, 1, "a crontab in this place has a user field in each entry; add --system")
    text = read_text(path, encoding)
    entries = _read(path, text, system, cron)
    for entry, name in zip(entries, _names(path, entries), strict=True):
        conversion.plans.append(_plan(entry, name, conversion))
    if is_in_cron_d and not _READ_FROM_CRON_D.fullmatch(file.name):
        conversion.notes.append(Note(1, f"Debian's cron reads no file of such a name in cron.d; {_MAKE_SURE}"))
    if cron == "debian":
        if flaw := _why_debian_may_ignore(text, entries, conversion.plans):
            conversion.notes.append(Note(1, f"Debian's cron may have ignored the whole file, as {flaw}; {_MAKE_SURE}"))
        conversion.notes.append(Note(1, f"Debian's cron {_ENVIRONMENT}"))
    else:
        conversion.first_steps.append(f"Check the old host: a cron such as Debian's {_ENVIRONMENT}.")
    return conversion


def _why_debian_may_ignore(text: str, entries: list[_Entry], plans: list[Draft]) -> str | None:
    if text[text.rfind("\n") + 1 :].partition("#")[0].strip():
        return "its last line has no line end"
    for entry, plan in zip(entries, plans, strict=True):
        if "schedule" not in plan.fields and entry.schedule.lower() != "@reboot":
            return f"line {entry.line} is not valid"
    return None


def _read(path: str, text: str, system: bool, cron: str | None) -> list[_Entry]:
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=limits.MAX_NODES)
    require_few_jobs(path, len(lines))
    entries: list[_Entry] = []
    settings: dict[str, _Setting] = {}
    remark = ""
    for number, whole in enumerate(lines, 1):
        line = whole.lstrip(" \t")
        if setting := not line.startswith("#") and _SETTING.fullmatch(line):
            settings = {**settings, setting[1] or setting[2] or setting[3]: _Setting(number, _unquoted(setting[4]))}
            if "CRON_TZ" in settings and not cron:
                advice = "add --cron cronie (Red Hat, Fedora, SUSE, Arch) or --cron debian (also Ubuntu)"
                refuse(path, number, f"cronie obeys CRON_TZ and Debian's cron ignores it, which moves jobs; {advice}")
            if len(settings) + len(_DEFAULTS) > limits.MAX_VARIABLES:
                refuse(path, number, f"a job can have at most {limits.MAX_VARIABLES:,} settings; split the file")
        elif line.strip() and not line.startswith("#"):
            entries.append(_Entry(number, *_fields(line, system), settings, remark, cron))
        remark = line.strip("# \t") if line.startswith("#") and not _is_heading_or_entry(line) else ""
    if not any(entry.schedule for entry in entries):
        form = "five time fields, a user and a command" if system else "five time fields and a command"
        refuse(path, entries[0].line if entries else 1, f"no line is a crontab entry; each needs {form}")
    return entries


def _is_heading_or_entry(comment: str) -> bool:
    text = comment.lstrip("# \t")
    return bool(_ENTRY.fullmatch(text) and "*" in text) or text.split()[:3] == ["m", "h", "dom"]


def _unquoted(value: str) -> str:
    value = value.rstrip(" \t")
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _fields(line: str, system: bool) -> tuple[str, str, str]:
    """Returns the schedule, the user and the command."""
    if entry := _ENTRY.fullmatch(line):
        schedule = " ".join(entry[1].split())
        if not system:
            return schedule, "", entry[2]
        if rest := _USER.fullmatch(entry[2]):
            return schedule, rest[1], rest[2]
    return "", "", line


def _names(path: str, entries: list[_Entry]) -> list[str]:
    """Names the plans. Where two would share a name, each gets a suffix that does not depend on its place."""
    stem = PurePath(path).stem
    prefix = "" if stem.lower() in _NAMELESS_FILES or stem.isdigit() else f"{stem}."
    wanted = [prefix + name_of_command(_split_input(entry.command)[0]) for entry in entries]
    for suffix in (_time_of_day, lambda entry: fingerprint(f"{entry.schedule} {entry.user} {entry.command}")):
        counts = Counter(wanted)
        wanted = [
            f"{name}-{suffix(entry)}" if counts[name] > 1 and suffix(entry) else name
            for name, entry in zip(wanted, entries, strict=True)
        ]
    names = Names()
    return [names.claim(plan_name(name)) for name in wanted]


def _time_of_day(entry: _Entry) -> str:
    if fixed := re.match(r"(\d+) (\d+) ", entry.schedule):
        return f"{fixed[2]:0>2}{fixed[1]:0>2}"
    return entry.schedule[1:] if entry.schedule.startswith("@") else ""


def _plan(entry: _Entry, name: str, conversion: Conversion) -> Draft:
    job = Draft("sh", {"name": name, "jobdesc": description(entry.remark)})
    plan = Draft("plan", {"name": name}, [job])
    if not entry.schedule:
        job.comments.append(entry.command)
        job.fail_when_run(entry.line, "this line is neither a setting nor an entry, so its plan has no schedule")
        return plan
    _schedule(entry, plan)
    try:
        job.fields["progname"] = _command(entry, job)
        _settings(entry, job)
    except Untranslatable as problem:
        job.comments.append(entry.command)
        job.fail_when_run(entry.line, str(problem))
    if entry.user:
        job.fields["agentid"] = agent = f"as-{entry.user}".replace("$", "_")
        remark = f"Runs jobs as {entry.user}. The daemon must run as root, or as that user."
        conversion.tables["agent", agent] = Table({"kind": "local", "user": entry.user}, comment=remark)
    elif user := _possible_user(entry):
        job.note(entry.line, f"{user} is taken for the command; if it is a user, import again with --system")
    return plan


def _possible_user(entry: _Entry) -> str | None:
    """Returns the command's first word if it may be a user field: another follows, and it is no known program.

    A word that is both a program and a user of this host, as `git` may be, is a user only before a command.
    """
    path = entry.settings["PATH"].value if "PATH" in entry.settings else _DEFAULTS["PATH"]

    def is_command(word: str) -> bool:
        return bool(BUILT_IN.fullmatch(word) or shutil.which(word, path=path))

    if not (words := _USER_AND_COMMAND.match(entry.command)):
        return None
    first, second = words.groups()
    return first if not is_command(first) or (_is_user(first) and ("/" in second or is_command(second))) else None


def _is_user(name: str) -> bool:
    try:
        return name in _USUAL_USERS or bool(pwd.getpwnam(name))
    except KeyError:
        return False


def _schedule(entry: _Entry, plan: Draft) -> None:
    if entry.schedule.lower() == "@reboot":
        plan.note(
            entry.line, "@reboot has no counterpart, so this plan has no schedule; trigger it from a systemd unit"
        )
        return
    text = _within_our_syntax(entry, plan)
    zone = entry.settings.get("CRON_TZ")
    try:
        schedule = parse_schedule(text)
        if zone and zone.value and entry.cron == "debian":
            plan.note(zone.line, "Debian's cron ignored CRON_TZ, so the times stay in the configuration's zone")
        elif zone and zone.value:
            find_zone(zone.value)
            plan.fields["timezone"] = zone.value
    except Refusal as problem:
        plan.note(entry.line, f"this plan has no schedule, because {text} could not be carried: {problem}")
        return
    plan.fields |= {"schedule": text, "catchup": "none"}
    if is_intraday((schedule,)):
        advice = "a due time that comes while one is going is missed; raise maxruns to allow it"
        plan.note(entry.line, f"runs no longer overlap: {advice}")


def _within_our_syntax(entry: _Entry, plan: Draft) -> str:
    """Returns the schedule as written, but for random values and for steps that are longer than their field."""
    if entry.schedule.startswith("@"):
        return entry.schedule
    fields = []
    for written, (low, high) in zip(entry.schedule.split(), _RANGES, strict=True):
        terms = []
        for term in written.split(","):
            if random := re.fullmatch(r"(\d{0,2})~(\d{0,2})", term):
                first, last = sorted((int(random[1] or low), int(random[2] or high)))
                term = str(first + int(fingerprint(entry.command), 16) % (last - first + 1))
                plan.note(entry.line, f"cron picks {random[0]} at random; here it is always {term}")
            elif (step := re.fullmatch(r"(.+)/(\d{1,9})", term)) and int(step[2]) > high + 1:
                term = f"{step[1]}/{high + 1}"
                plan.note(entry.line, f"the step in {step[0]} is longer than its field, so to cron it meant {term}")
            terms.append(term)
        fields.append(",".join(terms))
    return " ".join(fields)


def _split_input(text: str) -> list[str]:
    """Cuts at each % that has no backslash. The first piece is the command, and the others are lines of its input."""
    pieces = [""]
    for token in re.findall(r"\\.|%|[^\\%]+|\\", text):
        if token == "%":
            pieces.append("")
        else:
            pieces[-1] += "%" if token == "\\%" else token
    return pieces


def _command(entry: _Entry, job: Draft) -> str:
    command, *lines = _split_input(entry.command)
    if entry.cron == "debian":
        command = command.replace("\\\\", "\\")
    if options := _OPTIONS.match(command):
        job.note(entry.line, f"cron's option {options[0].strip()} is left out: {_MAIL}")
        command = command[options.end() :]
    command = command.strip(" \t") if not command.rstrip(" \t").endswith("\\") else f"{command}\n:"
    if not command:
        raise Untranslatable("the entry has no command")
    job.notes += [Note(entry.line, text) for text in _remarks(command, bool(lines))]
    if "\\\\" in command and not entry.cron:
        job.note(entry.line, "two backslashes in a row are kept, as cronie keeps them; --cron debian makes them one")
    if lines and not lines[-1]:
        lines.pop()
    if lines:
        command = f"printf '%s\\n' {shlex.join(lines)} | {{ {command}\n}}"
    return literal(command)


def _remarks(command: str, has_input: bool) -> list[str]:
    bare = _QUOTED.sub("''", command)
    found = []
    if redirection := _REDIRECTION.search(bare):
        found.append(
            f"{redirection[0]} keeps output out of the job's log and its alerts; remove it if it is only a log"
        )
    if re.search(r"\bflock\b", bare):
        found.append("flock is kept, but a plan's runs do not overlap; for a lock that plans share, write ostr")
    if re.search(r"(?<![&>|])&\s*$", bare):
        found.append("the final & makes the job pass before its work is done; remove it")
    if has_input and re.search(r"\bdate\b[^;|&]*\+\S*$", command):
        found.append("the command ends at the % after date, as it did in cron; \\% was probably meant")
    return found


def _settings(entry: _Entry, job: Draft) -> None:
    """Gives the job the folder, the shell and the environment that cron would."""
    values = {name: setting.value for name, setting in entry.settings.items()}
    job.fields["workdir"] = literal(values.get("HOME") or "$HOME")
    job.fields["shell"] = literal(shlex.quote(values.get("SHELL") or _DEFAULTS["SHELL"]))
    job.fields["verbatim"] = "Y"
    for name, value in _DEFAULTS.items():
        if name not in values:
            job.children.append(Draft("env", text=f"{name}={value}", comments=[f"This is cron's own {name}."]))
    for name, setting in entry.settings.items():
        if name in _NOT_CARRIED:
            job.note(setting.line, f"{name}={setting.value} is not carried: {_NOT_CARRIED[name]}")
        elif not (name.isidentifier() and name.isascii()):
            job.note(setting.line, f"the setting {name} is not carried, because no variable can have that name")
        elif name != "CRON_TZ" or entry.cron == "debian":
            job.children.append(Draft("env", text=f"{name}={_keeping_blanks(literal(setting.value))}"))


def _keeping_blanks(value: str) -> str:
    """Writes the blanks at either end of a value as a call, since a plan trims its values."""
    return re.sub(r"\A\s+|\s+\Z", lambda blanks: f"$(substr('{blanks[0]}', 0, {len(blanks[0])}))", value)
