# shellcheck shell=sh
# Stands in for bun and for deno, which load nothing from NODE_OPTIONS.
[ -z "${DONEGATE_INSIDE_TEST-}" ] || exec "$DONEGATE_REAL" "$@"

# The options keep the project's settings and its `.env` from applying to the script too.
own=$DONEGATE_FOLDER/node_modules/donegate
case "${DONEGATE_REAL##*/} $* " in
  "bun test "* | "bun -"*" test "*)
    set -- --cwd="$own" "$own/runtime.mjs" bun "$0" "$DONEGATE_REAL" "$PWD" "$@" ;;
  "deno test "* | "deno -"*" test "* | "deno task "*)
    set -- run -qA --no-config --no-lock "$own/runtime.mjs" deno "$0" "$DONEGATE_REAL" "$PWD" "$@" ;;
esac
exec "$DONEGATE_REAL" "$@"
