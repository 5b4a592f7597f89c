version: "2"

run:
  timeout: 15m
  allow-parallel-runners: true
  build-tags: [board]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions: # printing for people
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      forbid:
        - pattern: \bNotify(Publish|Confirm)\b
          msg: it reports some refused messages as confirmed; use PublishWithDeferredConfirm
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Which of our own packages each folder may import. The longest matching prefix decides.
      rules:
        message:
          files: ["**/bridge/message/*.go", "!$test"]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge, desc: the data model imports nothing of ours }
        bridge:
          list-mode: lax
          files: ["${config-path}/bridge/**", "!$test"]
          allow: [github.com/weighbridge-io/weighbridge/bridge]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge, desc: bridge imports nothing outside bridge }
        aggregate-and-scales:
          list-mode: lax
          files: ["${config-path}/aggregate/**", "${config-path}/scales/**", "!$test"]
          allow: [github.com/weighbridge-io/weighbridge/bridge/message, github.com/weighbridge-io/weighbridge/aggregate, github.com/weighbridge-io/weighbridge/scales]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge, desc: "of our other packages, only bridge/message is allowed here" }
        aggregate:
          files: ["${config-path}/aggregate/**", "!$test"]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge/scales, desc: aggregate knows no devices }
            - { pkg: net, desc: aggregate does no I/O }
            - { pkg: os, desc: aggregate does no I/O }
        scales:
          files: ["${config-path}/scales/**", "!$test"]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge/aggregate, desc: drivers only make samples }
        edge:
          files: ["${config-path}/edge/**", "!$test"]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge/bridge/backend, desc: the gateway links no backend code }
            - { pkg: github.com/weighbridge-io/weighbridge/firmware-sim, desc: the simulator is for tests }
            - { pkg: github.com/weighbridge-io/weighbridge/cmd, desc: commands are thin mains }
        firmware-sim:
          list-mode: lax
          files: ["${config-path}/firmware-sim/**", "!$test"]
          allow: [github.com/weighbridge-io/weighbridge/bridge, github.com/weighbridge-io/weighbridge/firmware-sim]
          deny:
            - { pkg: github.com/weighbridge-io/weighbridge, desc: the simulator must not share code with what it tests }
  exclusions:
    rules:
      # A deferred Close is for what was only read. Check the Close of what was written.
      - linters: [errcheck]
        source: 'defer .*\.Close\(\)$'
      - linters: [revive]
        path: _test\.go
        text: context-as-argument

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/weighbridge-io/weighbridge]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
