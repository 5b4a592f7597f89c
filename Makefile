# See docs/development.md.

VERSION  ?= $(shell configs/packaging/version)
OTHERS   := weighbridge-backend firmware-sim
TARGETS  := armv6 armv7 arm64 amd64
PACKAGES ?= ./...
FUZZTIME ?= 10s
# The agent is compiled with a profile of itself, which takes a minute more and saves it CPU.
PGO      ?= cmd/weighbridge/profile.pgo
test test-system test-arm test-board demo: PGO = off

# Building and linting use the same environment, so that they share one build cache.
GO_ENV   = CGO_ENABLED=0 GOFLAGS='$(strip $(shell go env GOFLAGS) -trimpath)'
GO_BUILD = $(GO_ENV) go build -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)'
# $(call go_program,PROGRAM,FOLDER) builds one program.
go_program = $(GO_BUILD) -pgo=$(if $(filter weighbridge,$1),$(PGO),off) -o $2 ./cmd/$1
# $(call go_target,armv7) is the environment that builds for that target.
go_target = GOOS=linux $(if $(filter armv%,$1),GOARCH=arm GOARM=$(1:armv%=%),GOARCH=$1)

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

# $(GO_TEST) runs go test beside one RabbitMQ node that all packages share, on the built programs.
BESIDE_RABBIT   = WEIGHBRIDGE_TEST_BINARIES=$(CURDIR)/.build .build/firmware-sim rabbit --
GO_TEST         = $(BESIDE_RABBIT) go test
GO_TEST_AS_ROOT = $(BESIDE_RABBIT) .ci/go-test-as-root
# Most tests wait for servers, so more packages and tests run at once than there are cores.
RACE = -race -p 4 -parallel 8 -timeout 25m

CHOSEN     = $(shell go list $(PACKAGES))
# These start no goroutine, so the race detector could only slow them down.
SEQUENTIAL = $(filter $(shell go list ./aggregate/... ./edge/payload/... ./edge/recording),$(CHOSEN))
# The slowest start first, so that the others fill the time in which they wait.
SLOWEST    = $(filter %/cmd/weighbridge-backend %/edge %/scales,$(CHOSEN))
CONCURRENT = $(strip $(SLOWEST) $(filter-out $(SEQUENTIAL) $(SLOWEST),$(CHOSEN)))

.PHONY: build cross tools lint test test-system test-arm demo fuzz clean

build: ## Build the programs into .build/
	$(call go_program,weighbridge,.build/)
	$(GO_BUILD) -o .build/ $(OTHERS:%=./cmd/%) ./cmd/demo

cross: $(TARGETS:%=cross-%) ## Build static programs into .build/linux-TARGET/

cross-%:
	$(call go_target,$*) $(call go_program,weighbridge,.build/linux-$*/)
	$(call go_target,$*) $(GO_BUILD) -o .build/linux-$*/ $(OTHERS:%=./cmd/%)

tools: ## Install what the tests need, where it is missing
	@.ci/tools

# The linter's cache names files by their full path, so two checkouts cannot share one.
lint: ## Run the linters
	@.ci/tools golangci-lint
	$(GO_ENV) GOLANGCI_LINT_CACHE=$(CURDIR)/.build/lint-cache .tools/golangci-lint/bin/golangci-lint run $(PACKAGES)

test: tools lint build ## Lint, then run the tests that need no root
	$(if $(SEQUENTIAL),$(GO_ENV) go test $(TESTFLAGS) $(SEQUENTIAL))
	$(if $(CONCURRENT),$(GO_TEST) $(RACE) -skip '^TestSystem_' $(TESTFLAGS) $(CONCURRENT))

test-system: tools build ## Run the tests that mount disks, change users or make namespaces; needs root or sudo
	$(GO_TEST_AS_ROOT) $(RACE) -run '^TestSystem_' $(TESTFLAGS) \
		$$(go list -f '{{.Dir}}' $(PACKAGES) | while read -r dir; do grep -qs '^func TestSystem_' "$$dir"/*_test.go && echo "$$dir"; done)

test-arm: build ## Run the core tests and the packaged agent on emulated ARM
	@.ci/tools gcc rabbitmq qemu disks
	$(MAKE) --no-print-directory dist GATEWAY_ARCHS='armhf arm64' BACKEND_ARCHS=
	.build/firmware-sim rabbit -- .ci/arm

demo: build ## Run a simulated plant through the agent and RabbitMQ; DURATION=20s ends it
	@.ci/tools rabbitmq
	@exec .build/demo $(if $(DURATION),--duration $(DURATION))

fuzz: ## Run each fuzz target for FUZZTIME
	@.ci/fuzz $(FUZZTIME) $(PACKAGES)

clean: ## Remove what was built
	rm -rf .build

-include configs/packaging/*.mk cmd/*/*.mk firmware-sim/*/*.mk

.PHONY: help
help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14
