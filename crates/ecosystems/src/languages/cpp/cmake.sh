# shellcheck shell=sh disable=SC2154
# Stands in for cmake, so that tests which do not compile are a load error.

if [ "${1:-}" != --build ] || [ ! -f "${2:-}/CTestTestfile.cmake" ]; then exec "$DONEGATE_REAL" "$@"; fi

# Not `record`: a target may run the tests, and those must report.
begin
{ "$DONEGATE_REAL" "$@" 2>&1; echo "$?" >"$run.status"; } | tee "$run.output"
read -r status <"$run.status" || status=1
if [ "$status" = 0 ] || ! grep -E -A 3 ':[0-9]+:[0-9]+: (fatal )?error:|undefined reference|CMake Error' "$run.output" >"$run.error"; then
  forget
fi
exit "$status"
