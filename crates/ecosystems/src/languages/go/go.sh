# shellcheck shell=sh
# Stands in for go. Has `go test` write its events to a report, and prints them as it would have.

# A go that a test starts leaves no report.
[ -z "${DONEGATE_INSIDE_TEST:-}" ] || exec "$DONEGATE_REAL" "$@"

# Our flags go after `test`, and after a `-C` that must come first.
case ${1:-}:${2:-}:${3:-} in
  test:-C:* | -C:*:test) flags_at=3 ;;
  test:-C=* | -C=*:test:*) flags_at=2 ;;
  test:*) flags_at=1 ;;
  *) exec "$DONEGATE_REAL" "$@" ;;
esac

# Prints a pattern for the wanted tests, and fails unless `-run` is sure to keep them all.
wanted() {
  pattern=''
  while IFS= read -r part || [ -n "$part" ]; do
    name=${part#*::}
    name=${name%%/*}
    case $name in *[!A-Za-z0-9_]*) return 1 ;; Test* | Example* | Fuzz*) ;; *) return 1 ;; esac
    if [ "$part" = "${part#*::}" ]; then
      # A name alone may be a subtest's, which comes from a string or from a suite's method.
      grep -rqE --include='*_test.go' "(^func \(|[\"\`]).*$name" .
      [ $? = 1 ] || return 1
    fi
    pattern=${pattern:+$pattern|}$name
  done <"$DONEGATE_FOLDER/filter"
  [ -n "$pattern" ] && echo "$pattern${DONEGATE_CONTROLS:+"|^Test_($DONEGATE_CONTROLS)\$"}"
}

style=brief only=$(wanted)
for word in ${GOFLAGS:-} "$@"; do
  case -${word#-} in --*) word=${word#-} ;; esac
  case $word in
    -args) break ;;
    -c | -n | -h | -help | -list | -list=*) exec "$DONEGATE_REAL" "$@" ;;
    -run | -run=* | -test.run | -test.run=*) only='' ;;
    -json | -json=true) style=json ;;
    -v | -v=true | -test.v) [ "$style" = json ] || style=verbose ;;
  esac
done

place=0 previous=''
for word do
  shift
  place=$((place + 1))
  # The controls run whichever tests the command chooses.
  case $previous:$word in
    -run:?* | --run:?* | *:-run=?* | *:--run=?*)
      word=$word${DONEGATE_CONTROLS:+"|^Test_($DONEGATE_CONTROLS)\$"}
      ;;
  esac
  previous=$word
  set -- "$@" "$word"
  # A cached result is no evidence. The user's own `-count` comes later, and wins.
  [ "$place" != "$flags_at" ] || set -- "$@" -json -count=1 ${only:+"-run=$only"}
done

number=1
until (set -C && pwd >"$DONEGATE_REPORTS/$number.folder") 2>/dev/null; do
  [ -e "$DONEGATE_REPORTS/$number.folder" ] || exec "$DONEGATE_REAL" "$@"
  number=$((number + 1))
done
run=$DONEGATE_REPORTS/$number

{ DONEGATE_INSIDE_TEST=1 "$DONEGATE_REAL" "$@" 2>"$run.errors"; echo "$?" >"$run.status"; } |
  tee "$run.events" | LC_ALL=C awk -v style="$style" -f "$DONEGATE_FOLDER/print.awk"
cat "$run.errors" >&2
read -r status <"$run.status"
exit "${status:-1}"
