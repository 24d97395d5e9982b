# SPDX-License-Identifier: GPL-2.0-only
#
# DRBD_SOURCE  the folder of DRBD 9 that holds drbd-headers/
# STANDIN=1    build against the stand-in in tests/host/ instead, and build that too
# STANDIN=22   the same, with the stand-in playing transport API 22 and not 24; likewise 23
# TESTING=1    add the KUnit suites, the fault injection hooks and the adapter profiles

# Each of these is a crate, named after its file.
support_bindings := bindings/support/support_bindings.o
rdma_bindings    := bindings/rdma/rdma_bindings.o
drbd_bindings    := $(if $(STANDIN),tests/host,bindings/drbd)/drbd_bindings.o
support          := rust/support/support.o
rdma             := rust/rdma/rdma.o
drbd             := rust/drbd/drbd.o
proto            := drbd_rdma/proto/src/proto.o
drbd_rdma        := drbd_rdma/drbd_rdma.o

crates := support_bindings rdma_bindings drbd_bindings support rdma drbd proto drbd_rdma

obj-m := drbd_transport_rdma.o
drbd_transport_rdma-y := $(foreach crate,$(crates),$($(crate))) \
	bindings/support/shims.o bindings/rdma/shims.o bindings/drbd/trace.o drbd_rdma/module.o

# $(call uses,CRATE,CRATES): a crate can name only those that it is given here.
define uses
$(obj)/$($(1)): $(foreach crate,$(2),$(obj)/$($(crate)))
RUSTFLAGS_$($(1)) += --emit=metadata=$(obj)/lib$(1).rmeta $(addprefix --extern ,$(2))
endef

$(eval $(call uses,support_bindings))
$(eval $(call uses,rdma_bindings))
$(eval $(call uses,drbd_bindings))
$(eval $(call uses,proto))
$(eval $(call uses,support,support_bindings))
$(eval $(call uses,rdma,support rdma_bindings))
$(eval $(call uses,drbd,support support_bindings drbd_bindings))
$(eval $(call uses,drbd_rdma,proto support rdma drbd))

rustflags-y += -L $(obj) $(if $(TESTING),--cfg testing) \
	$(if $(STANDIN),--cfg api_$(or $(filter 22 23,$(STANDIN)),24))

# For rust/support/compat.rs.
RUSTFLAGS_$(support) += $(if $(filter 6.% 7.0 7.1 7.2,$(VERSION).$(PATCHLEVEL)),--cfg before_7_3)

version := rust-$(file < $(src)/VERSION)$(if $(STANDIN),-standin)$(if $(TESTING),-test)
drbd_version = $(shell sed -n 's/^.define REL_VERSION //p' $(DRBD_SOURCE)/linux/drbd_config.h)
CFLAGS_drbd_rdma/module.o := -DTRANSPORT_VERSION='"$(version)"' \
	$(if $(STANDIN),,-DDRBD_VERSION='$(drbd_version)')
CFLAGS_bindings/drbd/trace.o := -I$(src)/bindings/drbd

ifdef TESTING
drbd_transport_rdma-y += tests/kunit/glue.o tests/kunit/adapter.o
LDFLAGS_drbd_transport_rdma.o := $(shell sed -n 's/^WRAP.[^,]*, \([a-z_]*\),.*/--wrap=\1/p' \
	$(src)/tests/kunit/adapter.c)
endif

ifdef STANDIN
obj-m += drbd_standin.o
drbd_standin-y := tests/host/standin.o tests/host/glue.o
endif

# Bindings. Only Rust calls the shims, so they have no prototypes in C.
ccflags-y += -Wno-missing-prototypes -Wno-missing-declarations
export GENERATED := $(abspath $(obj))/bindings

# Of the compiler's flags, bindgen needs the ones that decide what the headers declare.
bindgen_flags = -Wp,-MMD,$(depfile) -w -fno-builtin --target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) \
	$(NOSTDINC_FLAGS) $(first_includes) $(LINUXINCLUDE) \
	-include $(srctree)/include/linux/compiler_types.h -D__BINDGEN__ -DMODULE -DKBUILD_MODNAME='""' \
	$(filter -D% -std=% -fms-% -fshort-wchar -funsigned-char,$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS))

# CFI gives an enum the same name as C does only if it is repr(C), which bindgen cannot write.
# Without rustfmt, its output is one line with spaces between all tokens.
quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = set -f; $(BINDGEN) $< -o $@ $$(grep -v '^$(pound)' $(dir $<)parameters) \
	--rust-target 1.68 --use-core --ctypes-prefix ffi --with-derive-default --no-debug '.*' \
	--no-layout-tests --no-doc-comments -- $(bindgen_flags); \
	sed -i 's/\[repr *(u32)]/[repr(C)]/g' $@

$(obj)/bindings/%/generated.rs: $(src)/bindings/%/shims.c $(src)/bindings/%/parameters FORCE
	$(call if_changed_dep,bindgen)

# The kernel has DRBD 8.4 headers of the same names.
$(obj)/bindings/drbd/generated.rs: first_includes := \
	$(addprefix -I$(DRBD_SOURCE),/ /drbd-headers /drbd-headers/uapi)
$(obj)/bindings/drbd/generated.rs: $(src)/bindings/drbd/headers.h $(src)/bindings/drbd/parameters FORCE
	$(call if_changed_dep,bindgen)

targets += $(foreach name,support rdma drbd,bindings/$(name)/generated.rs)
$(obj)/$(support_bindings): $(obj)/bindings/support/generated.rs
$(obj)/$(rdma_bindings): $(obj)/bindings/rdma/generated.rs
$(obj)/bindings/drbd/drbd_bindings.o: $(obj)/bindings/drbd/generated.rs
