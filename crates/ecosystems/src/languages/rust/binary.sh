#!/bin/sh
# Runs one test binary for cargo or nextest, or under the name `rustdoc` the doc tests of one
# crate, and records what happened in files whose names start with $record.
run=${DONEGATE_CARGO_RUN:-} runner=${DONEGATE_CARGO_RUNNER:-} binary=${1:-}

kind=other
case ${0##*/}:$binary in
  rustdoc:*)
    runner='' binary=${DONEGATE_RUSTDOC:-rustdoc}
    for word do [ "$word" != --test ] || kind=doc; done
    set -- "$binary" "$@"
    ;;
  *-????????????????) [ ! -f "$binary.d" ] || kind=binary ;;
esac

sources=''
[ "$kind" != binary ] || read -r sources <"$binary.d"

# Prints the names that the harness is to look for, and fails unless they are sure to keep every
# wanted test. An id has more than a name: a path, and for a doc test some words.
wanted() {
  root=${sources#*: }
  while IFS= read -r part || [ -n "$part" ]; do
    name=${part#*.rs::}
    if [ "$name" != "$part" ]; then
      name=${name%% (*}
      case $kind:$name in *: | doc:c | doc:cr | doc:cra*) return 1 ;; esac
    else
      case "$PWD/${root%%.rs*}.rs crate doc test" in *"${name%%:*}"*) return 1 ;; esac
    fi
    case $name in *[!A-Za-z0-9_:]* | [0-9]*) return 1 ;; esac
    echo "$name"
  done <"${0%/*}/filter"
}

only=''
if [ "$kind" != other ] && [ -s "${0%/*}/filter" ] && [ -z "${DONEGATE_INSIDE_TEST:-}" ]; then
  only=$(wanted) || only=''
fi

# A test that nextest started never gets here again, so this holds for this binary alone.
if [ "$kind" = binary ] && [ -n "${NEXTEST:-}" ]; then
  case " $* " in
    *' --list '*' --ignored '*) kind=ignored ;;
    *' --list '*)
      kind=other
      # shellcheck disable=SC2086 # One word for each name.
      [ -z "$only" ] || ! LC_ALL=C grep -qF 'RUST_TEST_THREADS is' "$binary" || set -- "$@" $only
      ;;
    *) kind=nextest ;;
  esac
fi

if [ "$kind" = other ] || [ -z "$run" ] || [ -n "${DONEGATE_INSIDE_TEST:-}" ]; then
  eval "exec $runner \"\$@\""
fi

# The tests see cargo's variables as the user set them.
export DONEGATE_INSIDE_TEST=1
unset RUSTDOC "$DONEGATE_CARGO_VARIABLE"
[ -z "$DONEGATE_RUSTDOC" ] || export RUSTDOC="$DONEGATE_RUSTDOC"
[ -z "$DONEGATE_CARGO_SETTING" ] || export "$DONEGATE_CARGO_VARIABLE=$DONEGATE_CARGO_SETTING"

number=$$
while [ -e "$run-$number.about" ]; do number=0$number; done
record=$run-$number
shift

start() { eval "$runner \"\$binary\" \"\$@\""; }

# Whether the binary has the standard harness, and that can log results apart from what tests
# print. Another harness may not take flags at all. The answer is kept for nextest's sake.
logs_results() {
  known=$run/${binary##*/}
  [ ! -e "$known.no" ] || return 1
  [ -s "$known" ] && return 0
  LC_ALL=C grep -qF 'RUST_TEST_THREADS is' "$binary" && echo 'harness libtest' >>"$record.about" &&
    start --logfile "$record.list" --list "$@" >/dev/null 2>&1 && [ -e "$record.list" ] &&
    echo yes >"$known" && return 0
  : >"$known.no"
  return 1
}

printf 'kind %s\nfolder %s\nbinary %s\nsources %s\n' \
  "$kind" "$PWD" "${binary##*/}" "${sources#*: }" >"$record.about"

kept=4000000 log=$record.log
case $kind in
  doc)
    previous=''
    for word do
      shift
      case $DONEGATE_CARGO_RUNNER:$word in
        # Dots name no test.
        *:--quiet | *:-q) word=--format=pretty ;;
        # Given any runner, rustdoc runs the examples of a crate in one process.
        :--test-runtool | :--runtool | :"${0%/*}/binary.sh") continue ;;
      esac
      # The command may choose its tests too, and a second name would add to those.
      case $previous:$word in --test-args:[!-]* | *:--test-args=[!-]* | *--exact) only='' ;; esac
      previous=$word
      set -- "$@" "$word"
    done
    for name in $only; do set -- "$@" --test-args "$name"; done
    ;;
  nextest)
    kept=32768 previous=''
    for word do
      [ "$previous" != --exact ] || printf 'test %s\n' "$word" >>"$record.about"
      previous=$word
    done
    # One record for each test is many already, so the log's one line goes into it.
    if logs_results "$@"; then
      log=$run/$number.log
      : >"$log"
      set -- --logfile "$log" "$@"
    fi
    ;;
  binary)
    rm -f "$run/${binary##*/}"
    for word do case $word in [!-]* | --exact) only='' ;; esac; done
    # shellcheck disable=SC2086 # One word for each name.
    if logs_results "$@" $only; then
      start --logfile "$record.ignored" --list --ignored >/dev/null 2>&1
      set -- --logfile "$log" "$@" $only
    fi
    ;;
esac

# Files, not pipes: a server that a test leaves behind would hold a pipe open.
start "$@" >>"$run/$number.out" 2>>"$run/$number.err"
status=$?
cat "$run/$number.out"
# shellcheck disable=SC2016 # The backticks are libtest's.
sed '1s/^warning: `--logfile` is deprecated//' "$run/$number.err" >&2
if [ "$status" != 0 ] || [ ! -s "$log" ]; then
  tail -q -c "$kept" "$run/$number.out" "$run/$number.err" >"$record.output"
fi
: >"$run/$number.out"
: >"$run/$number.err"
if [ "$kind" = nextest ] && [ -e "$log" ]; then
  read -r logged <"$log"
  printf 'logged %s\n' "${logged:-nothing}" >>"$record.about"
fi
echo "status $status" >>"$record.about"
exit "$status"
