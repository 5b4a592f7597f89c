# The version is fixed once, so that an edit meanwhile cannot give one release two.
VERSION       := $(VERSION)
# armhf is built for ARMv6, so that every Raspberry Pi runs it. The backend is for servers.
GATEWAY_ARCHS ?= armhf arm64 amd64
BACKEND_ARCHS ?= arm64 amd64
DIST          := .build/dist

# $(call pack,PROGRAM,ARCH) builds a program, and makes its tarball and .deb.
target_of = $(if $(filter armhf,$1),armv6,$1)
define pack
	$(GO_BUILD) -o .build/host/ ./cmd/$1
	$(call go_target,$(call target_of,$2)) $(call go_program,$1,.build/linux-$(call target_of,$2)/)
	$(call go_target,$(call target_of,$2)) CGO_ENABLED=0 configs/packaging/pack .build/linux-$(call target_of,$2)/$1 .build/host/$1 '$(VERSION:v%=%)' $2 $(DIST)

endef

.PHONY: dist
dist: ## Build .deb packages, tarballs and checksums into .build/dist/
	@rm -rf $(DIST) && mkdir -p $(DIST)
	$(foreach arch,$(GATEWAY_ARCHS),$(call pack,weighbridge,$(arch)))
	$(foreach arch,$(BACKEND_ARCHS),$(call pack,weighbridge-backend,$(arch)))
	cd $(DIST) && sha256sum -- *.deb *.tar.gz >SHA256SUMS
	@ls -1 $(DIST)/*

.PHONY: lint-packages
lint-packages: ## Build a package of each program, and run lintian on them
	@.ci/tools lintian
	$(MAKE) --no-print-directory dist GATEWAY_ARCHS=armhf BACKEND_ARCHS=amd64
	lintian --allow-root --fail-on error,warning $(DIST)/*.deb
