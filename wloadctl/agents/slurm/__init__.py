"""Runs attempts as batch jobs of a Slurm cluster."""

from wloadctl.agents.slurm.agent import SlurmAgent

__all__ = ["SlurmAgent"]
