# shellcheck shell=sh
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
