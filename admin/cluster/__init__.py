# SPDX-License-Identifier: GPL-2.0-only
"""Asking other nodes. Root's ssh starts `drbd-rdma agent` there, which runs our own functions."""
