"""The class that has a method for each operation. Its stub says what they are."""

from wloadctl.library.calling import Sender, function_for
from wloadctl.library.catalogue import METHODS

Methods = type("Methods", (Sender,), {name: function_for(method) for name, method in METHODS.items()})
