#!/bin/sh
# MariaDB or MySQL, whichever is installed, with no durability and no passwords.
set -eu
PATH=$PATH:/usr/sbin:/usr/libexec
server=$(command -v mariadbd || command -v mysqld) ||
  { echo "Neither MariaDB's nor MySQL's server is installed" >&2 && exit 127; }
set -- "$1" --no-defaults --datadir="$SERVICE_DATA" --innodb-log-file-size=8M --innodb-use-native-aio=0
step=$1 && shift
case $step in
  prepare)
    if install=$(command -v mariadb-install-db); then
      "$install" "$@" --skip-test-db --auth-root-authentication-method=normal
    else
      "$server" "$@" --initialize-insecure
    fi
    ;;
  start)
    printf '%s;\n' "CREATE DATABASE IF NOT EXISTS \`$SERVICE_DATABASE\`" >"$SERVICE_DATA.sql"
    exec "$server" "$@" --port="$SERVICE_PORT" --bind-address=127.0.0.1 --socket="$SERVICE_DATA.sock" \
      --init-file="$SERVICE_DATA.sql" --skip-grant-tables --skip-networking=0 \
      --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0
    ;;
  ready)
    "$(command -v mariadb-admin || command -v mysqladmin)" --no-defaults --protocol=tcp \
      --host=127.0.0.1 --port="$SERVICE_PORT" ping
    ;;
esac
