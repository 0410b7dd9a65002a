version: "2"

run:
  build-tags: [integration]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Text for people goes to a terminal, or to a buffer that keeps the first error.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.(T|B|F|TB|common)\.Skip(f|Now)?$
          msg: provide what the test needs, or fail
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A deferred Close releases; one that commits written data is called, and checked, in line.
      - linters: [errcheck]
        source: ^\s*defer .*\.Close\(\)$
      # A benchmark's temporary files are no part of its result.
      - linters: [errcheck]
        path: ^bench/
        source: ^\s*defer os\.Remove
      # These methods are those of fuse.RawFileSystem, which describes them.
      - linters: [revive]
        path: ^recorder/internal/storage/fusefs/(attributes|data|names)_linux\.go$
        text: should have comment

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
