# SPDX-License-Identifier: GPL-2.0-only
"""`make bench`: our transport, the C transport and TCP, taking turns on the same two nodes."""
