"""What users and programs can ask of wloadctl, and what they get back.

Every command imports this package, so it uses no pydantic and no dataclasses. Each subject has a module with its
requests and their results, and the module of the same name in `wloadctl.operations` answers them. Results are plain
JSON values, typed as `TypedDict`s. Wire names, fields, routes and keys only ever grow.

    request      the base classes, which say what a request declares
    fields       the types that several requests share, with their limits
    routes       how a request is reached over HTTP
    validation   the check of types and limits
    catalogue    all requests, by wire name
"""
