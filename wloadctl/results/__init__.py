"""The types of what `Client` and `simulate` return. Each has the keys of its JSON as attributes."""

from wloadctl.results.classes import CLASSES, Result

globals().update((each.__name__, each) for each in (Result, *CLASSES.values()))
