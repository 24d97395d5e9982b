# SPDX-License-Identifier: GPL-2.0-only
#
# Writes rustdoc's pages to the folder $(DOC), for the crates that another module can use. A warning
# is an error. rustdoc links only to pages that exist, so each crate comes after those that it uses.

quiet_cmd_doc = RUSTDOC $(basename $(@F))
      cmd_doc = RUSTC_BOOTSTRAP=1 $(RUSTC:%rustc=%rustdoc) $(runtime_flags) -L $(runtime) $(flags) -Dwarnings \
	-o $(DOC) $<

$(obj)/kernel.doc:  private flags = $(ours) --extern pinned_init
$(obj)/support.doc: private flags = $(users) $(addprefix --extern ,kernel pinned_init support_bindings)
$(obj)/rdma.doc:    private flags = $(users) $(addprefix --extern ,kernel pinned_init support rdma_bindings)

$(obj)/kernel.doc: $(src)/rust/runtime/kernel.rs $(runtime)/libkernel.rlib FORCE
	$(call cmd,doc)
$(obj)/support.doc: $(src)/rust/support/support.rs $(runtime)/libsupport.rlib $(obj)/kernel.doc
	$(call cmd,doc)
$(obj)/rdma.doc: $(src)/rust/rdma/rdma.rs $(runtime)/librdma.rlib $(obj)/support.doc
	$(call cmd,doc)

always-y += rdma.doc
