# SPDX-License-Identifier: GPL-2.0-only

KVER   ?= $(shell uname -r)
KDIR   ?= /lib/modules/$(KVER)/build
OUT    ?= build
KERNEL ?= debug
CPUS   ?= 1
prefix ?= /usr/local

share    := $(DESTDIR)$(prefix)/share/drbd-transport-rdma
units    := $(DESTDIR)$(prefix)/lib/systemd/system
complete := $(DESTDIR)$(prefix)/share/bash-completion/completions/drbd-rdma
sources  := $(share)/sources
depmod   := zz-drbd-transport-rdma.conf
rule     := $(DESTDIR)$(prefix)/lib/modprobe.d/zz-drbd-transport-rdma.conf
binary   := $(if $(filter file,$(origin KVER)),,'$(OUT)/drbd_transport_rdma.ko')
# A kernel and its headers can be installed in either order.
hooks    := $(foreach when,postinst header_postinst,'$(DESTDIR)/etc/kernel/$(when).d/zz-drbd-transport-rdma')

python := PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests python3
lab    := LAB_RUST='$(RUST)' LAB_POLLER='$(POLLER)' $(python) -m lab
test_options = --kernel=$(KERNEL) --cpus=$(CPUS) $(if $(ONLY),--only='$(ONLY)') \
	$(if $(filter 1,$(REQUIRE_DRBD)),--require-drbd) --parameters='$(PARAMETERS)' \
	$(if $(TRANSPORT),--transport=$(TRANSPORT)) --adapter='$(ADAPTER)'
# These ask for more than the quick selection.
chosen = $(ONLY)$(ADAPTER)$(filter-out file,$(origin KERNEL))
# Only the debug kernel checks how a profile's DMA is used.
soak_kernel = $(if $(filter file,$(origin KERNEL)),$(if $(ADAPTER),debug,stock),$(KERNEL))

.PHONY: module external install install-tool install-hook uninstall deb rpm clean
.PHONY: demo test check test-full soak bench mutants mutants-proto fuzz lint format doc lab lab-modules shell help

module: ## build the module for this host (KDIR=, DRBD=, RUST=, KSRC=, CRATES=, OFED=)
	+@scripts/build '$(KDIR)' '$(OUT)' '$(DRBD)' $(if $(STANDIN),STANDIN=$(STANDIN)) $(if $(TESTING),TESTING=1) \
		$(if $(POLLER),POLLER=$(POLLER))

external: ## build another module on the RDMA layer, in its folder build/ (SOURCE=, KDIR=, RUST=, OUT=)
	+@scripts/build --external '$(SOURCE)' '$(KDIR)' '$(if $(filter file,$(origin OUT)),$(SOURCE)/build,$(OUT))'

install: ## install the transport's module and drbd-rdma (SIGN_KEY=, SIGN_CERT=, DESTDIR=)
	@$(if $(DESTDIR),,sh packaging/debian/preinst install)
	@install -D -m 644 -t '$(DESTDIR)$(prefix)/lib/depmod.d' packaging/$(depmod)
	@scripts/install-module '$(OUT)/drbd_transport_rdma.ko'
	@$(MAKE) -s install-tool install-hook

