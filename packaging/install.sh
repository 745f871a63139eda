#!/bin/sh
# Downloads a release of donegate, checks it against the release's SHA256SUMS, and installs it.
set -eu

# A release's own copy of this script has its address here.
release=

usage="Usage: install.sh [--prefix DIR] [--release URL] [--sha256 CHECKSUM]
  --prefix   Where bin/ and share/ go [default: /usr/local for root, else ~/.local]
  --release  The folder that has the release's files
  --sha256   The checksum that the archive must have, from a source that you trust"

fail() {
  printf 'install.sh: %s\n' "$1" >&2
  exit 1
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --proto-redir =https --retry 3 --output "$work/$1" "$release/$1"
  elif command -v wget >/dev/null; then
    wget -q -O "$work/$1" "$release/$1"
  else
    fail "this needs curl or wget."
  fi || fail "cannot download $release/$1"
}

# In a function, so that a download of this script that is cut short does nothing.
main() {
  prefix='' pinned=''
  while [ $# -gt 0 ]; do
    case $1:$# in
      -h:* | --help:*) echo "$usage" && return ;;
      *:1) fail "$usage" ;;
      --prefix:*) prefix=$2 ;;
      --release:*) release=${2%/} ;;
      --sha256:*) pinned=$(printf %s "${2:?is empty}" | tr A-F a-f) ;;
      *) fail "$usage" ;;
    esac
    shift 2
  done
  [ -n "$release" ] || fail "name the release's folder with --release."
  [ "$(uname -s)" = Linux ] || fail "donegate needs Linux. Use its image or its dev container feature."
  if [ -z "$prefix" ]; then
    if [ "$(id -u)" = 0 ]; then prefix=/usr/local; else prefix=$HOME/.local; fi
  fi

  # Beside its destination, since /tmp may forbid running programs, and so that a rename installs it.
  mkdir -p "$prefix/bin" || fail "cannot write to $prefix. Choose another --prefix."
  work=$(mktemp -d "$prefix/bin/.donegate-XXXXXX") || fail "cannot write to $prefix. Choose another --prefix."
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM

  download SHA256SUMS
  machine=$(uname -m)
  listed=$(tr -d '\r' <"$work/SHA256SUMS" |
    grep -E -m1 "^[0-9a-f]{64} [ *]donegate-[0-9A-Za-z.+-]+-$machine-linux\.tar\.gz\$") ||
    fail "the release has no archive for $machine. Build donegate from source."
  archive=${listed##*[ *]}
  download "$archive"
  found=$(sha256sum <"$work/$archive" | cut -c1-64)
  for expected in "${listed%% *}" ${pinned:+"$pinned"}; do
    [ "$found" = "$expected" ] || fail "$archive has the checksum $found, not $expected. Nothing was installed."
  done

  tar -C "$work" -xzof "$work/$archive"
  version=$("$work/bin/donegate" --version) || fail "the program does not start here. It needs glibc."
  cp -R "$work/share" "$prefix/"
  mv -f "$work/bin/donegate" "$prefix/bin/donegate"
  echo "Installed $version as $prefix/bin/donegate. Next: donegate doctor"
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) echo "Add $prefix/bin to PATH." ;;
  esac
}

main "$@"
