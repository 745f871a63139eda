name: Presets

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  presets:
    strategy:
      fail-fast: false
      matrix:
        # The newest versions show a change in an agent before its users meet it.
        versions: [pinned, latest]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # The tests give an agent only the system's PATH.
      - run: sudo install "$(command -v node)" /usr/bin/node
      - run: scripts/test-presets
        env:
          DONEGATE_TEST_VERSIONS: ${{ matrix.versions }}
