# Writes one total in cents: of an hour from the landed files, of a day from its hours, or of a month from its days.
set -eu
mkdir -p landed hours days months

total() { awk '{ sum += $1 } END { print sum + 0 }' "$@"; }

case $1 in
hour)
    # It is filed under its start, so the run at midnight completes the day before.
    cents=$(find landed -name '*.csv' -exec awk -F, -v from="$FROM" -v to="$TO" '$1 >= from && $1 < to { print $2 }' {} +)
    echo "$cents" | total > "hours/$FROM"
    ;;
day) total "hours/$2"* > "days/$2" ;;
month) total "days/$2"* > "months/$2" ;;
esac
