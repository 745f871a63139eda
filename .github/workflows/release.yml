name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build against an older glibc than the runner's
        run: >-
          docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/source" --workdir /source
          rust:1.95-bookworm cargo build --profile packaged --locked
      - run: scripts/package target/packaged/donegate
      - name: Require that the files run on Ubuntu 22.04, which has glibc 2.35
        run: ls target/dist/*-manylinux_2_3[0-5]_*.whl
      - run: scripts/test-packages deb
      - name: Test the files that load no AppArmor profile
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/test-packages pipx uvx archive
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.os }}
          path: target/dist/donegate*

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum donegate* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes donegate* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
