"""Bounds that keep any plan from exhausting the daemon's stack, memory or time. Includes count towards each."""

from wloadctl.errors import Refusal

MAX_BYTES = 64 * 2**20
MAX_NODES = 200_000
MAX_LEANS = 10_000_000  # names in `lean`, which copies multiply
MAX_KEY_BYTES = 2000  # in a file's path or a node's whole name, each of which is a key on PostgreSQL
MAX_EVENT_NAME = 500  # characters, which even at four bytes each fit a key on PostgreSQL
MAX_DEPTH = 100
MAX_ELEMENTS = 2_000_000  # a short element needs some 20 times its bytes in memory, so size alone bounds too little
MAX_VARIABLES = 1000  # in one node's own `env` and `mount`
MAX_EXPANSION = 256 * 2**20  # bytes of commands and environments, with what they inherit written out

_SPLIT = "split it into plans joined by <flow>"
TOO_LARGE = f"the plan is larger than {MAX_BYTES >> 20} MiB; {_SPLIT}"
TOO_MANY_NODES = f"the plan has more than {MAX_NODES:,} nodes; {_SPLIT}"
TOO_MANY_LEANS = (
    f"with those of each copy, the plan has more than {MAX_LEANS:,} names in <lean>; "
    "move the <lean> from inside the copies to the node that fans out"
)
TOO_DEEP = f"nodes are nested more than {MAX_DEPTH} levels deep; flatten the plan"
TOO_LONG_EVENT = f"an event's name has at most {MAX_EVENT_NAME} characters, and this has more; shorten it"
TOO_MANY_ELEMENTS = f"the plan has more than {MAX_ELEMENTS:,} elements; {_SPLIT}"
TOO_MANY_VARIABLES = (
    f"one node has more than {MAX_VARIABLES:,} <env> or <mount>; move them into a file that the job reads"
)
TOO_EXPANDED = (
    f"with inherited env and exppara written out, the plan is larger than {MAX_EXPANSION >> 20} MiB; "
    "move that text into a file that the jobs read"
)


def check_event_name(name: str) -> None:
    if len(name) > MAX_EVENT_NAME:
        raise Refusal(TOO_LONG_EVENT)
