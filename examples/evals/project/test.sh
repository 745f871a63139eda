#!/bin/sh
# Holds the function that is named to its cases, and stops at the first that fails.
# shellcheck source=/dev/null
. ./calc.sh
while read -r name a b want; do
  [ "$name" = "$1" ] || continue
  got=$("$name" "$a" "$b")
  [ "$got" = "$want" ] || { echo "$name $a $b gives $got, not $want"; exit 1; }
done <cases.txt
