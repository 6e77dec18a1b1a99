"""The code that runs on a job's own host: inside the daemon, at the far end of SSH, or on a Slurm node.

A `supervisor` hands each attempt to a `keeper`, a detached process that the `nursery` forks. The keeper runs the
`attempt` and writes its `record`, from which this supervisor or any later one learns the result.

It is sent to hosts that have nothing of ours, so it keeps to Python 3.8 and its standard library, and its modules
import each other relatively. It uses the types in `interface` for annotations alone, and their values as plain words.
"""
