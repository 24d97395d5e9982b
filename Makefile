# SPDX-License-Identifier: GPL-2.0-only

KVER   ?= $(shell uname -r)
KDIR   ?= /lib/modules/$(KVER)/build
OUT    ?= build
KERNEL ?= debug
CPUS   ?= 1

lab := PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests python3 -m lab
test_options = --kernel=$(KERNEL) --cpus=$(CPUS) $(if $(ONLY),--only='$(ONLY)') \
	$(if $(filter 1,$(REQUIRE_DRBD)),--require-drbd) --parameters='$(PARAMETERS)' \
	$(if $(TRANSPORT),--transport=$(TRANSPORT))

.PHONY: module clean demo test test-full soak bench mutants mutants-proto fuzz lint format lab shell help

module: ## build the module for this host (KDIR=, DRBD=)
	+@scripts/build '$(KDIR)' '$(OUT)' '$(DRBD)' $(if $(STANDIN),STANDIN=1) $(if $(TESTING),TESTING=1)

clean: ## remove what that has built
	rm -rf build target

demo: ## replicate between two VMs, break the link, and watch the recovery
	@$(lab) demo

test: ## run a part of every suite (ONLY=, KERNEL=, CPUS=, REQUIRE_DRBD=1)
	@$(lab) test $(test_options)

test-full: ## run every pairing, sweep and long form (the same, RESUME=1, BRIEF=1)
	@$(lab) test $(test_options) --full $(if $(filter 1,$(RESUME)),--resume) \
		$(if $(filter 1,$(BRIEF)),--brief)

soak: ## run three nodes under seeded faults (MINUTES=, SEED=, KERNEL=, CPUS=, PARAMETERS=)
	@$(lab) soak --kernel=$(if $(filter file,$(origin KERNEL)),stock,$(KERNEL)) --cpus=$(CPUS) \
		--minutes=$(or $(MINUTES),60) --parameters='$(PARAMETERS)' $(if $(SEED),--seed=$(SEED))

bench: ## compare with the C and TCP transports (ONLY=, ROUNDS=)
	@$(lab) bench $(if $(ONLY),--only='$(ONLY)') $(if $(ROUNDS),--rounds=$(ROUNDS))

mutants: ## put each founding fault back, and see a test catch it
	@$(lab) mutants

mutants-proto: ## mutate the protocol crate, and list what its quick tests miss
	@$(lab) mutants_proto

fuzz: ## fuzz all that is parsed from a peer (MINUTES=)
	@$(lab) fuzz $(if $(MINUTES),--minutes=$(MINUTES))

lint: ## check formatting, lints and types
	@$(lab) lint

format: ## format the Rust and Python sources
	@$(lab) lint --format

lab: ## prepare a lab kernel and print its build tree (KERNEL=)
	@$(lab) prepare --kernel=$(KERNEL)

shell: ## open a shell in the lab's root, which has the kernels' toolchain
	@$(lab) shell

help: ## list these
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15
