"""A ProxyCommand for ssh: joins standard input and output to `ADDRESS PORT`."""

import os
import select
import socket
import sys

if __name__ == "__main__":
    try:
        with socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=2) as far:
            far.settimeout(None)
            while True:
                source = select.select([0, far.fileno()], [], [])[0][0]
                if not (data := os.read(source, 65536)):
                    break
                if source == 0:
                    far.sendall(data)
                else:
                    sys.stdout.buffer.write(data)
                    sys.stdout.buffer.flush()
    except OSError as error:
        sys.exit(str(error))
