#!/bin/sh
# Runs a Harbor task's tests, and exits with 0 if they give the full reward.
# Their own paths cannot be made in a sandbox, so they were rewritten to these.
root=/tmp/harbor
mkdir -p "$root/logs/verifier" "$root/logs/agent" "$root/logs/artifacts" || exit 2
ln -s "$PWD" "$root/work" && ln -s "$PWD/.harbor/tests" "$root/tests" || exit 2

bash "$root/tests/test.sh"

cd "$root/logs/verifier" || exit 2
if [ -f reward.json ]; then
  tr -d ' \t\r\n{}' <reward.json | tr , '\n' | awk -F: '
    $1 == "\"reward\"" { named = 1; reward = $NF + 0 }
    NR == 1 || $NF + 0 < least { least = $NF + 0 }
    END { exit !((named ? reward : least) >= 1) }'
elif [ -f reward.txt ]; then
  awk 'NR == 1 { reward = $1 + 0 } END { exit !(reward >= 1) }' reward.txt
else
  echo "The tests wrote no reward." >&2
  exit 1
fi
