# SPDX-License-Identifier: GPL-2.0-only
"""`make soak`: three nodes under verified writes, and a seeded schedule of faults."""
