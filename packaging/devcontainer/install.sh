#!/bin/sh
# Runs as root while the dev container's image is built. `scripts/package` adds install-donegate.sh.
set -eu
if ! command -v git >/dev/null || ! command -v curl >/dev/null; then
  command -v apt-get >/dev/null || { echo "Add git and curl to the image first." >&2 && exit 1; }
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates curl git
fi
sh "$(dirname "$0")/install-donegate.sh" --prefix /usr/local
# The volume takes this mode. The user's id may change after the build, so no owner would be right.
install -d -m 1777 /var/lib/donegate