install-tool:
	rm -rf '$(share)/admin'
	for folder in admin admin/cluster admin/conf admin/move; do \
		install -D -m 644 -t '$(share)'/$$folder $$folder/*.py || exit; done
	install -D -t '$(share)' drbd-rdma packaging/load-transport
	install -D -m 644 packaging/modprobe.conf.in '$(rule)'
	sed -i 's|@SHARE@|$(prefix)/share/drbd-transport-rdma|' '$(rule)'
	install -m 644 -t '$(share)' VERSION packaging/monitoring/alerts.yml
	install -D -m 644 -t '$(units)' packaging/monitoring/drbd-rdma-metrics.*
	install -D -m 644 packaging/completion.bash '$(complete)'
	install -d '$(DESTDIR)$(prefix)/sbin'
	ln -sfr '$(share)/drbd-rdma' '$(DESTDIR)$(prefix)/sbin/'
	install -D -m 644 -t '$(DESTDIR)$(prefix)/share/man/man8' docs/drbd-rdma.8

# Root runs the hook, so it builds from a copy of the sources that only root can change.
install-hook:
	rm -rf '$(sources)'
	install -d '$(sources)'
	tar -c --exclude=proto/examples --exclude=proto/fuzz --exclude=proto/tests --mode=go-w \
		Kbuild Makefile VERSION bindings drbd_rdma rust scripts packaging/rebuild | \
		tar -x --no-same-owner -C '$(sources)'
	crates='$(or $(CRATES),$(OUT)/crates)'; [ ! -d "$$crates" ] || \
		{ cp -rT "$$crates" '$(sources)/crates' && chmod -R go-w '$(sources)/crates'; }
	for hook in $(hooks); do install -D packaging/kernel-hook.in "$$hook" || exit; done
	sed -i 's|@SOURCES@|$(prefix)/share/drbd-transport-rdma/sources|' $(hooks)

uninstall: ## remove both, which brings DRBD's C transport back
	@rm -rf '$(rule)' $(hooks) '$(DESTDIR)/var/cache/drbd-transport-rdma' \
		'$(DESTDIR)/var/lib/drbd-transport-rdma' \
		'$(share)' '$(DESTDIR)$(prefix)/sbin/drbd-rdma' '$(complete)' '$(units)'/drbd-rdma-metrics.* \
		'$(DESTDIR)/etc/systemd/system/timers.target.wants/drbd-rdma-metrics.timer' \
		'$(DESTDIR)/var/lib/prometheus/node-exporter/drbd-rdma.prom' \
		'$(DESTDIR)$(prefix)/share/man/man8/drbd-rdma.8' \
		'$(DESTDIR)$(prefix)/lib/depmod.d/$(depmod)' '$(DESTDIR)/etc/depmod.d/$(depmod)'
	@scripts/install-module --remove

deb: $(if $(binary),module) ## make a Debian package in build/: of the sources, or with KVER= of the built module
	@packaging/make-deb '$(OUT)' $(binary)

rpm: $(if $(binary),module) ## make an RPM for RHEL in the same way
	@packaging/make-rpm '$(OUT)' $(binary)

clean: ## remove what has been built
	rm -rf build samples/build target

demo: ## replicate between two VMs, break the link, and watch the recovery
	@$(lab) demo

test: ## run the quick tests, or those chosen (ONLY=, KERNEL=, ADAPTER=, RUST=, POLLER=, CPUS=, REQUIRE_DRBD=1)
	@$(lab) test $(test_options) $(if $(chosen),,--part=quick --kernel=stock)

check: ## run KUnit and a part of every other suite, with lockdep (the same)
	@$(lab) test $(test_options) --part=rest

test-full: ## run every pairing, sweep and long form (the same, RESUME=1, BRIEF=1)
	@$(lab) test $(test_options) --full $(if $(filter 1,$(RESUME)),--resume) \
		$(if $(filter 1,$(BRIEF)),--brief)

soak: ## run three nodes under seeded faults (MINUTES=, SEED=, KERNEL=, ADAPTER=, CPUS=, PARAMETERS=)
	@$(lab) soak --kernel=$(soak_kernel) --cpus=$(CPUS) --adapter='$(ADAPTER)' \
		--minutes=$(or $(MINUTES),60) --parameters='$(PARAMETERS)' $(if $(SEED),--seed=$(SEED))

bench: ## compare with the C and TCP transports, in VMs (ONLY=, ROUNDS=, PROFILE=1)
	@$(lab) bench $(if $(ONLY),--only='$(ONLY)') $(if $(ROUNDS),--rounds=$(ROUNDS)) \
		$(if $(filter 1,$(PROFILE)),--profile)

mutants: ## put back each fault that the layer rules out, and see a test catch it (ONLY=)
	@$(lab) mutants --only='$(ONLY)'

mutants-proto: ## mutate the protocol crate, and list what its quick tests miss
	@$(lab) mutants_proto

fuzz: ## fuzz all that is parsed from a peer (MINUTES=)
	@$(lab) fuzz $(if $(MINUTES),--minutes=$(MINUTES))

lint: ## check formatting, lints and types
	@$(lab) lint

format: ## format the Rust and Python sources
	@$(lab) lint --format

doc: ## build the RDMA layer's API documentation, in build/doc
	@$(lab) doc

lab: ## prepare a lab kernel and print its build tree (KERNEL=, UPDATE=1)
	@$(lab) prepare --kernel=$(KERNEL) $(if $(filter 1,$(UPDATE)),--update)

lab-modules: ## compile each form of the module for a lab kernel, and fail on a warning (KERNEL=, RUST=)
	@$(lab) modules --kernel=$(KERNEL)

shell: ## open a shell in the lab's root, which has a kernel's toolchain (KERNEL=)
	@$(lab) shell --kernel=$(KERNEL)

help: ## list these
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15
