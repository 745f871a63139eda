# shellcheck shell=sh disable=SC2154
# Runs Maven, and takes the reports of Surefire and Failsafe. `.mavenrc` hands over to this, since
# `mvn` and `./mvnw` both read that file.

unset DONEGATE_MAVEN
goals='' may_narrow=true
for word do
  case $word in
    -v | --version | -h | --help | -DskipTests | -DskipTests=true | -Dmaven.test.skip | -Dmaven.test.skip=true)
      exec "$DONEGATE_REAL" "$@"
      ;;
    -Dtest=*) may_narrow=false ;;
    -*) ;;
    test | surefire:test | surefire:test@*) goals=tests ;;
    package | verify | install | deploy | *integration-test*) goals=tests may_narrow=false ;;
    *) goals=${goals:-others} ;;
  esac
done
[ "$goals" != others ] || exec "$DONEGATE_REAL" "$@"

if [ -n "${DONEGATE_CLASSES:-}" ] && [ -n "$goals" ] && $may_narrow; then
  set -- "$@" "-Dtest=$DONEGATE_CLASSES" -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false
fi

begin
# Otherwise Maven leaves out every module that depends on one with a failing test.
record "$@" -Dmaven.test.failure.ignore=true

# Older reports are no evidence, nor are those among the tests' own data.
find "$DONEGATE_ROOT" \( -name .git -o -name node_modules -o -name test-classes -o -path '*/target/it' \) \
  -prune -o -type f -name 'TEST-*.xml' -newer "$run" -exec grep -l surefire {} + | sort | collect

has_said() { grep -Eq "$1" "$run.output"; }
broken() { grep -E 'ERROR|FATAL' "$run.output" >"$run.error"; }
if has_said 'forked VM terminated without properly saying goodbye|There was a timeout'; then
  : >"$run.cut"
  status=1
elif [ "$status" != 0 ] && [ -e "$DONEGATE_FOLDER/controls" ] &&
  has_said 'Failed to execute goal [^ ]*(spotless|checkstyle|pmd|fmt|format|ktlint|detekt)'; then
  # The linter may object to the controls. Without their results, the verifier tries without them.
  rm -f "$run".*.xml
elif [ ! -e "$run.1.xml" ] && [ "$status" = 0 ]; then
  forget
elif [ ! -e "$run.1.xml" ]; then
  if [ -n "$(find "$DONEGATE_ROOT" -path '*/src/test' -print -quit)" ]; then broken; else forget; fi
elif has_said 'Failed to execute goal.*(:(compile|testCompile|test-compile)[^-a-zA-Z]|Could not resolve)'; then
  broken
elif [ "$status" = 0 ] && grep -Eq '^ *<(failure|error)[ />]' "$run".*.xml; then
  echo 'The build went on after failing tests, and has failed.' >&2
  status=1
fi
exit "$status"
