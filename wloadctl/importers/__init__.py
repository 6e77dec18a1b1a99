"""Turns other schedulers' files into plans, and says what did not carry over.

Each importer reads one file into a `Conversion`: a draft of each plan, the configuration that the plans need, and
notes. `folder.write` then puts that on disk. Nothing is run and nothing is contacted. The output depends on the input
alone, and holds no line number or time, so a second import differs only where the input does.

Only `wloadctl.cli.importing` imports this package.
"""
