# shellcheck shell=sh
# Stands in for cargo. Puts `binary.sh` before every test binary and rustdoc, as their runner.

# A cargo that a test starts leaves no report.
[ -z "${DONEGATE_INSIDE_TEST:-}" ] || exec "$DONEGATE_REAL" "$@"

toolchain='' subcommand='' previous='' target=${CARGO_BUILD_TARGET:-}
place=0 runs_at=0 go_on=--no-fail-fast
for word do
  place=$((place + 1))
  case $previous:$word in
    *:--) break ;;
    --target:* | *:--target=*) target=${word#--target=} ;;
    --config:*runner* | *:--config=*runner*) exec "$DONEGATE_REAL" "$@" ;;
    --color:* | --config:* | -C:* | -Z:*) ;;
    *:--no-fail-fast | *:--fail-fast | *:--nff | *:--ff | *:--max-fail* | *:--no-run) go_on='' ;;
    :+*) toolchain=$word ;;
    *:-*) ;;
    *)
      case $runs_at:$subcommand:$word in 0::test | 0::t | 0:nextest:run | 0:nextest:r) runs_at=$place ;; esac
      subcommand=${subcommand:-$word}
      ;;
  esac
  previous=$word
done

# Any other subcommand may be an alias or a task runner that ends in `cargo test`.
case $subcommand in
  '' | b | bench | build | c | check | clippy | d | doc | fetch | fmt | install | metadata | miri)
    exec "$DONEGATE_REAL" "$@"
    ;;
esac

real() { "$DONEGATE_REAL" ${toolchain:+"$toolchain"} "$@"; }

[ -n "$target" ] || target=$(real -vV 2>/dev/null | sed -n 's/^host: //p')
variable=CARGO_TARGET_$(printf %s "$target" | tr '[:lower:].-' '[:upper:]__')_RUNNER
case $variable in CARGO_TARGET__RUNNER | *[!A-Z0-9_]*) exec "$DONEGATE_REAL" "$@" ;; esac

number=1
while [ -e "$DONEGATE_REPORTS/$number" ] || ! mkdir "$DONEGATE_REPORTS/$number" 2>/dev/null; do
  [ -e "$DONEGATE_REPORTS/$number" ] || exec "$DONEGATE_REAL" "$@"
  number=$((number + 1))
done
# A folder for what is not evidence, and the start of the name of each file that is.
run=$DONEGATE_REPORTS/$number

may_have_runner() {
  [ -z "$DONEGATE_CARGO_SETTING" ] || return 0
  folder=$PWD
  set -- "${CARGO_HOME:-${HOME:-}/.cargo}"/config*
  while set -- "$@" "$folder"/.cargo/config* && [ -n "$folder" ]; do folder=${folder%/*}; done
  grep -qs runner "$@"
}

# Only cargo can say which of the configured runners applies. It does so, quoted for a shell,
# when it builds a test that it does not run.
own_runner() {
  printf '[package]\nname="p"\nversion="0.0.0"\n[lib]\npath="p.rs"\n[workspace]\n' >"$run/Cargo.toml"
  : >"$run/p.rs"
  real test --no-run --verbose --offline --color never --target "$target" \
    --manifest-path "$run/Cargo.toml" --target-dir "$run/target" >"$run/asked" 2>&1 &&
    sed -n 's/^ *Executable .\(.*\) [^ ]*$/\1/p' "$run/asked"
}

if [ -z "${DONEGATE_CARGO_RUN:-}" ]; then
  DONEGATE_CARGO_SETTING=$(printenv "$variable")
  DONEGATE_CARGO_RUNNER=''
  if may_have_runner; then DONEGATE_CARGO_RUNNER=$(own_runner) || exec "$DONEGATE_REAL" "$@"; fi
  export DONEGATE_CARGO_SETTING DONEGATE_CARGO_RUNNER DONEGATE_RUSTDOC="${RUSTDOC:-}"
fi
export DONEGATE_CARGO_RUN="$run" DONEGATE_CARGO_VARIABLE="$variable"
export "$variable=$DONEGATE_FOLDER/binary.sh" RUSTDOC="$DONEGATE_FOLDER/rustdoc"
[ "$runs_at" != 0 ] || exec "$DONEGATE_REAL" "$@"

place=0
for word do
  shift
  place=$((place + 1))
  set -- "$@" "$word"
  [ "$place" != "$runs_at" ] || set -- "$@" ${go_on:+"$go_on"}
done

: >"$run.status"
{ { "$DONEGATE_REAL" "$@" 2>&1 >&3 3>&-; echo "$?" >"$run.status"; } | tee "$run/errors" >&2; } 3>&1
read -r status <"$run.status"
[ "$status" = 0 ] || grep -A 200 -E '^(.\[[0-9;]*m)*error' "$run/errors" | head -c 65536 >"$run.errors"
exit "${status:-1}"
