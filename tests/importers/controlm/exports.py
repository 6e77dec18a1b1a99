"""Writes Control-M exports. An attribute is given in small letters."""

from xml.sax.saxutils import quoteattr


def element(tag, *children, **attributes):
    written = "".join(f" {name.upper()}={quoteattr(str(value))}" for name, value in attributes.items())
    return f"<{tag}{written}>\n{''.join(children)}</{tag}>\n" if children else f"<{tag}{written}/>\n"


def job(name, *children, **attributes):
    """A job that runs every day, unless it is given other days."""
    usual = {"jobname": name, "tasktype": "Command", "cmdline": f"./{name}.sh"}
    has_rule = attributes.keys() & {"days", "weekdays", "dayscal", "weekscal", "date"}
    return element("JOB", *children, **usual | ({} if has_rule else {"days": "ALL"}) | attributes)


def folder(name, *children, tag="FOLDER", **attributes):
    return element(tag, *children, **{"folder_name": name, "folder_order_method": "SYSTEM"} | attributes)


def export(*folders):
    return element("DEFTABLE", *folders)


def awaits(name, odate="ODAT", and_or="A", **more):
    return element("INCOND", name=name, odate=odate, and_or=and_or, **more)


def adds(name, odate="ODAT", tag="OUTCOND", sign="+"):
    return element(tag, name=name, odate=odate, sign=sign)


def deletes(name):
    return adds(name, sign="-")


def on(code, *actions):
    return element("ON", *actions, stmt="*", code=code)


def do(action):
    return element("DOACTION", action=action)


def do_add(name):
    return adds(name, tag="DOCOND")


def variable(name, value):
    return element("VARIABLE", name=f"%%{name}", value=value)
