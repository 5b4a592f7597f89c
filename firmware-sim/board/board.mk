# The version that the upgrade starts from: the oldest whose stored formats must still open.
RELEASED   := 85d412b
POWER_CUTS ?= 20

.PHONY: test-board
test-board: build .build/released ## Commission an emulated ARM gateway, and cut its power POWER_CUTS (20) times; needs root
	@.ci/tools rabbitmq board
	$(AS_ROOT) .ci/board-image .tools/board
	$(MAKE) --no-print-directory dist GATEWAY_ARCHS=armhf BACKEND_ARCHS=armhf
	$(GO_TEST) -trimpath -tags board -v -count=1 -timeout 60m ./firmware-sim/board $(TESTFLAGS) \
		-args -image $(CURDIR)/.tools/board -packages $(CURDIR)/.build -power-cuts $(POWER_CUTS)

.build/released:
	rm -rf $@-source && mkdir -p $@-source
	git archive $(RELEASED) | tar -x -C $@-source
	$(MAKE) --no-print-directory -C $@-source dist VERSION=0.0.0 PGO=off GATEWAY_ARCHS=armhf BACKEND_ARCHS=
	mv $@-source/.build/dist $@ && rm -rf $@-source
