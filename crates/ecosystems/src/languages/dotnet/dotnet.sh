# shellcheck shell=sh disable=SC2154
# Stands in for dotnet, and has `dotnet test` write TRX reports.

[ "${1:-}" = test ] || exec "$DONEGATE_REAL" "$@"
for word do
  case $word in -t | --list-tests | -h | --help) exec "$DONEGATE_REAL" "$@" ;; esac
done
# That platform refuses `--logger`.
! grep -qs Microsoft.Testing.Platform global.json "$DONEGATE_ROOT/global.json" || exec "$DONEGATE_REAL" "$@"

begin
shift
# With a logger of the command's own, the tests would be reported twice.
case " $* " in
  *[\ :=]trx[\ \;]*) record test "$@" ;;
  *) record test --logger trx "$@" ;;
esac
# Older reports are no evidence, nor are those among the tests' own data.
find "$DONEGATE_ROOT" \( -name .git -o -name node_modules -o -name bin \) -prune -o \
  -type f -name '*.trx' -newer "$run" -print | sort | collect

if [ "$status" != 0 ]; then
  grep -E ': error [A-Z]+[0-9]+' "$run.output" >"$run.error" || rm "$run.error"
elif [ ! -e "$run.1.xml" ]; then
  forget
fi
exit "$status"
