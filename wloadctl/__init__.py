"""wloadctl runs nightly ETL from XML plans, unattended.

`Client` works with a daemon, and `simulate` rehearses plans without one. `results` has the types of what they return,
and `errors` those of what they raise. Each is imported when it is first used, since every command imports this module.
"""

__all__ = ["Client", "errors", "results", "simulate"]

TYPE_CHECKING = False  # type checkers go by the name, and `typing` takes time to import
if TYPE_CHECKING:
    from wloadctl import errors, results
    from wloadctl.library.client import Client
    from wloadctl.library.simulating import simulate
else:

    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'wloadctl' has no attribute {name!r}")
        if module := {"Client": "client", "simulate": "simulating"}.get(name):
            return getattr(import_module(f"wloadctl.library.{module}"), name)
        return import_module(f"wloadctl.{name}")

    def __dir__():
        return list(__all__)
