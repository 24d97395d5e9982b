# SPDX-License-Identifier: GPL-2.0-only
#
# Builds a module on our own runtime. rust/layer.mk includes this file in place of the kernel's Rust rules.
#
# Each crate becomes a library of bitcode. Link-time optimisation then makes one object of a module's
# crates and of what they use of `core`. Only the entry points for C stay global, so nothing clashes
# with a kernel that has its own Rust, and MODVERSIONS sees only C's symbols.

runtime := $(obj)/rust/runtime
include $(src)/rust/runtime/flags.mk
include $(src)/rust/runtime/crates.mk

kunit := $(and $(TESTING),$(filter y,$(CONFIG_KUNIT)))
ccflags-y += -DOWN_RUNTIME $(if $(kunit),-DRUNTIME_KUNIT)

# fixdep does not understand the comments in rustc's list of sources.
compile = RUSTC_BOOTSTRAP=1 $(or $(compiler),$(RUSTC)) $(runtime_flags) -L $(runtime) $(flags) $< \
	--out-dir $(@D) --emit=dep-info=$(depfile),link=$(1); sed -i '/^$(pound)/d' $(depfile)

quiet_cmd_library = RUSTC   $@
      cmd_library = $(call compile,$@ -Clinker-plugin-lto --crate-type rlib --crate-name $(@F:lib%.rlib=%))

# With --emit=obj, rustc 1.99 leaves out the other crates. So the object is taken from an archive.
quiet_cmd_whole = RUSTC   $@
      cmd_whole = $(call compile,$@.a -Clto=fat --crate-type staticlib); \
	$(AR) p $@.a $$($(AR) t $@.a | grep -v compiler_builtins) >$@; rm $@.a $(cmd_objtool)

# $(call crate,FILE,COMMAND,SOURCE,CRATES,FLAGS)
define crate
targets += $(1)
$(obj)/$(1): private flags = $(5) $(addprefix --extern ,$(filter-out core compiler_builtins,$(4)))
$(obj)/$(1): $(3) $(4:%=$(runtime)/lib%.rlib) $(target_file) $(options_file) FORCE
	$$(call if_changed_dep,$(2))
endef
library = $(eval $(call crate,rust/runtime/lib$(1).rlib,library,$(2),$(3),$(4)))

no_std := --edition=2021 -Zcrate-attr=no_std
ours   := $(no_std) @$(options_file) -Dunsafe_op_in_unsafe_fn -Astable_features $(KRUSTFLAGS)
users  := $(ours) -Zcrate-attr='feature(arbitrary_self_types,used_with_arg)' --cfg MODULE $(rustflags-y)

$(call library,core,$(RUST_LIB_SRC)/core/src/lib.rs,,--edition=$(if $(call rustc_from,87),2024,2021) --cap-lints=allow)
$(call library,compiler_builtins,$(src)/rust/runtime/builtins.rs,core,$(no_std))
$(call library,pinned_init,$(call published,pinned-init),compiler_builtins, \
	--edition=2021 --cap-lints=allow $(pin_init_options) --extern paste --extern pinned_init_macro)
$(runtime)/libpinned_init.rlib: $(runtime)/libpaste.so $(runtime)/libpinned_init_macro.so

# The other crates are linted where the kernel's rules build them.
$(call library,kernel,$(src)/rust/runtime/kernel.rs,pinned_init,$(ours) $(if $(kunit),--cfg kunit --extern macros) \
	-Wmissing_docs -Wclippy::all -Wclippy::undocumented_unsafe_blocks -Wclippy::unnecessary_safety_comment)
$(runtime)/libkernel.rlib: private compiler := $(if $(filter 1,$(CLIPPY)),clippy-driver)
$(runtime)/libkernel.rlib: $(obj)/bindings/runtime/generated.rs $(if $(kunit),$(runtime)/libmacros.so)
targets += bindings/runtime/generated.rs

rust_library = $(call library,$(basename $(notdir $(1))),$(src)/$(1:.o=.rs),kernel pinned_init $(2),$(users)) \
	$(eval $(runtime)/lib$(basename $(notdir $(1))).rlib: $(addprefix $(obj)/,$(3)))

# $(call whole_crate,OBJECT,CRATES)
whole_crate  = $(eval $(call crate,$(1),whole,$(src)/$(1:.o=.rs),kernel pinned_init $(2),$(users)))
module_crate = $(call whole_crate,$(2),$(3)) $(eval $(1)-y += bindings/runtime/shims.o)

ifdef DOC
include $(src)/rust/runtime/doc.mk
endif
