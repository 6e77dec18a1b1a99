#!/bin/sh
# The steps of bank_close.xml, on made-up data. Each line of a file is `account,cents`.
set -eu
case $OUT in "~"/*) OUT=$HOME/${OUT#??} ;; esac
day=$OUT/$WLOADCTL_RUNDATE
scratch=$day/scratch
mkdir -p "$day/inbox" "$day/tables" "$day/ledger" "$scratch"

# rows COUNT: that many lines, always the same for a date.
rows() {
    awk -v count="$1" -v date="$WLOADCTL_RUNDATE" \
        'BEGIN { for (n = 1; n <= count; n++) print 1000 + n % 50 "," (date % 997 + 1) * n * 7919 % 90000 }'
}

# write FILE COMMAND…: what the command prints, if it succeeds. Nobody sees half a file.
write() {
    file=$day/$1
    shift
    "$@" > "$scratch/$$"
    mv "$scratch/$$" "$file"
    lines=$(wc -l < "$file")
    echo "wrote $lines lines to $file"
}

case $1 in
deliver)
    write inbox/clearing.csv rows 300
    write inbox/cards.csv rows 800
    ;;
extract)
    case $2 in
    accounts) write tables/accounts.csv rows 50 ;;
    transfers) write tables/transfers.csv rows 500 ;;
    loans) write tables/loans.csv rows 20 ;;
    chargebacks) echo "no chargebacks today"; exit 4 ;;
    *) echo "the core system has no table $2" >&2; exit 8 ;;
    esac
    ;;
post)
    if [ "$2" = Y ]; then rm -f "$OUT/ledger.lock"; fi
    if [ -e "$OUT/ledger.lock" ]; then
        echo "the ledger is locked; if nothing is posting, remove $OUT/ledger.lock or set UNLOCK to Y" >&2
        exit 1
    fi
    awk -F, '{ print; print "settlement," (0 - $2) }' "$day"/inbox/*.csv "$day/tables/transfers.csv" > "$scratch/entries"
    write ledger/payments.csv cat "$scratch/entries"
    ;;
interest)
    awk -F, '{ due = int($2 / 200); print $1 "," (0 - due); print "interest," due }' "$day/tables/loans.csv" > "$scratch/entries"
    write ledger/interest.csv cat "$scratch/entries"
    ;;
balance)
    awk -F, '{ sum += $2 } END { print NR " entries, out of balance by " sum " cents"; exit sum != 0 }' "$day"/ledger/*.csv
    ;;
tidy)
    # Only scratch files go: a resume needs the inbox and the tables.
    rm -r "$scratch"
    ;;
esac
