# SPDX-License-Identifier: GPL-2.0-only
#
# The transport. rust/layer.mk has the rules for Rust, and lists more variables.
#
# DRBD_SOURCE  the folder of DRBD 9 that holds drbd-headers/
# STANDIN=1    build against the stand-in in tests/host/ instead, and build that too
# STANDIN=22   the same, with the stand-in playing transport API 22 and not 24; likewise 23
# TESTING=1    add the KUnit suites, the fault injection hooks and the adapter profiles
# POLLER=tasklet  run the poller as on kernels before 6.10, for the tests

obj-m := drbd_transport_rdma.o
drbd_transport_rdma-y := bindings/drbd/trace.o drbd_rdma/module.o

ccflags-y += $(if $(filter tasklet,$(POLLER)),-DFORCE_TASKLETS)
rustflags-y += $(if $(TESTING),--cfg testing) $(if $(STANDIN),--cfg api_$(or $(filter 22 23,$(STANDIN)),24))
# The data path is made of many small functions, and the calls between them are a good part of its cost.
# Our own runtime inlines across crates at the link, and the second option does the same.
rustflags-y += -Cllvm-args=-inline-threshold=1000 \
	$(if $(filter kernel,$(RUST)),-Zcross-crate-inline-threshold=always)
export RUST_RUNTIME := $(RUST)

include $(src)/rust/layer.mk

ifdef STANDIN
$(call rust_library,tests/host/drbd_bindings.o)
else
$(call rust_library,bindings/drbd/drbd_bindings.o,,bindings/drbd/generated.rs)
endif
$(call rust_library,rust/drbd/drbd.o,support support_bindings drbd_bindings)
$(call rust_library,drbd_rdma/proto/src/proto.o)
$(call rust_module,drbd_transport_rdma,drbd_rdma/drbd_rdma.o,proto drbd)

version := rust-$(file < $(src)/VERSION)$(if $(STANDIN),-standin)$(if $(TESTING),-test)
drbd_version = $(shell sed -n 's/^.define REL_VERSION //p' $(DRBD_SOURCE)/linux/drbd_config.h)
CFLAGS_drbd_rdma/module.o := -DTRANSPORT_VERSION='"$(version)"' -DRUST_RUNTIME='"$(RUST)"' \
	-DRDMA_STACK='"$(if $(OFED),vendor,kernel)"' \
	$(if $(STANDIN),,-DDRBD_VERSION='$(drbd_version)')
CFLAGS_bindings/drbd/trace.o := -I$(src)/bindings/drbd

# The kernel has DRBD 8.4 headers of the same names.
$(obj)/bindings/drbd/generated.rs: first_includes := \
	$(addprefix -I$(DRBD_SOURCE),/ /drbd-headers /drbd-headers/uapi)
$(obj)/bindings/drbd/generated.rs: $(src)/bindings/drbd/headers.h $(src)/bindings/drbd/parameters FORCE
	$(call if_changed_dep,bindgen)
targets += bindings/drbd/generated.rs

ifdef TESTING
drbd_transport_rdma-y += tests/kunit/glue.o tests/kunit/adapter.o
LDFLAGS_drbd_transport_rdma.o := $(shell sed -n 's/^WRAP.[^,]*, \([a-z_]*\),.*/--wrap=\1/p' \
	$(src)/tests/kunit/adapter.c)
$(call uses_rdma_headers,tests/kunit/glue.o tests/kunit/adapter.o)
endif

ifdef STANDIN
obj-m += drbd_standin.o
drbd_standin-y := tests/host/standin.o tests/host/glue.o
ifeq ($(RUST),own)
$(call whole_crate,tests/host/standin.o)
drbd_standin-y += tests/host/runtime.o
endif
endif
