# Runs the plan storage.toml, checks the logs in logs/ on four runners, and merges them into one verdict.
# Copy it to .github/workflows/, and set the repository variable
# STAMPEDE_REPOSITORY to the OWNER/NAME of your clone of Stampede.
name: stampede

on: [push, pull_request]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.STAMPEDE_REPOSITORY }}
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make build
      - uses: actions/upload-artifact@v4
        with:
          name: stampede
          path: bin/stampede

  record:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: stampede
          path: ${{ runner.temp }}
      - run: sudo apt-get update && sudo apt-get install -y qemu-system-common fuse3
      - name: Record and check, with power cuts and snapshots
        run: |
          chmod +x "$RUNNER_TEMP/stampede"
          "$RUNNER_TEMP/stampede" run --plan storage.toml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run
          overwrite: true
          path: out

  check:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: stampede
          path: ${{ runner.temp }}
      - name: Check one shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          chmod +x "$RUNNER_TEMP/stampede"
          "$RUNNER_TEMP/stampede" check logs --shard "$SHARD/$SHARDS" --json --keep out/kept > "shard-$SHARD.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          overwrite: true
          path: |
            shard-${{ matrix.shard }}.json
            out/kept

  # Require this job, and record. It runs even if a shard failed, and fails if one is missing.
  verdict:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: "{stampede,shard-*}"
          merge-multiple: true
      - run: |
          chmod +x stampede
          ./stampede merge shard-*.json --html out/report --junit out/junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          overwrite: true
          path: out
