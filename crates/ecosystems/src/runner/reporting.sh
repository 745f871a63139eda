# shellcheck shell=sh disable=SC2034
# What every shim of a reporting runner starts with.

# A runner that a test starts leaves no report.
[ -z "${DONEGATE_INSIDE_TEST:-}" ] || exec "$DONEGATE_REAL" "$@"

# Notes that the runner starts, and sets `run` to how the names of its reports must begin.
begin() {
  run=$(mktemp "$DONEGATE_REPORTS/$(date +%s%N)XXXX") || exit 1
  pwd >"$run"
}

# Runs the real program, shows and keeps what it prints, and sets `status`.
record() {
  { DONEGATE_INSIDE_TEST=1 "$DONEGATE_REAL" "$@" 2>&1; echo "$?" >"$run.status"; } | tee "$run.output"
  read -r status <"$run.status" || status=1
}

# Takes back `begin`, for a start that turned out to have nothing to do with tests.
forget() {
  rm -f "$run" "$run".*
}

# Takes the files that are named on standard input as reports.
collect() {
  number=0
  while IFS= read -r report; do
    number=$((number + 1))
    cp "$report" "$run.$number.xml"
  done
}
