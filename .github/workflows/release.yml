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
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/package
        env:
          DONEGATE_RELEASE: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      - name: Require that the tag names this version, since the Action and binstall rely on that
        if: github.ref_type == 'tag'
        run: ls "target/dist/donegate-${GITHUB_REF_NAME#v}-$(uname -m)-linux.tar.gz"
      - name: Require that the files need no newer glibc than 2.17, and start on it
        run: |
          ls target/dist/*-manylinux_2_17_*.whl
          mkdir target/release-files && tar -C target/release-files -xzf target/dist/*-linux.tar.gz
          docker run --rm --volume "$PWD/target/release-files:/release:ro" \
            "quay.io/pypa/manylinux2014_$(uname -m)" /release/bin/donegate --version
      - run: scripts/test-packages deb
      - name: Test the files that load no AppArmor profile
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/test-packages pipx uvx archive script
      - name: Build the image, and run the demo in it
        run: |
          docker build --file packaging/Dockerfile --build-context release=target/release-files --tag donegate .
          docker run --rm --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
            --security-opt systempaths=unconfined donegate demo
          docker save --output "target/dist/image-$(uname -m).tar" donegate
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.os }}
          path: |
            target/dist/*
            !target/dist/SHA256SUMS

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      # Each build has the files that fit every processor, and a later copy replaces an earlier one.
      - run: for folder in built/*; do cp "$folder"/* .; done
      - name: Push one image for both processors
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          for machine in x86_64 aarch64; do
            docker load --input "image-$machine.tar"
            docker tag donegate "$image-$machine"
            docker push "$image-$machine"
          done
          docker buildx imagetools create --tag "$image" "$image-x86_64" "$image-aarch64"
        env:
          GH_TOKEN: ${{ github.token }}
      - run: |
          files=(donegate* devcontainer* install.sh)
          sha256sum "${files[@]}" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes "${files[@]}" SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
