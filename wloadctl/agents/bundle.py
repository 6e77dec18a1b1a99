"""Packs the `host` package into one program, for a Python that has nothing of ours installed."""

from functools import cache
from importlib.resources import files
from pathlib import Path

_PROGRAM = """\
import importlib, importlib.util, sys
if sys.version_info < (3, 8):
    sys.exit("wloadctl needs Python 3.8 or later on this host, and python3 is " + sys.version.split()[0])
class Importer:
    def find_spec(self, name, path, target=None):
        if name in SOURCES:
            return importlib.util.spec_from_loader(name, self, is_package="." not in name)
    def create_module(self, spec):
        pass
    def exec_module(self, module):
        exec(compile(SOURCES[module.__name__], module.__name__, "exec"), vars(module))
sys.meta_path.insert(0, Importer())
importlib.import_module("wloadctl_host.{module}").main({arguments})
"""

# -I keeps the site's PYTHONPATH and the current folder out of our imports.
PYTHON = "python3 -I -S -X utf8"


# The nursery on this host imports our files as they are installed, which spares it compiling them.
LOCAL_NURSERY = f"""\
import sys
sys.path.append({str(Path(__file__).parents[2])!a})
from wloadctl.agents.host.keeper import main
main()
""".encode()


@cache
def program(module: str) -> bytes:
    """Builds a program that calls `main` of the named module, and gives that the program for its nursery."""
    sources = {
        f"wloadctl_host.{file.name.removesuffix('.py')}".removesuffix(".__init__"): file.read_text("utf-8")
        for file in files("wloadctl.agents.host").iterdir()
        if file.name.endswith(".py")
    }
    nursery = _PROGRAM.format(module="keeper", arguments="")
    # The sources travel once, and the far end puts them before the nursery's program too.
    arguments = f'("SOURCES = " + ascii(SOURCES) + "\\n" + {nursery!a}).encode()'
    return f"SOURCES = {sources!a}\n{_PROGRAM.format(module=module, arguments=arguments)}".encode()
