.PHONY: bench
bench: build ## Measure the agent beside its peers; ONLY=reduce,serial picks some
	@.ci/tools rabbitmq mosquitto
	@$(GO_BUILD) -o .build/ ./cmd/bench
	@exec .build/bench $(if $(ONLY),--only $(ONLY)) $(if $(SPAN),--span $(SPAN)) $(if $(PROFILES),--profiles $(PROFILES)) $(if $(ALONE),--alone)

.PHONY: bench-history
bench-history: build ## Measure the history's storing, size and reports; MINUTES=1000000 for a shorter run
	@.ci/tools
	$(GO_TEST) ./cmd/weighbridge-backend -run '^$$' -bench History -benchtime 1x -timeout 60m $(if $(MINUTES),-minutes $(MINUTES)) $(if $(DEVICES),-devices $(DEVICES))
