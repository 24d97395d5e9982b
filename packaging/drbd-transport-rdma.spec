# SPDX-License-Identifier: GPL-2.0-only
#
# make-rpm defines stage and our_version, and for a binary package also kernel and drbd. This file
# uses none of RHEL's own macros, so that Debian's rpmbuild can build it too.

%global sources /usr/src/%{name}
%global debug_package %{nil}
%global _build_id_links none
# Stripping would remove the module's signature.
%global __os_install_post %{nil}

# RHEL 9's default Python is too old. This one is in both RHEL 9 and RHEL 10.
%global python /usr/bin/python3.12
%global tool_needs %{python}, /usr/sbin/drbdadm, iproute, iputils, kmod

# With a built module, the tools get a package of their own, which the modules of all kernels share.
%if %{defined kernel}
%global tools utils
%else
%global tools -n %{name}
%endif

Name:           drbd-transport-rdma
Version:        %{our_version}
Release:        1
Summary:        RDMA transport for DRBD 9, written in Rust
License:        GPL-2.0-only%{!?kernel: AND (MIT OR Apache-2.0) AND Unicode-3.0}
AutoReqProv:    no
%if %{undefined kernel}
BuildArch:      noarch
Requires:       %{tool_needs}
Requires:       /usr/bin/bindgen, binutils, clang-libs, diffutils, gcc, kernel-devel, make, openssl
Requires:       rust >= 1.85, rust-src >= 1.85
Recommends:     librdmacm-utils openssh-clients
%endif

%description
A drop-in for DRBD's own drbd_transport_rdma module, which it leaves in place,
and with which it can replicate. The module is compiled on this host, and again
whenever a kernel, DRBD or the RDMA stack changes. The command drbd-rdma shows
its state, checks a node's set-up, and changes a node over.

%if %{defined kernel}
%package utils
Summary:        Tools for the Rust RDMA transport of DRBD 9
BuildArch:      noarch
AutoReqProv:    no
Requires:       %{tool_needs}
Recommends:     librdmacm-utils openssh-clients
Conflicts:      %{name}

%description utils
The command drbd-rdma, and the rules that make modprobe prefer the Rust
transport and fall back to DRBD's own.

%package modules-%{kernel}
Summary:        The Rust RDMA transport of DRBD 9, built for Linux %{kernel}
AutoReqProv:    no
Requires:       %{name}-utils >= %(echo %{version} | cut -d+ -f1)
Requires(post): kmod
Conflicts:      %{name}

%description modules-%{kernel}
The module drbd_transport_rdma for Linux %{kernel} and DRBD %{drbd}.
%endif

%install
cd %{stage}
make install-tool DESTDIR=%{buildroot} prefix=/usr
sed -i '1s|.*|#!%{python}|' %{buildroot}/usr/share/%{name}/drbd-rdma
install -D -m 644 -t %{buildroot}/usr/lib/depmod.d packaging/zz-%{name}.conf
install -D -m 644 -t %{buildroot}/usr/share/doc/%{name} \
	CHANGELOG.md LICENSE README.md docs/*.md docs/*.svg
%if %{defined kernel}
cp -a module/usr %{buildroot}
%else
install -D -t %{buildroot}%{sources}/packaging packaging/rebuild
cp -r Kbuild Makefile VERSION bindings crates drbd_rdma rust scripts %{buildroot}%{sources}
%endif

%files %{tools}
/usr/sbin/drbd-rdma
/usr/share/%{name}
/usr/share/bash-completion/completions/drbd-rdma
/usr/lib/depmod.d/zz-%{name}.conf
/usr/lib/modprobe.d/zz-%{name}.conf
/usr/lib/systemd/system/drbd-rdma-metrics.*
%doc /usr/share/doc/%{name}
%doc /usr/share/man/man8/drbd-rdma.8
%if %{undefined kernel}
%{sources}
%endif

# In these scriptlets, $1 is 0 for a removal and more for an upgrade.
%preun %{tools}
if [ "$1" = 0 ]; then
	systemctl disable --now drbd-rdma-metrics.timer >/dev/null 2>&1 || true
	%{!?kernel:%{sources}/scripts/install-module --remove}
fi

# The choice that 'drbd-rdma switch' has saved stays if the other kind of package has taken over.
%postun %{tools}
if [ "$1" = 0 ]; then
	rm -rf /var/cache/%{name} /var/lib/%{name}
	[ -e /usr/sbin/drbd-rdma ] || rm -f /etc/depmod.d/zz-%{name}.conf
fi

%if %{defined kernel}
%files modules-%{kernel}
/usr/lib/modules/%{kernel}/drbd-rdma-rust

%post modules-%{kernel}
[ ! -d /lib/modules/%{kernel}/kernel ] || depmod %{kernel}

%postun modules-%{kernel}
[ ! -d /lib/modules/%{kernel}/kernel ] || depmod %{kernel}

%else
%posttrans
%{sources}/packaging/rebuild --force

# Kernels, their headers, DRBD and a vendor's RDMA stack all come to these places. rpm runs these
# triggers last, and so after DKMS has built its modules.
%transfiletriggerin -- /usr/src /lib/modules /usr/lib/modules
cat >/dev/null
%{sources}/packaging/rebuild

%transfiletriggerpostun -- /lib/modules /usr/lib/modules
%{sources}/packaging/rebuild
%endif
