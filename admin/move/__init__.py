# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma move`: changes the transport and the paths of resources, on all their nodes.

Both ends of a connection have to change together, so one connection is changed at a time. A Primary
then keeps its other peers, and with them its quorum. What has to be done is always worked out from
the files and from the running DRBD. So a second run goes on from wherever the first one stopped.

| Module | Its job |
|---|---|
| `survey` | what each resource needs, and why it might have to be skipped |
| `step` | one change, with its checks before and after |
| `jobs` | the steps for a resource, or for two of LINSTOR's nodes |
| `proposal` | all jobs, tried without changing anything |
| `description` | the proposal in words |
| `command` | the question, and the run |
"""
