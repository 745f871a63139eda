name: Action

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: mkdir "$RUNNER_TEMP/project" && echo 'test -e done' > "$RUNNER_TEMP/project/test.sh"
      - id: donegate
        uses: ./
        with:
          version: source
          command: run
          goal: Make the test pass.
          verify: sh test.sh
          settings: agent.command=touch done
          directory: ${{ runner.temp }}/project
      - run: test "$STATUS" = verified
        env:
          STATUS: ${{ steps.donegate.outputs.status }}
