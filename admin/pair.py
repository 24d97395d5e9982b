# SPDX-License-Identifier: GPL-2.0-only
"""Two hosts with a scratch resource, whose transport is changed without touching drbd.conf."""

import json
from typing import Any

from . import AdminError, lock, modules, state
from .cluster.host import Host
from .definitions import Filter
from .scratch import Scratch

FIO = "fio --name=job --direct=1 --ioengine=libaio --eta=never"
WRITES = {
    "4 KiB random, depth 1": "--rw=randwrite --bs=4k --iodepth=1",
    "4 KiB random, depth 32": "--rw=randwrite --bs=4k --iodepth=32",
    "1 MiB sequential, depth 4": "--rw=write --bs=1m --iodepth=4",
}
CONNECT_SECONDS = 60


def parse_fio(output: str) -> dict[str, Any]:
    """The result of the only job. fio may print notes before its JSON."""
    result: dict[str, Any] = json.loads(output[output.index("{") :])["jobs"][0]
    return result


def state_of(host: Host) -> state.NodeState:
    return host.call(state.collect, Filter(), False)


def transport_of(host: Host) -> str:
    node = state_of(host)
    # Restoring the C transport would save it as the host's choice, which a fall-back is not.
    if node.next and node.next.transport == "c" and (node.fallback.now or node.fallback.next_boot):
        raise AdminError(f"{host} lacks the Rust transport; see 'drbd-rdma doctor' there")
    if not node.next or node.switch_pending:
        raise AdminError(f"{host} does not run the installed build; see 'drbd-rdma doctor' there")
    return node.next.transport


class Pair:
    """The first host writes. As a context manager, it leaves both as it has found them."""

    def __init__(self, hosts: list[Host], scratch: Scratch) -> None:
        self.hosts, self.writer, self.scratch = hosts, hosts[0], scratch
        self.found = [*map(transport_of, hosts)]
        self.modules = list(self.found)
        # The disks of a resource that has just been made are equal, but DRBD has to be told.
        self.is_new = bool(scratch.config)

    def __enter__(self) -> "Pair":
        return self

    def __exit__(self, *_: object) -> None:
        complaints = []
        adjust = [] if self.scratch.config else [self.scratch.drbdadm("adjust")]
        for index, (host, transport) in enumerate(zip(self.hosts, self.found, strict=True)):
            try:
                self._empty(index, transport)
                for command in adjust:
                    host.run(command)
            except AdminError as error:
                remedy = "' and '".join([f"drbd-rdma switch {transport}", *adjust])
                complaints.append(f"{error}\n{host} HAS NOT BEEN RESTORED: run '{remedy}' there")
        if complaints:
            raise AdminError("\n".join(complaints))

    def _empty(self, index: int, transport: str) -> None:
        """Takes a host's peer away, and gives it the module for this transport."""
        host = self.hosts[index]
        host.run(self.scratch.drbdadm("secondary"))
        self.scratch.remove_peer(host)
        if transport not in ("tcp", self.modules[index]):
            # If this is interrupted, the switch goes on, and its outcome is not known.
            self.modules[index] = ""
            host.run(f"flock {lock.FILE} true && drbd-rdma switch --yes {transport}")
            self.modules[index] = transport

    def _connect(self, host: Host, transport: str) -> None:
        drbdadm = self.scratch.drbdadm
        # Whatever the resource has inherited, a failure must not fence a host.
        options = f"--transport={'tcp' if transport == 'tcp' else 'rdma'} --protocol=C"
        edit = f"sed -E 's/ --(transport|protocol|fencing)=[^ ]+//g; s/$/ {options}/'"
        host.run(f"{drbdadm('--dry-run new-peer')} | {edit} | sh -e")
        if transport != "tcp":
            # modprobe falls back to the other module, whose results would get the wrong name.
            loaded = modules.kind_of(host.run(f"cat /sys/module/{modules.NAME}/version"))
            if loaded != transport:
                raise AdminError(f"{host} has loaded {modules.TITLES[loaded]} instead")
        host.run(" && ".join(map(drbdadm, ("new-path", "peer-device-options", "connect"))))

    def use(self, transport: str) -> None:
        """Connects by `rust`, `c` or `tcp`, and makes the first host Primary."""
        drbdadm = self.scratch.drbdadm
        for index in range(len(self.hosts)):
            self._empty(index, transport)
        for host in self.hosts:
            self._connect(host, transport)
        self.writer.run(f"timeout {CONNECT_SECONDS} {drbdadm('wait-connect')}")
        if self.is_new:
            self.writer.run(f"drbdsetup new-current-uuid --clear-bitmap {self.scratch.device}")
            self.is_new = False
        self.writer.run(
            f"{drbdadm('wait-sync')} && {drbdadm('cstate')} | grep -x Connected"
            f" && {drbdadm('primary')}"
        )

    def fio(self, job: str) -> dict[str, Any]:
        # Without the device, fio would make a file of that name.
        target = f"--filename={self.scratch.device} --allow_file_create=0"
        return parse_fio(self.writer.run(f"{FIO} {target} --output-format=json {job}"))
