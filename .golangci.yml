version: "2"
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, intrange, misspell, nilerr, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Each rule names a folder, and those above it, which must not import it. Tests may import any.
    depguard:
      rules:
        routing:
          files: ["${base-path}/hw/**", "${base-path}/internal/text/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/routing
        subnet:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/text/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/subnet
        madio:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/madio
        state:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/state
        policy:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/policy
        telemetry:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/telemetry
        sa:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/sa
        perfmgr:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/perfmgr
        sm:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa,perfmgr}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/sm
        operator:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa,perfmgr,sm}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/operator
        process:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa,perfmgr,sm,operator}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/process
        testkit:
          files: ["${base-path}/{hw,routing,actors,messages,cmd}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa,perfmgr,sm,operator,process}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/internal/testkit
        actors:
          files: ["${base-path}/{hw,routing}/**", "${base-path}/internal/{text,subnet,madio,state,policy,telemetry,sa,perfmgr,sm,operator,process}/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/actors
            - pkg: github.com/weft-sm/weft/messages
        judge:
          files: ["${base-path}/internal/testkit/judge/**", "!$test"]
          deny:
            - pkg: github.com/weft-sm/weft/routing
            - pkg: github.com/weft-sm/weft/internal
            - pkg: github.com/weft-sm/weft/actors
formatters:
  enable: [gofmt]
