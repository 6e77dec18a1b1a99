"""Questions about runs that change nothing: why, the critical path, and simulation."""
