name: Release

# A tag such as v0.2.0 makes a draft release, with a wheel and a bare program for each system.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: 2_28
          args: --release --out dist
      - name: Try the wheel outside the checkout
        run: |
          python -m pip install dist/*.whl
          cd "$RUNNER_TEMP"
          python -m harmonyrun demo --no-view
          python -m harmonyrun sql "SELECT * FROM failure_groups" --from demo-trajectories
      - name: Pack the program alone
        env:
          NAME: harmonyrun-${{ matrix.target }}
        run: |
          python -m zipfile -e dist/*.whl unpacked
          mkdir "$NAME" packed
          cp unpacked/*.data/scripts/harmonyrun* LICENSE agent/simulator/fonts/OFL.txt README.md README.zh.md "$NAME"
          chmod +x "$NAME"/harmonyrun*
          tar -czf "packed/$NAME.tar.gz" "$NAME"
          cp dist/*.whl packed
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: packed

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.whl *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes -- *
