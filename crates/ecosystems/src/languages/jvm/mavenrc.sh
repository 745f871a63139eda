# shellcheck shell=sh
# `mvn` and `mvnw` read this first. `maven.sh` starts them again, without the variable.

if [ -n "${DONEGATE_MAVEN:-}" ] && [ -z "${DONEGATE_INSIDE_TEST:-}" ]; then
  [ ! -x "$0" ] || exec "$DONEGATE_MAVEN" "$(dirname "$0")/${0##*/}" "$@"
  exec "$DONEGATE_MAVEN" sh "$0" "$@"
fi
