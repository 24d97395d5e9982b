# SPDX-License-Identifier: GPL-2.0-only
#
# The part of layer.mk for a kernel's own Rust crate. The kernel's rules make an object of each crate.

rustflags-y += -L $(obj)
libraries :=

# $(call crate,OBJECT,CRATES,FILES)
define crate
$(obj)/$(1): $(addprefix $(obj)/,$(3) $(foreach name,$(2),$(filter %/$(name).o,$(libraries))))
RUSTFLAGS_$(1) += --emit=metadata=$(obj)/lib$(basename $(notdir $(1))).rmeta $(addprefix --extern ,$(2))
endef

rust_library = $(eval $(call crate,$(1),$(2),$(3))) $(eval libraries += $(1))
module_crate = $(eval $(call crate,$(2),$(3))) $(eval $(1)-y += $(libraries))
