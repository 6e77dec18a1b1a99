"""Nodes that a person must approve. A guard is a node with `approvers`, and it guards all that is at or below it."""
