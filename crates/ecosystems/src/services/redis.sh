#!/bin/sh
# Redis or Valkey, whichever is installed, in memory only.
set -eu
server=$(command -v redis-server || command -v valkey-server) ||
  { echo "Neither Redis's nor Valkey's server is installed" >&2 && exit 127; }
case $1 in
  prepare) mkdir "$SERVICE_DATA" ;;
  start) exec "$server" --port "$SERVICE_PORT" --dir "$SERVICE_DATA" --save '' --appendonly no ;;
  ready) "${server%-server}-cli" -p "$SERVICE_PORT" ping | grep -q PONG ;;
esac
