#!/bin/sh
# PostgreSQL, with no durability and no passwords. Debian and Red Hat keep its programs off PATH.
set -eu
initdb=$(command -v initdb ||
  find /usr/lib/postgresql/*/bin /usr/pgsql-*/bin -name initdb 2>/dev/null | sort -V | tail -n 1)
[ -n "$initdb" ] || { echo "PostgreSQL's server is not installed" >&2 && exit 127; }
bin=$(dirname "$(readlink -f "$initdb")")
case $1 in
  prepare)
    "$bin/initdb" --pgdata "$SERVICE_DATA" --username "$SERVICE_USER" --auth trust --encoding UTF8 \
      --locale C.UTF-8 --wal-segsize 1 --no-sync
    [ "$SERVICE_DATABASE" = postgres ] ||
      echo "CREATE DATABASE \"$SERVICE_DATABASE\"" | "$bin/postgres" --single -F -D "$SERVICE_DATA" postgres
    ;;
  start)
    chmod 700 "$SERVICE_DATA"
    exec "$bin/postgres" -F -D "$SERVICE_DATA" -p "$SERVICE_PORT" -h localhost -k /tmp \
      -c full_page_writes=off -c synchronous_commit=off -c shared_buffers=32MB
    ;;
  ready) "$bin/pg_isready" --quiet --host 127.0.0.1 --port "$SERVICE_PORT" ;;
esac
