# SPDX-License-Identifier: GPL-2.0-only
"""Editing drbd.conf. Only the structure is read here: drbdadm says what a file means."""
