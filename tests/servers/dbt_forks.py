"""Runs the real dbt in forks of one Python that has imported it, which is most of what a small project costs.

It is run by dbt's own Python. `serve SOCKET` is that one Python, and ends with its input. `call SOCKET WORDS` stands
for `dbt WORDS`, and hands a fork its folder, its environment and its standard streams.
"""

import atexit
import gc
import json
import os
import select
import signal
import socket
import sys


def call(path, *words):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(path)
        socket.send_fds(link, [b"c"], [0, 1, 2])
        link.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        sys.exit(int(link.makefile().read() or 2))  # as dbt exits on an error that it did not expect


def be_dbt(cli, link):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for target, source in enumerate(socket.recv_fds(link, 1, 3)[1]):
        os.dup2(source, target)
    words, folder, environment = json.loads(link.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["dbt", *words]
    try:
        cli()
    except SystemExit as ending:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        link.sendall(b"%d" % (ending.code or 0))


def serve(path):
    gc.disable()  # no fork lives long enough to need it
    from dbt.cli.main import cli

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the forks
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as link:
                if not os.fork():
                    try:
                        be_dbt(cli, link)
                    finally:
                        os._exit(0)


if __name__ == "__main__":
    {"call": call, "serve": serve}[sys.argv[1]](*sys.argv[2:])
