"""The Python face of the operations: `wloadctl.Client` and `wloadctl.simulate`.

The methods are made from the contract when this is imported. `make reference` writes what editors and type checkers
need to know of them, into the `.pyi` files here and in `wloadctl.results`.
"""
