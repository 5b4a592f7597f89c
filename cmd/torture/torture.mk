.PHONY: torture torture-selftest soak torture-build

# Its disks are loop mounts, which need root. The self-test also builds, so it needs Go and its modules.
TORTURE = exec $(if $(filter 0,$(shell id -u)),,sudo env 'PATH=$(PATH):/usr/sbin:/sbin' 'GOMODCACHE=$(shell go env GOMODCACHE)' \
	'WEIGHBRIDGE_RABBITMQ_HOME=$(WEIGHBRIDGE_RABBITMQ_HOME)') .build/torture $(if $(SEED),--seed $(SEED)) $(if $(SETUP),--setup $(SETUP))

torture-build: build
	@.ci/tools rabbitmq-4 disks mosquitto postgresql asyncua
	@$(GO_BUILD) -o .build/ ./cmd/torture

torture: torture-build ## Run the programs under FAULTS (200) random faults; SEED= and ROUND= repeat a run, and SETUP= picks features
	@$(TORTURE) $(if $(FAULTS),--faults $(FAULTS)) $(if $(ROUND),--round $(ROUND))

torture-selftest: torture-build ## Check that the judge catches builds that break the promise
	@$(TORTURE) selftest

soak: torture-build ## Check that memory, goroutines, descriptors and disk stay flat for DURATION (30m)
	@$(TORTURE) soak $(if $(DURATION),--duration $(DURATION))
