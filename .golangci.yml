version: "2"

run:
  build-tags: [e2e]
  timeout: 15m

linters:
  default: standard
  enable:
    - bidichk # invisible characters that reorder source text
    - bodyclose
    - containedctx
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Whoever could be told of these errors is the one who has gone away.
        - (net/http.ResponseWriter).Write
    gocritic:
      disable-all: true
      enabled-checks: [initClause] # a call beside a condition hides what it changes
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
