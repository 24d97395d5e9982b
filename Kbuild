# SPDX-License-Identifier: GPL-2.0-only
#
# scripts/build sets these, and the variables that name the tools.
#
# RUST         kernel, for the kernel's own Rust crate, or own, for rust/runtime
# CRATES       for rust/runtime, the folder that `cargo vendor` has made
# HAVE, HAS    what scripts/probes.sh has found in the kernel's headers, and in its Rust crate
# OFED         the build tree of a vendor's RDMA stack, if that is used
# DRBD_SOURCE  the folder of DRBD 9 that holds drbd-headers/
# STANDIN=1    build against the stand-in in tests/host/ instead, and build that too
# STANDIN=22   the same, with the stand-in playing transport API 22 and not 24; likewise 23
# TESTING=1    add the KUnit suites, the fault injection hooks and the adapter profiles
# POLLER=tasklet  run the poller as on kernels before 6.10, for the tests

# Each of these is a crate, named after its file.
support_bindings := bindings/support/support_bindings.o
rdma_bindings    := bindings/rdma/rdma_bindings.o
drbd_bindings    := $(if $(STANDIN),tests/host,bindings/drbd)/drbd_bindings.o
support          := rust/support/support.o
rdma             := rust/rdma/rdma.o
drbd             := rust/drbd/drbd.o
proto            := drbd_rdma/proto/src/proto.o
drbd_rdma        := drbd_rdma/drbd_rdma.o

# A crate can name only those that it is given here.
support_uses   := support_bindings
rdma_uses      := support rdma_bindings
drbd_uses      := support support_bindings drbd_bindings
drbd_rdma_uses := proto support rdma drbd

libraries := support_bindings rdma_bindings drbd_bindings support rdma drbd proto

obj-m := drbd_transport_rdma.o
drbd_transport_rdma-y := $(drbd_rdma) \
	bindings/support/shims.o bindings/rdma/shims.o bindings/drbd/trace.o drbd_rdma/module.o

# Old kernels compile their own C as C89.
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11) -Wno-declaration-after-statement
ccflags-y += $(addprefix -DHAVE_,$(HAVE)) $(if $(filter tasklet,$(POLLER)),-DFORCE_TASKLETS)
rustflags-y += $(addprefix --cfg has_,$(HAS)) $(if $(TESTING),--cfg testing) \
	$(if $(STANDIN),--cfg api_$(or $(filter 22 23,$(STANDIN)),24))
# The data path is made of many small functions, and the calls between them are a good part of its cost.
rustflags-y += -Cllvm-args=-inline-threshold=1000
export RUST_RUNTIME := $(RUST)

version := rust-$(file < $(src)/VERSION)$(if $(STANDIN),-standin)$(if $(TESTING),-test)
drbd_version = $(shell sed -n 's/^.define REL_VERSION //p' $(DRBD_SOURCE)/linux/drbd_config.h)
CFLAGS_drbd_rdma/module.o := -DTRANSPORT_VERSION='"$(version)"' -DRUST_RUNTIME='"$(RUST)"' \
	-DRDMA_STACK='"$(if $(OFED),vendor,kernel)"' \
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

# Only the files that use RDMA's types see a vendor's headers, which go before the kernel's.
ifdef OFED
rdma_users := $(addprefix $(obj)/,bindings/rdma/shims.o bindings/rdma/generated.rs \
	tests/kunit/glue.o tests/kunit/adapter.o)
$(rdma_users): private NOSTDINC_FLAGS += -I$(OFED)/include -I$(OFED)/include/uapi
$(rdma_users): private ccflags-y += -include linux/compat-2.6.h -DVENDOR_STACK
endif

# Bindings. Only Rust calls the shims, so they have no prototypes in C.
ccflags-y += -Wno-missing-prototypes -Wno-missing-declarations
export GENERATED := $(abspath $(obj))/bindings

# Of the compiler's flags, bindgen needs the ones that decide what the headers declare.
bindgen_flags = -Wp,-MMD,$(depfile) -w -fno-builtin --target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) \
	$(NOSTDINC_FLAGS) $(first_includes) $(LINUXINCLUDE) \
	-include $(srctree)/include/linux/compiler_types.h -D__BINDGEN__ -DMODULE -DKBUILD_MODNAME='""' \
	$(filter -D% -std=% -fms-% -fshort-wchar -funsigned-char,$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS)) \
	$(ccflags-y)

# Debian 12's bindgen knows no later Rust than 1.47, and the newest bindgen none as old as that.
bindgen_rust = $(if $(shell $(BINDGEN) --version | grep -E ' 0\.(5.|6[0-4])\.'),1.47,1.68)

# An old bindgen anchors a pattern without grouping it, so each pattern is put into brackets.
# CFI gives an enum the same name as C does only if it is repr(C), which bindgen cannot write.
# Without rustfmt, its output is one line with spaces between all tokens.
quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = set -f; $(BINDGEN) $< -o $@ \
	$$(sed -n 's/^\(--[^ ]*\) \(.*\)/\1 (\2)/p' $(dir $<)parameters) \
	--rust-target $(bindgen_rust) --use-core --ctypes-prefix ffi --with-derive-default --no-debug '.*' \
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

# What each crate includes, besides its own sources.
support_bindings_includes := $(obj)/bindings/support/generated.rs
rdma_bindings_includes    := $(obj)/bindings/rdma/generated.rs
drbd_bindings_includes    := $(if $(STANDIN),,$(obj)/bindings/drbd/generated.rs)

ifeq ($(RUST),own)
include $(src)/rust/runtime/rules.mk
else
# The kernel's own rules make an object of each crate.
define crate
$(obj)/$($(1)): $($(1)_includes) $(foreach crate,$($(1)_uses),$(obj)/$($(crate)))
RUSTFLAGS_$($(1)) += --emit=metadata=$(obj)/lib$(1).rmeta $(addprefix --extern ,$($(1)_uses))
endef
$(foreach name,$(libraries) drbd_rdma,$(eval $(call crate,$(name))))
drbd_transport_rdma-y += $(foreach name,$(libraries),$($(name)))
rustflags-y += -L $(obj)
# Our runtime inlines across crates at the link, and this does the same.
rustflags-y += -Zcross-crate-inline-threshold=always
endif
