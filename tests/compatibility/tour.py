"""What a program can see of a running daemon. One tour uses every command and route."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from tests.compatibility.surface import command_json, keys_of
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag

DATE = "2027-01-04"
PAST = "2026-01-04"  # for a backfill, which no longer takes a date ahead, as the changelog says


class Tour:
    """It leaves run 1 failed, run 2 with a warning, run 3 running, and run 4 queued behind it."""

    def __init__(self, site):
        self.site = site
        self.facts = defaultdict(set)

    def take(self):
        self._make_runs()
        self._read_by_command()
        self._read_by_http()
        self._change_by_command()
        self._end()
        return self.facts

    def command(self, line, *more):
        words = (line.replace(DATE, PAST) if line.startswith("backfill") else line).split()
        code, result = command_json("--home", self.site.home, *words, *more)
        self.facts["json"] |= keys_of(result, f"{line} ") | {f"{line} exits {code}"}
        return result

    def request(self, method, path, **body):
        response = self.site.admin.request(method, path, json=body or None)
        self.facts["routes"].add(f"{method} {path} answers {response.status_code}")
        if response.headers.get("content-type") == "application/json":
            self.facts["routes"] |= keys_of(response.json(), f"{method} {path} ")
        return response

    def _make_runs(self):
        site = self.site
        bad = job("bad", "echo no; exit 3", monititle="Bad", jobdesc="It fails.", deadline="23h")
        self.file = site.write("night.xml", plan("night", serial("root", job("good"), bad, job("after")), {"V": "1"}))
        both = parallel("both", gated("a", ostr="lock"), gated("b", ostr="lock"), tag("recvevent", "c", progname="e"))
        tomorrow = datetime.now(UTC) + timedelta(hours=12)
        others = [
            site.write("soft.xml", job("soft", "false", ignoreerr="Y")),
            site.write("busy.xml", serial("root", both, job("last"))),
            site.write("daily.xml", plan("daily", job("a"), schedule=f"0 {tomorrow.hour} * * *")),
            site.write("once.xml", plan("once", job("a"), schedule="5.days")),
        ]
        self.command("load", self.file, *others[:-1])
        self.command("run night")
        self.command("run soft")
        for _ in range(2):
            self.command("trigger busy")
        self.command("load", others[-1])
        eventually(lambda: site.journal and site.read("runs", plan="once"))
        self.command("wait 5")
        self.command("var set night V 2")

    def _read_by_command(self):
        for line in [
            *(
                "status",
                "status 1",
                "status 3 --verbose",
                "why 1",
                "why 3",
                "why 3 b",
                "why 4",
                "wait 1",
                "wait 1 good",
            ),
            *("runs", "plans", "fires once", "audit", "queues", "agents", "forecast", "logs 1 bad", "show night"),
            *("simulate night", "simulate busy", "var get night V", "var list night", "var list --run 1", "eval 1+1"),
            *("next @daily", "daemon status", "token list", "resume 1 --dry-run", "cancel 3 --dry-run"),
            f"backfill soft --from {DATE} --to {DATE} --dry-run",
        ]:
            self.command(line)
        self.command("check", self.file)
        self.command("backup", self.site.folder / "backup.db")

    def _read_by_http(self):
        for path in [
            *("plans", "plans/night", "plans/once/fires", "plans/night/variables", "runs", "runs/1", "runs/1/summary"),
            *("runs/1/node?name=bad", "runs/1/why", "runs/1/log?job=bad", "runs/1/wait", "runs/1/variables", "runs/99"),
            *("overview", "forecast", "queues", "agents", "audit", "next?schedule=@daily", "daemon", "tokens"),
        ]:
            self.request("GET", f"/api/v1/{path}")
        for page in [
            *("", "healthz", "runs", "runs/1", "runs/1/node?name=bad", "runs/1/log?job=bad", "runs/1/variable?name=V"),
            *("runs/1/resume", "plans", "plans/night", "plans/night/trigger", "queues", "agents", "audit"),
            *(f"event?name=e&date={DATE}", "signin"),
        ]:
            self.request("GET", f"/{page}")
        self.request("POST", "/api/v1/plans/night/runs", dry_run=True)
        self.request("POST", "/api/v1/runs/1/rerun", node="bad", dry_run=True)
        self.facts["openapi"] = described(self.site.admin.get("/openapi.json").json())
        for name, labels in re.findall(r"(?m)^(wloadctl_\w+)(\S*) ", self.site.admin.get("/metrics").text):
            self.facts["metrics"].add(f"{name} {re.findall(r'([a-z_]+)=', labels)}")

    def _change_by_command(self):
        for line in [
            *("disable daily", "enable daily", "disable night good", "enable night good", "var unset night V"),
            *("hold 3 last", "release 3 last", "skip 3 last", "pause 3", "resume 3 --detach", "event send other"),
            *("resume 1", "rerun 1 good", "wait 1", "pass 1 bad", "cancel 4", "kill 3 a", "unload once", "prune"),
            *("token create made --role viewer", "token revoke made", "web", "notify test", "daemon reload"),
            f"backfill soft --from {DATE} --to {DATE}",
        ]:
            self.command(line)

    def _end(self):
        site = self.site
        self.facts["json"] |= keys_of(command_json("--home", site.home, "doctor")[1], "doctor ")
        site.daemon.terminate()
        site.daemon.wait()
        for words in (["restore", "backup.db"], ["daemon", "start"], ["daemon", "stop"]):
            home = site.folder / ("restored" if words[0] == "restore" else "new")
            self.facts["json"] |= keys_of(site.json("--home", home, *words), f"{' '.join(words)} ")


def described(description):
    """The operations, parameters, answers and schemas of an OpenAPI document."""
    facts = set()
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            name = f"{method.upper()} {path}"
            facts.add(f"{name} is {operation['operationId']}")
            facts.update(f"{name} answers {status}" for status in operation["responses"])
            for parameter in operation.get("parameters", ()):
                facts.add(f"{name} takes {parameter['name']} in {parameter['in']}")
                if not parameter["required"]:
                    facts.add(f"{name} needs no {parameter['name']}")
    for name, schema in description["components"]["schemas"].items():
        facts.add(f"schema {name}")
        facts.update(f"schema {name} has {key}" for key in schema.get("properties", ()))
        facts.update(f"schema {name} may be {value}" for value in schema.get("enum", ()))
    return facts
