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

# write FILE: from standard input. Nobody sees half a file.
write() {
    cat > "$scratch/$$"
    mv "$scratch/$$" "$day/$1"
    echo "wrote $(wc -l < "$day/$1") lines to $day/$1"
}

case $1 in
deliver)
    rows 300 | write inbox/clearing.csv
    rows 800 | write inbox/cards.csv
    ;;
extract)
    case $2 in
    accounts) rows 50 | write tables/accounts.csv ;;
    transfers) rows 500 | write tables/transfers.csv ;;
    loans) rows 20 | write tables/loans.csv ;;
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
    write ledger/payments.csv < "$scratch/entries"
    ;;
interest)
    awk -F, '{ due = int($2 / 200); print $1 "," (0 - due); print "interest," due }' "$day/tables/loans.csv" > "$scratch/entries"
    write ledger/interest.csv < "$scratch/entries"
    ;;
balance)
    awk -F, '{ sum += $2 } END { print NR " entries, out of balance by " sum " cents"; exit sum != 0 }' "$day"/ledger/*.csv
    ;;
tidy)
    # Only scratch files go: a resume needs the inbox and the tables.
    rm -r "$scratch"
    ;;
esac
