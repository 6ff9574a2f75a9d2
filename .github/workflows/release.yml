# docs/install.md describes the files that this makes.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    steps:
      - name: Install what .ci/run takes for granted
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends ca-certificates curl git openjdk-17-jdk-headless
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: |
          if ! grep --quiet --fixed-strings "project(Lodger VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt; then
            echo "The tag $GITHUB_REF_NAME is not the version in CMakeLists.txt." >&2
            exit 1
          fi
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
          generate-run-shell: false
      - run: .ci/run # which also leaves the wheels and archives in dist/
      - run: make kotlin KOTLIN_PRESETS="manylinux arm64 windows"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: desktop
          path: dist/lodger-*
          if-no-files-found: error

  android:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
          generate-run-shell: false
      - run: make aar
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: android
          path: dist/*.aar
          if-no-files-found: error

  # The build's own tests run Windows and Arm only in emulators.
  smoke-test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
        platform: [linux-x86_64, linux-aarch64, windows-x86_64]
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04, wheel: manylinux_2_28_x86_64 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm, wheel: manylinux_2_28_aarch64 }
          - { platform: windows-x86_64, runner: windows-2025, wheel: win_amd64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      PLATFORM: ${{ matrix.platform }}
      WHEEL: ${{ matrix.wheel }}
      PYTHONIOENCODING: utf-8
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          sparse-checkout: tools
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: desktop
          path: dist
      - name: Run the wheel
        run: |
          python -m pip install dist/*-"$WHEEL".whl
          lodger doctor
          python tools/readme_example.py
      - name: Run the archive, which downloads its own copy of the model
        run: |
          python -c 'import shutil, sys; shutil.unpack_archive(sys.argv[1], "unpacked")' dist/*-"$PLATFORM".*
          folders=(unpacked/*/bin)
          HF_HOME=unpacked/hub "${folders[0]}/lodger" run HuggingFaceTB/SmolLM2-135M-Instruct --quant q8_0 \
            --temperature 0 --max-tokens 16 "What is the capital of France?" </dev/null | tee reply.txt
          grep Paris reply.txt

  windows-from-source:
    needs: build
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: desktop
          path: dist
      - run: |
          rm dist/*-linux-*
          python -m pip install --verbose dist/*.tar.gz
          lodger doctor

  publish:
    if: github.ref_type == 'tag' && startsWith(github.ref_name, 'v')
    needs: [build, android, smoke-test, windows-from-source]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: "{desktop,android}"
          merge-multiple: true
      - name: Attach the files and their checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum lodger-* >SHA256SUMS
          if gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1; then
            gh release upload "$GITHUB_REF_NAME" lodger-* SHA256SUMS
          else
            gh release create "$GITHUB_REF_NAME" --verify-tag --title "Lodger ${GITHUB_REF_NAME#v}" --generate-notes \
              lodger-* SHA256SUMS
          fi
