# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2154
#
# The part of `install-module` that signs a module for Linux $release, whose build tree is $kdir.

# Sets $SIGN_KEY and $SIGN_CERT to the key that DKMS signs DRBD with, unless they are set.
find_key() {
	if [ -n "${SIGN_KEY:-}" ]; then
		[ -n "${SIGN_CERT:-}" ] || die "SIGN_KEY needs its certificate in SIGN_CERT."
		return
	fi
	if grep -qsE '^ID(_LIKE)?="?ubuntu' /etc/os-release; then
		mok_signing_key=/var/lib/shim-signed/mok/MOK.priv mok_certificate=/var/lib/shim-signed/mok/MOK.der
	else
		mok_signing_key=/var/lib/dkms/mok.key mok_certificate=/var/lib/dkms/mok.pub
	fi
	# DKMS's configuration is a script that may change these, and may use $kernelver.
	export kernelver="$release"
	for file in /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf; do
		# shellcheck source=/dev/null
		[ ! -e "$file" ] || . "$file"
	done
	[ ! -e "$mok_certificate" ] || SIGN_KEY=$mok_signing_key SIGN_CERT=$mok_certificate
}

# Usage: sign FILE
sign() {
	hash=$(sed -n 's/^CONFIG_MODULE_SIG_HASH="\(.*\)"/\1/p' "$kdir/.config")
	"$kdir/scripts/sign-file" "${hash:-sha256}" "$SIGN_KEY" "$SIGN_CERT" "$1"
}

signatures_are_enforced() {
	lockdown=/sys/kernel/security/lockdown
	grep -qs '^CONFIG_MODULE_SIG_FORCE=y' "$kdir/.config" ||
		grep -qs Y /sys/module/module/parameters/sig_enforce ||
		{ [ -e "$lockdown" ] && ! grep -qF '[none]' "$lockdown"; }
}

# Usage: is_trusted FILE
#
# DRBD's own key counts even before it is enrolled, because without it no transport is of any use.
is_trusted() {
	[ -n "${SIGN_KEY:-}" ] || return 1
	serial=$(modinfo -F sig_key "$1")
	[ -z "$serial" ] || [ "$serial" != "$(installed "$release" sig_key drbd)" ] || return 0
	# The kernel lists a key by its identifier, or else by its serial number. Names are not unique.
	id=$(openssl x509 -in "$SIGN_CERT" -noout -ext subjectKeyIdentifier 2>/dev/null | sed -n 2p)
	grep -qsiF "$(echo "${id:-$serial}" | tr -d ': \t\n')" /proc/keys
}
