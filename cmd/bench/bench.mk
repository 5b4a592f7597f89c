.PHONY: bench
bench: build ## Measure the agent beside its peers; ONLY=reduce,serial picks some
	@.ci/tools rabbitmq mosquitto
	@$(GO_BUILD) -o .build/ ./cmd/bench
	@exec .build/bench $(if $(ONLY),--only $(ONLY)) $(if $(SPAN),--span $(SPAN)) $(if $(PROFILES),--profiles $(PROFILES)) $(if $(ALONE),--alone)

.PHONY: bench-history
bench-history: PGO = off
bench-history: build ## Measure the history's storing, size and reports; MINUTES=1000000 for a shorter run
	@.ci/tools
	$(GO_TEST) ./cmd/weighbridge-backend -run '^$$' -bench History -benchtime 1x -timeout 60m $(if $(MINUTES),-minutes $(MINUTES)) $(if $(DEVICES),-devices $(DEVICES))

.PHONY: bench-fleet
bench-fleet: PGO = off
bench-fleet: build ## Measure the fleet page's views and memory; MINUTES=600000 GATEWAYS=100 for a shorter run
	@.ci/tools
	$(GO_TEST) ./cmd/weighbridge-backend -run '^$$' -bench Fleet -benchtime 1x -timeout 60m $(if $(MINUTES),-minutes $(MINUTES)) $(if $(GATEWAYS),-gateways $(GATEWAYS))

.PHONY: profile
profile: ## Record the profile that the agent is compiled with
	rm -rf .build/profiles
	$(MAKE) --no-print-directory bench ONLY=reduce,many,sensors2000 ALONE=1 SPAN=25s PROFILES=.build/profiles
	@# Naming the program keeps its absolute path out of the profile.
	go tool pprof -proto .build/weighbridge .build/profiles/*.pprof >cmd/weighbridge/profile.pgo
