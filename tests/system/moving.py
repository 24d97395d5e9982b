# SPDX-License-Identifier: GPL-2.0-only
"""Three nodes on TCP with a busy file system, whose files are an administrator's or LINSTOR's."""

import json
import re
import shlex

import mock_linstor
from administering import allow_ssh, install, keep_busy, transports

from lab.node import each

GLOBAL = "global { usage-count no; cmd-timeout-short 0; cmd-timeout-medium 0; }"
SECRET = "Qm9v+a2s/x"
NET = {
    "cram-hmac-alg": "sha256",
    "shared-secret": f'"{SECRET}"',
    "ping-timeout": 30,
    "connect-int": 2,
}
RESYNC = {"c-plan-ahead": "0", "resync-rate": "1G"}

RESOURCE = """# {name}: ask before you change this
resource {name} {{
\tdevice minor {number};    # in /etc/fstab
\tdisk /dev/ram{disk};
\tmeta-disk /dev/ram{meta};
{hosts}
\t# all to all
\tconnection-mesh {{
\t\thosts alfa bravo charlie;
\t}}
}}
"""


def statements(options):
    return " ".join(f"{key} {value};" for key, value in options.items())


class Site:
    def __init__(self, lab, resources):
        self.cluster = cluster = lab.drbd("rust", "rust", "rust")
        self.nodes, self.resources = cluster.nodes, resources
        cluster.write_config = self.write
        install(cluster)

    def start(self):
        cluster = self.cluster
        cluster.configure(resources=self.resources, megabytes=24)
        each(self.nodes, cluster.connect)
        cluster.wait_connected(90)
        cluster.promote()
        self.minors = sorted({0, self.resources - 1})
        self.writers = [keep_busy(cluster.a, f"/dev/drbd{minor}") for minor in self.minors]
        cluster.wait_progress()

    def settings(self):
        return each(self.nodes, lambda node: node.run("drbdsetup show"))

    def check_on(self, transport, paths):
        def check(node):
            assert self.cluster.is_connected(node)
            assert not node.run("drbdadm --dry-run adjust all", timeout=60)
            assert transports(node) == [transport] * 2 * self.resources
            assert self.cluster.paths_up(node) == 2 * paths * self.resources

        each(self.nodes, check)
        self.cluster.wait_progress()

    def finish(self):
        cluster, (a, *others) = self.cluster, self.nodes
        for writer in self.writers:
            assert not writer.done()
            assert "err= 0" in writer.stop()
        cluster.settle()
        assert not re.search(r"I/O error|quorum\( yes -> no \)", a.log())
        assert len({*map(tuple, each(self.nodes, cluster.digests))}) == 1
        for node in others:
            node.run("; ".join(f"e2fsck -fn /dev/ram{2 * minor}" for minor in self.minors))


class OwnFiles(Site):
    """A file for each resource, with a `connection-mesh`."""

    def __init__(self, lab, resources):
        super().__init__(lab, resources)
        allow_ssh(self.cluster.a, self.nodes[1:])

    def write(self, viewer):
        common = f"""{GLOBAL}
            common {{
                options {{ quorum majority; on-no-quorum io-error; }}
                disk {{ {statements(RESYNC)} }}
                net {{ {statements(NET)} }}
            }}"""
        script = f"echo {shlex.quote(common)} >/etc/drbd.d/global_common.conf\n"
        for number in range(self.resources):
            hosts = "".join(
                f"\ton {n.name} {{ node-id {n.index}; address {n.ip()}:{7000 + number}; }}\n"
                for n in self.nodes
            )
            places = {"number": number, "disk": 2 * number, "meta": 2 * number + 1}
            text = RESOURCE.format(name=f"r{number}", hosts=hosts, **places)
            script += f"printf %s {shlex.quote(text)} >/etc/drbd.d/r{number}.res\n"
        viewer.run(script)

    def files(self):
        listing = "cd /etc/drbd.d; stat -c '%n %a %U' *; md5sum *; ls -A"
        return [node.run(listing) for node in self.nodes]


class Linstor(Site):
    """The last resource's definition sets the transport, as the steps of release 0.2.0 leave it."""

    def __init__(self, lab, resources):
        super().__init__(lab, resources)
        definitions = {f"r{number}": {} for number in range(resources)}
        definitions[f"r{resources - 1}"] = {f"{mock_linstor.NET}transport": "tcp"}
        controller = {f"{mock_linstor.NET}{key}": value for key, value in NET.items()}
        controller |= {f"{mock_linstor.RESYNC}{key}": value for key, value in RESYNC.items()}
        addresses = {node.name: node.ip() for node in self.nodes}
        self.at_first = mock_linstor.new_state(addresses, definitions, controller)
        a = self.cluster.a
        allow_ssh(a, self.nodes)
        a.run(
            f"""echo {shlex.quote(json.dumps(self.at_first))} >{mock_linstor.STATE}
            echo 'exec python3 -S /src/tests/system/mock_linstor.py "$@"' >/tmp/linstor
            sed -i '1i #!/bin/sh' /tmp/linstor; install /tmp/linstor /run/bin"""
        )

    def write(self, viewer):
        viewer.run(
            f"""echo '{GLOBAL} include "/var/lib/linstor.d/*.res";' >/etc/drbd.conf
            {mock_linstor.script_for(self.at_first, f"node-{viewer.name}")}"""
        )

    def state(self):
        return json.loads(self.cluster.a.run(f"cat {mock_linstor.STATE}"))

    def check_left_nothing(self):
        state = self.state()
        assert not any(state["node connections"].values())
        assert state["nodes"] == self.at_first["nodes"]
        pinned = f"r{self.resources - 1}"
        assert all(pinned in names.split() for names in state["resource connections"])
