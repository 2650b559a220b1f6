.PHONY: build test race lint openapi demo bench soak kernel-test package package-test clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/weft ./cmd/weft

# gotestsum ends with the tests that were skipped, and why.
test:
	go run gotest.tools/gotestsum@v1.13.0 -- ./...

# Tests on a fake clock get one core. A synctest bubble has one race context for all its timers, and
# the detector crashes when two threads fire timers at once (https://go.dev/issue/78156).
RACE ?= ./...
FAKE_CLOCK = $(patsubst %.test,%,$(filter %.test,$(shell go list -test -f '{{range .Deps}}{{if eq . "testing/synctest"}}{{$$.ImportPath}}{{end}}{{end}}' $(RACE))))
REAL_CLOCK = $(filter-out $(FAKE_CLOCK),$(shell go list $(RACE)))
race:
	$(if $(FAKE_CLOCK),CGO_ENABLED=1 go test -race -short -cpu 1 $(FAKE_CLOCK))
	$(if $(REAL_CLOCK),CGO_ENABLED=1 go test -race -short $(REAL_CLOCK))

lint:
	go build ./...
	go vet ./...
	golangci-lint run

# Run it after changing a route or the type of an answer.
openapi:
	go test ./internal/operator/control -run OpenAPIFileIsCurrent -update

demo: build
	bin/weft run --once --sim fattree3:12

# BENCH=--full adds the largest fabrics.
bench: build
	go run ./benchmarks --weft bin/weft $(BENCH)

# ONLY=1,2 causes only those faults. LOGS=1 prints the managers' logs, and LOGS=2 also every Set.
FIRST ?= 1
SEEDS ?= 1000
LOGS ?= 0
soak:
	@go test -c -o bin/soak ./internal/testkit/simulation
	@bin/soak -test.run Soak -test.timeout 0 -first $(FIRST) -seeds $(SEEDS) -only "$(ONLY)" -logs $(LOGS)

kernel-test: build
	test/kernel/run

package: build
	packaging/build

# Installs the packages under systemd in the kernel test's guest, fresh and over those of the commit FROM.
FROM ?= 4b2b14c
package-test: package
	UPGRADE_FROM=$(FROM) test/kernel/run ^TestPackage

clean:
	rm -rf bin dist results
