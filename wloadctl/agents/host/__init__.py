"""The code that runs on a job's own host: inside the daemon, at the far end of SSH, or on a Slurm node.

A supervisor hands each attempt to a keeper, a detached process. The keeper runs the attempt and writes its record, from
which this supervisor or any later one learns the result.

- `server` drives a supervisor over SSH, and `batch` one on a Slurm node.
- The `supervisor` has a `pool` of its own keepers, and is `watching` the attempts that those do not answer for.
- A `keeper` takes one `attempt` at a time. It starts the `commands` and follows the `job`: its `family` of processes
  and their `memory`. The output is searched for the `report`, and goes through `masking` to the `logfile`.
- A plan's code arrives in the `cache`, and attempts get `copies` of it.
- A `contained` job runs each command inside a `wrapper`, by way of the container `runtime`. If its keeper is lost, the
  supervisor waits for the `orphan`.
- Both sides know the `messages` between them, an attempt's `record` and `origin`, and the host's `processes`, `folders`
  and `environment`.

It is sent to hosts that have nothing of ours, so it keeps to Python 3.8 and its standard library, and its modules
import each other relatively. It uses the types in `interface` for annotations alone, and their values as plain words.
"""
