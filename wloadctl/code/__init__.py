"""A plan's code: the content of the folder that its <code> names.

`objects` is the form in which it is stored, `gathering` reads a folder into that form, and `archives` carries it
between hosts.
"""
