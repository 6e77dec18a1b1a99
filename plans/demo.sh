#!/bin/sh
# What `make demo` runs: the nightly ETL, with all state and output in a new scratch folder.
set -eu
plans=$(dirname "$0")
scratch=$(mktemp -d "${TMPDIR:-/tmp}/wloadctl-demo.XXXXXX")
export WLOADCTL_HOME="$scratch/home"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

echo 'A night of ETL. On purpose, `rates` fails once and is retried, and the optional `weather` fails and is ignored.'
show wloadctl load "$plans/nightly_etl.xml"
show wloadctl var set nightly_etl OUT "$scratch/out"
show wloadctl run nightly_etl
show wloadctl logs nightly_etl report

printf '[web]\nlisten = "127.0.0.1:8750"\n' > "$WLOADCTL_HOME/wloadctl.toml"
cat <<END

The warehouse and the report are in $scratch/out. Nothing is left running.
The web monitor is turned on by [web] with listen = "127.0.0.1:8750" in $WLOADCTL_HOME/wloadctl.toml.
To see this run there:

    export WLOADCTL_HOME="$WLOADCTL_HOME" PATH="$(dirname "$(command -v wloadctl)"):\$PATH"
    wloadctl daemon start
    wloadctl web

When you have seen enough:

    wloadctl daemon stop
    rm -r "$scratch"
END
