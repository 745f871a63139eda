# shellcheck shell=sh disable=SC2154
# Runs a program of GoogleTest or Catch2, and has it write a report.

theirs=${GTEST_OUTPUT:-} has_reporter=false
for word do
  case $DONEGATE_KIND:$word in
    *:--gtest_list_tests* | *:--help | *:-h | catch*:--list-* | catch*:-[lt?] | catch*:--libidentify | \
      catch2:-[ro] | catch2:--reporter* | catch2:--out*)
      exec "$DONEGATE_REAL" "$@"
      ;;
    gtest:--gtest_output=*) theirs=${word#*=} ;;
    catch3:-r | catch3:--reporter*) has_reporter=true ;;
  esac
done
case $DONEGATE_KIND:$theirs in
  gtest:xml:*[!/] | gtest: | catch*) ;;
  *) exec "$DONEGATE_REAL" "$@" ;;
esac

if [ -n "${DONEGATE_CTEST:-}" ]; then
  run=$(mktemp "$DONEGATE_CTEST.XXXXXXXX") || exit 1
  # CTest keeps this line, which ties its test to these reports.
  echo "[report ${run##*/}]"
  unset DONEGATE_CTEST
else
  begin
fi

case $DONEGATE_KIND in
  gtest)
    # The command's own flags overrule these.
    export GTEST_FAIL_FAST=0 GTEST_OUTPUT="${theirs:-xml:$run.gtest}"
    [ -z "${DONEGATE_GTEST_FILTER:-}" ] || export GTEST_FILTER="${GTEST_FILTER:-$DONEGATE_GTEST_FILTER}"
    [ -z "$theirs" ] || rm -f "${theirs#xml:}"
    record "$@"
    [ ! -f "${theirs#xml:}" ] || cp "${theirs#xml:}" "$run.gtest"
    ;;
  catch3)
    $has_reporter || set -- "$@" --reporter console
    record "$@" --reporter "xml::out=$run.catch"
    ;;
  catch2)
    # This version has one reporter at a time.
    record "$@" --reporter xml --out "$run.catch"
    if grep -qs '</Catch>' "$run.catch"; then
      if [ "$status" = 0 ]; then echo 'All tests passed'; else cat "$run.catch"; fi
    fi
    ;;
esac
# A `main` of the project's own may keep its arguments from Catch2.
if [ ! -e "$run.catch" ] && grep -Eq '^(All tests passed \(|test cases: )' "$run.output"; then forget; fi
exit "$status"
