version: "2"

run:
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: pgcdc # without a dot, it would pass for the standard library

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling] # unchecked Close, Flush, Remove and printing

  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback # deferred, where it fails after a commit
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # In lax mode an import is refused only if its longest match is under deny.
      rules:
        record:
          list-mode: lax
          files: ["${base-path}/record/**", "!$test"]
          allow: [pgcdc/record]
          deny: [{pkg: pgcdc/, desc: record imports nothing of ours}]
        catalog:
          list-mode: lax
          files: ["${base-path}/catalog/**", "!$test"]
          allow: [pgcdc/record, pgcdc/catalog]
          deny: [{pkg: pgcdc/, desc: catalog imports only record}]
        slot:
          list-mode: lax
          files: ["${base-path}/slot/**", "!$test"]
          allow: [pgcdc/record, pgcdc/slot]
          deny: [{pkg: pgcdc/, desc: slot imports only record}]
        decode:
          list-mode: lax
          files: ["${base-path}/decode/**", "!$test"]
          allow: [pgcdc/record, pgcdc/catalog$, pgcdc/decode]
          deny: [{pkg: pgcdc/, desc: "decode imports only record and catalog, and does no I/O"}]
        no-io:
          list-mode: lax
          files: ["${base-path}/catalog/*.go", "${base-path}/decode/**", "!$test"]
          allow: [github.com/jackc/pgx/v5/pgtype, github.com/jackc/pglogrepl] # for their types and parsers
          deny:
            - {pkg: net, desc: catalog and decode do no I/O}
            - {pkg: os, desc: catalog and decode do no I/O}
            - {pkg: github.com/jackc/, desc: catalog and decode do no I/O}
        emit:
          list-mode: lax
          files: ["${base-path}/emit/**", "!$test"]
          allow: [pgcdc/record, pgcdc/emit]
          deny: [{pkg: pgcdc/, desc: emit imports only record}]
        settings:
          list-mode: lax
          files: ["${base-path}/internal/config/**", "${base-path}/internal/mapping/*.go", "!$test"]
          allow: [pgcdc/internal/config]
          deny: [{pkg: pgcdc/internal/, desc: config and mapping lie beneath every layer}]
        migration:
          list-mode: lax
          files: ["${base-path}/internal/mapping/migration/**", "!$test"]
          allow: [pgcdc/internal/config, pgcdc/internal/mapping, pgcdc/internal/store/state]
          deny:
            - {pkg: pgcdc/internal/, desc: the policy is a pure function of settings and state}
            - {pkg: pgcdc/emit, desc: the policy does no I/O}
            - {pkg: context, desc: the policy does no I/O}
        source:
          list-mode: lax
          files: ["${base-path}/internal/source/**", "!$test"]
          allow: [pgcdc/internal/config, pgcdc/internal/mapping$, pgcdc/internal/source]
          deny:
            - {pkg: pgcdc/internal/, desc: source imports only config and mapping}
            - {pkg: pgcdc/emit, desc: source knows nothing of Kafka}
        store:
          list-mode: lax
          files: ["${base-path}/internal/store/**", "!$test"]
          allow: [pgcdc/internal/config, pgcdc/internal/store]
          deny: [{pkg: pgcdc/internal/, desc: store imports only config}]
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          deny:
            - {pkg: pgcdc/internal/command, desc: the engine and the commands share only the layers beneath them}
            - {pkg: pgcdc/emit/avro, desc: the engine knows no encoding}
            - {pkg: pgcdc/emit/json, desc: the engine knows no encoding}
        engine-parts:
          list-mode: lax
          files: ["${base-path}/internal/engine/{backfill,lane,toast,watch,server}/**", "!$test"]
          deny: [{pkg: pgcdc/internal/engine, desc: "these know neither each other, nor tables, nor the loop"}]
        command:
          list-mode: lax
          files: ["${base-path}/internal/command/**", "!$test"]
          deny: [{pkg: pgcdc/internal/engine, desc: the engine and the commands share only the layers beneath them}]
        testbed:
          list-mode: lax
          files: ["${base-path}/internal/test/testbed/**"]
          allow: [pgcdc/internal/test/testbed]
          deny:
            - {pkg: pgcdc/, desc: the checker shares no code with what it checks}
            - {pkg: github.com/segmentio/kafka-go, desc: the checker shares no client with what it checks}
        product:
          list-mode: lax
          files: [$all, "!$test", "!${base-path}/internal/test/**", "!${base-path}/examples/**"]
          deny:
            - {pkg: github.com/twmb/franz-go, desc: "franz-go is the independent reader, and stays out of the binary"}
            - {pkg: pgcdc/internal/test, desc: the test rigs would bring franz-go into the binary}
