TOOL := go tool -modfile=tools.mod

# The race detector needs a C compiler. Go turns cgo off where it finds none.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# Without VERSION, the binary reports what Go's build info says.
LDFLAGS := $(if $(VERSION),-X main.version=$(VERSION))

.DEFAULT_GOAL := help
.PHONY: bench help build dist run demo test test-short test-browser test-image coverage simulate soak mutants generate lint

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/tenure
	go build -ldflags '$(LDFLAGS)' -o bin/tenure ./cmd/tenure

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist: VERSION ?= $(shell git describe --tags --always --dirty)
dist: ## Build an archive in dist/ for each of PLATFORMS, named for VERSION or the commit
	.ci/dist '$(VERSION)' '$(DIST)' $(PLATFORMS)

demo: build ## Watch agents claim, collide, die and hand over
	bin/tenure demo

run: build ## Serve on 127.0.0.1:7420 (gRPC) and 127.0.0.1:7421 (REST)
	bin/tenure serve

# One package at a time, since they start etcd, servers and a kube-apiserver, and keep leases of seconds.
# That would compile one package at a time too, so the build comes first.
# The simulator runs without the race detector, which turns its seconds into minutes.
test: ## Run every test, with the race detector if there is a C compiler
	go build $(RACE) ./...
	go test $(RACE) -p 1 -timeout 30m ./...
	go test -tags simulation ./test/simulation ./cmd/tenure-bench/internal/shares

# The tag "short" leaves out the files whose tests take many seconds. Most of the rest wait for leases, so many run at once.
test-short: ## Run the quick tests of the rules, the engine, the store and the library
	go test -vet=off -p 3 -parallel 8 -tags short,simulation ./agentclient ./agentclient/internal/... ./api/... ./store/... ./server/internal/... ./test/internal/... ./test/simulation

test-browser: ## Test the dashboard in Chromium, from the PATH or CHROME
	go test -tags browser -count=1 ./test/browser

test-image: ## Build the image with buildah, and run it; needs Linux and root
	go test -tags image -count=1 $(if $(filter-out 0,$(shell id -u)),-exec 'sudo -E env "PATH=$(PATH)"') ./test/image

coverage: ## List the functions of the server and the store that no test runs in its own process
	mkdir -p bin
	go test -vet=off -tags simulation -coverpkg ./server/...,./store/... -coverprofile bin/coverage.out ./server/... ./store/... ./agentclient ./test ./test/simulation
	go tool cover -func bin/coverage.out | awk '$$3 == "0.0%" || $$1 == "total:"'

SEED ?= 1
FAULTS ?= 200
OPERATIONS ?= 500000

RUNS ?= 50

simulate: ## Check the guarantees in virtual time, in RUNS runs of 100 faults, and catch the mutants
	GOGC=400 go test -tags simulation -count=1 -timeout 1h ./test/simulation -v -seed $(SEED) -runs $(RUNS) -faults 100 -mutants

soak: ## Check the guarantees under FAULTS faults and OPERATIONS operations
	go test -count=1 -v -timeout 1h -run UnderFaults ./test/fault -seed $(SEED) -faults $(FAULTS) -operations $(OPERATIONS) -limit 50m

mutants: ## Show that the fault harness fails when a safeguard is removed
	go test -count=1 -v -timeout 30m -run Mutants ./test/fault -seed $(SEED) -mutants

BENCH ?= peers

bench: build ## Compare with Leases and etcd locks; BENCH=scale holds a million claims, memory weighs them, fleet puts 10,000 members through failures, shares spreads claims, controllers shards a cache, and queue hands one object on
	go build -o bin/tenure-bench ./cmd/tenure-bench
	PATH="$(CURDIR)/bin:$$PATH" bin/tenure-bench $(BENCH)

generate: ## Write gen/ again from the protos in api/
	rm -rf gen/tenure
	$(TOOL) buf format --write
	$(TOOL) buf generate

lint: ## Run go vet, golangci-lint and buf lint
	go vet -tags browser,image,simulation ./...
	$(TOOL) golangci-lint run
	$(TOOL) buf lint
