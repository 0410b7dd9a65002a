# Hunts on four runners every night, and fails only on a bug that known/ lacks.
# To accept tonight's bugs, commit the artifact "found" as known/.
# Set the repository variable STAMPEDE_REPOSITORY to the OWNER/NAME of your clone of Stampede.
name: hunt

on:
  schedule:
    - cron: "0 1 * * *"

permissions:
  contents: read

jobs:
  hunt:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.STAMPEDE_REPOSITORY }}
          path: stampede
      - uses: actions/setup-go@v6
        with:
          go-version-file: stampede/go.mod
      - run: make -C stampede build && stampede/scripts/need.sh qemu-nbd fuse
      - name: Hunt one shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # The last job gives the verdict.
        run: stampede/bin/stampede hunt qemu/qcow2 --time 4h --shard "$SHARD/$SHARDS" -o "out/shard-$SHARD" || true
      - run: tar -cf "shard-${{ matrix.shard }}.tar" out stampede/bin/stampede
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.tar

  verdict:
    needs: hunt
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      - run: |
          for archive in shard-*.tar; do tar -xf "$archive"; done
          if [ -d known ]; then set -- --known known; fi
          stampede/bin/stampede merge out/shard-* -o found --junit hunt.xml "$@"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: found
          path: found
