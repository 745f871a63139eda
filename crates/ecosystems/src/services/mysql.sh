#!/bin/sh
# MariaDB or MySQL, whichever is installed, with no durability and no passwords.
set -eu
PATH=$PATH:/usr/sbin:/usr/libexec
server=$(command -v mariadbd || command -v mysqld) ||
  { echo "Neither MariaDB's nor MySQL's server is installed" >&2 && exit 127; }
step=$1
# Each server ignores the other's `--loose` options.
set -- --no-defaults --datadir="$SERVICE_DATA" --innodb-use-native-aio=0 \
  --loose-innodb-log-file-size=8M --loose-innodb-redo-log-capacity=8M
case $step in
  prepare)
    if install=$(command -v mariadb-install-db); then
      "$install" "$@" --skip-test-db --auth-root-authentication-method=normal
    else
      "$server" "$@" --initialize-insecure
    fi
    ;;
  start)
    printf '%s;\n' "CREATE DATABASE IF NOT EXISTS \`$SERVICE_DATABASE\`" \
      "CREATE USER IF NOT EXISTS '$SERVICE_USER'@localhost" \
      "GRANT ALL ON *.* TO '$SERVICE_USER'@localhost WITH GRANT OPTION" >"$SERVICE_DATA.sql"
    exec "$server" "$@" --port="$SERVICE_PORT" --bind-address=127.0.0.1 --socket="$SERVICE_DATA.sock" \
      --init-file="$SERVICE_DATA.sql" --loose-mysqlx=0 --skip-log-bin --performance-schema=0 \
      --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0
    ;;
  ready)
    "$(command -v mariadb || command -v mysql)" --no-defaults --protocol=tcp --host=127.0.0.1 \
      --port="$SERVICE_PORT" --user="$SERVICE_USER" --execute 'SELECT 1' "$SERVICE_DATABASE"
    ;;
esac
