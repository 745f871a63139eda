# shellcheck shell=sh disable=SC2154
# Stands in for ctest, and has it write a report.

folder=. theirs='' previous=''
for word do
  case $word in
    -N | --show-only* | --version | --help* | -h | --print-labels | --list-presets | -S | -SP | --script* | \
      --build-and-test | --launch | -T | --test-action | -D | --dashboard | -M | --test-model)
      exec "$DONEGATE_REAL" "$@"
      ;;
  esac
  case $previous in
    --test-dir) folder=$word ;;
    --output-junit) theirs=$word ;;
  esac
  previous=$word
done
"$DONEGATE_REAL" --help | grep -q -e --output-junit || exec "$DONEGATE_REAL" "$@"

for word do
  shift
  [ "$word" = --stop-on-failure ] || set -- "$@" "$word"
done

begin
"$DONEGATE_REAL" "$@" --show-only=json-v1 >"$run.listing" 2>/dev/null
# These may have been built earlier, or by a compiler that does not look for its linker on PATH.
sed -n '/"command" : *$/{n;n;s/^ *"\(.*\)",\{0,1\} *$/\1/p;}' "$run.listing" | sort -u |
  while IFS= read -r program; do "$DONEGATE_FOLDER/wrap.sh" "$program"; done

export DONEGATE_CTEST="$run" DONEGATE_ASSERTS="$run.asserts"
record "$@" --output-junit "$run.ctest"
[ -z "$theirs" ] || (cd "$folder" && mkdir -p "$(dirname "$theirs")" && cp "$run.ctest" "$theirs")
[ -e "$run.ctest" ] || [ "$status" != 0 ] || forget
exit "$status"
