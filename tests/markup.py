"""Plans written as Python calls: serial("root", job("a", maxnum=3), ...)."""

from functools import partial
from xml.sax.saxutils import escape


def tag(kind, name=None, /, *children, **attributes):
    """An attribute that is a Python keyword takes a trailing underscore, and a list repeats the attribute."""
    parts = [f"<name>{escape(name)}</name>"] if name else []
    for key, values in attributes.items():
        key = key.removesuffix("_")
        parts += [f"<{key}>{escape(str(v))}</{key}>" for v in (values if isinstance(values, list) else [values])]
    return "\n".join([f"<{kind}>{''.join(parts)}", *children, f"</{kind}>"])


serial = partial(tag, "serial")
parallel = partial(tag, "parallel")


def job(name, command="true", **attributes):
    return tag("sh", name, progname=command, **attributes)


def plan(name, root, variables=None, **settings):
    return tag(
        "plan", name, *(tag("var", key, value=value) for key, value in (variables or {}).items()), root, **settings
    )
