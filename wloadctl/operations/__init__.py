"""Answers the requests of `wloadctl.contract`. Each subject's handlers are in the module of the same name as there.

Every request goes through `dispatcher`, whatever its source. A query reads the store on a thread, and so is answered
alike with or without a daemon. A command runs on the daemon's loop, and makes its change through its `Call`.

    admission    validates and authorises a request; a query with no daemon needs only this
    dispatcher   admits a request, answers a repeat from its receipt, and calls the handler
    handlers     the decorators that tie a handler to its request
    calls        how a change, its audit lines and its receipt go into one transaction
    context      the home, the configuration and the store
"""
