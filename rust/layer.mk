# SPDX-License-Identifier: GPL-2.0-only
#
# Builds the crates `support` and `rdma` into a module, on either Rust runtime. A module's Kbuild sets
# any flags of its own, includes this file, and then calls rust_module. docs/rdma-layer.md has an example.
#
# $(call rust_module,MODULE,OBJECT,CRATES)
#	Compiles the crate of OBJECT, which can use `support`, `rdma` and CRATES, and links it into MODULE.
# $(call rust_library,OBJECT,CRATES,FILES)
#	Adds a crate that is named after OBJECT. It can use CRATES, and includes the generated FILES.
#
# scripts/build sets these variables, and those that name the tools:
#
# RUST         kernel, for the kernel's own Rust crate, or own, for rust/runtime
# CRATES       for rust/runtime, the folder that `cargo vendor` has made
# HAVE, HAS    what scripts/probes.sh has found in the kernel's headers, and in its Rust crate
# OFED         the build tree of a vendor's RDMA stack, if that is used

# Old kernels compile their own C as C89.
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11) -Wno-declaration-after-statement
ccflags-y += $(addprefix -DHAVE_,$(HAVE))
rustflags-y += $(addprefix --cfg has_,$(HAS))

# $(call uses_rdma_headers,FILES). Only these files see a vendor's headers, which go before the kernel's.
ifdef OFED
define vendor_flags
$(1): private NOSTDINC_FLAGS += -I$(OFED)/include -I$(OFED)/include/uapi
$(1): private ccflags-y += -include linux/compat-2.6.h -DVENDOR_STACK
endef
uses_rdma_headers = $(eval $(call vendor_flags,$(addprefix $(obj)/,$(1))))
endif
$(call uses_rdma_headers,bindings/rdma/shims.o bindings/rdma/generated.rs)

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

targets += bindings/support/generated.rs bindings/rdma/generated.rs

# Each runtime defines rust_library, and $(call module_crate,MODULE,OBJECT,CRATES).
ifeq ($(RUST),own)
include $(src)/rust/runtime/rules.mk
else
include $(src)/rust/kernel-crate.mk
endif

rust_module = $(eval $(1)-y += $(2) bindings/support/shims.o bindings/rdma/shims.o) \
	$(call module_crate,$(1),$(2),support rdma $(3))

$(call rust_library,bindings/support/support_bindings.o,,bindings/support/generated.rs)
$(call rust_library,bindings/rdma/rdma_bindings.o,,bindings/rdma/generated.rs)
$(call rust_library,rust/support/support.o,support_bindings)
$(call rust_library,rust/rdma/rdma.o,support rdma_bindings)
