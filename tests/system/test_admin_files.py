# SPDX-License-Identifier: GPL-2.0-only
"""How drbd-rdma reads and edits drbd.conf, with the real drbdadm as the judge."""

import itertools
import os
import random
import stat
from ipaddress import ip_address

import pytest

from admin import AdminError, config, definitions, doctor, modules, plan, resources
from admin.cluster import compare
from admin.conf import files
from admin.conf.rewrite import Change
from admin.definitions import Endpoint, Filter
from admin.resources import Disk, Peer, Resource
from lab import drbd_utils

GLOBAL = "global { usage-count no; }\n"
VOLUME = "device minor 0; disk /dev/vdb; meta-disk internal;"
SECRET = '"top #secret; {x}"'


class Site:
    """A node's drbd.conf, which includes one more file."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.main, self.file = folder / "drbd.conf", folder / "d/r0.res"
        self.file.parent.mkdir()
        # The tests have no privileges, but may make a namespace in which they have them.
        (folder / "unshare").write_text('#!/bin/sh\nexec /usr/bin/unshare --map-root-user "$@"')
        (folder / "unshare").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{drbd_utils.PROGRAMS}:{os.environ['PATH']}")
        monkeypatch.setattr(config, "DRY_RUN", (*config.DRY_RUN, f"--config-file={self.main}"))
        monkeypatch.setattr(files, "BACKUPS", folder / "backups")
        self.act_as("n1")

    def act_as(self, host):
        self.monkeypatch.setenv("__DRBD_NODE__", host)
        self.monkeypatch.setattr(plan, "own_name", lambda: host)

    def write(self, text, common=""):
        self.main.write_text(f'{GLOBAL}{common}\ninclude "d/*.res";\n')
        self.file.write_bytes(os.fsencode(text))

    def text(self):
        return os.fsdecode(self.file.read_bytes())

    def definition(self):
        return config.definitions()[0]

    def change(self, pair, transport, add=False):
        """Returns the diff."""
        ends = tuple(Endpoint(ip_address(f"198.51.100.{host[1]}"), 7789) for host in pair)
        change = Change("r0", tuple(pair), transport, ends if add else None)
        preview = files.preview([(self.definition(), change)])
        assert not preview.refused, self.text()
        files.apply(self.definition(), change, preview.digests[0], "run")
        return "\n".join(preview.diffs)

    def state(self, hosts):
        """Whether each connection uses RDMA and how many paths it has, as both ends see it."""
        found = {}
        for host in hosts:
            self.act_as(host)
            for each in self.definition().connections:
                found[host, each.peer] = each.over_rdma, len(each.paths)
        self.act_as("n1")
        return found


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


def on(host, node_id=True):
    number = int(host[1])
    return f"on {host} {{ {f'node-id {number};' * node_id} address 192.0.2.{number}:7789; }}"


def draw_resource(draw):
    """Returns the hosts, the text, and a `common` section. All are in a form that people write."""

    def net(*options):
        options += (f"transport {draw.choice(['tcp', 'rdma'])};",) * (draw.random() < 0.2)
        return f"net {{ {' '.join(options)} }}" * bool(options or draw.random() < 0.5)

    def connection(pair):
        plain = " ".join(f"host {host};" for host in pair)
        named = " ".join(f'host "{h}" address ipv4 192.0.2.{h[1]}:7789;' for h in pair[::-1])
        return f"connection {{ {draw.choice([plain, named, f'path {{ {named} }}'])} {net()} }}"

    form = draw.choice(["implicit", "without ids", "mesh", "mesh", "sections", "both"])
    hosts = ["n1", "n2", "n3"][: 2 if form in ("implicit", "without ids") else 3]
    parts = [VOLUME, *(on(host, form != "without ids") for host in hosts)]
    parts.append(net(f"cram-hmac-alg sha1; shared-secret {SECRET};"))
    if form in ("mesh", "both"):
        members = hosts if form == "mesh" else hosts[:2]
        parts.append(f"connection-mesh {{ hosts {' '.join(members)}; {net('protocol A;')} }}")
    pairs = list(itertools.combinations(hosts, 2))
    parts += map(connection, {"sections": pairs, "both": pairs[1:]}.get(form, []))
    parts += ["skip { net { transport rdma; } }"] * (draw.random() < 0.3)
    draw.shuffle(parts)
    name = draw.choice(["r0", '"r0"'])
    text = f"# resource r0 {{ caf\udce9 资源\nresource {name} {{ {' '.join(parts)} }}"
    breaks = draw.choice([[" "], ["\n\t"], [" ", "\n    ", " # transport tcp; }\n  ", "\n\n"]])
    words = text.replace(SECRET, "SECRET").split(" ")
    start = words.index("资源\nresource")
    spaced = (
        word + (draw.choice(breaks) if word[-1:] in ";{}" and word else " ")
        for word in words[start:]
    )
    text = " ".join([*words[:start], "".join(spaced).rstrip()]).replace("SECRET", SECRET)
    text = (text + draw.choice(["", "\n"])).replace("\n", draw.choice(["\n", "\n", "\r\n"]))
    return hosts, text, f"common {{ {net()} }}"


@pytest.mark.parametrize("seed", range(30))
def test_each_edit_changes_one_connection_and_the_way_back_restores_every_byte(site, seed):
    draw = random.Random(seed)
    hosts, original, common = draw_resource(draw)
    site.write(original, common)
    at_first = site.state(hosts)
    expected, pairs = dict(at_first), list(itertools.combinations(hosts, 2))

    def change(pair, rdma, add=False):
        assert "top" not in site.change(pair, "rdma" if rdma else "tcp", add)
        paths = 2 if add else expected[pair][1] if rdma else 1
        expected[pair] = expected[pair[::-1]] = rdma, paths
        assert site.state(hosts) == expected

    adds = draw.random() < 0.6
    for pair in draw.sample(pairs, len(pairs)):
        change(pair, rdma=True, add=adds)
    for pair in draw.sample(pairs, len(pairs)):
        change(pair, rdma=False)
    for pair in (pair for pair in pairs if at_first[pair][0]):
        change(pair, rdma=True)
    assert site.text() == original


MESH = f"""resource r0 {{
    {VOLUME}
    {on("n1")}
    {on("n2")}
    {on("n3")}
    net {{
        protocol C;
    }}
    connection-mesh {{ hosts n1 n2 n3; }}
}}
"""
PAIRS = list(itertools.combinations(["n1", "n2", "n3"], 2))


def test_a_whole_move_adds_one_line_and_keeps_the_files_mode_and_a_private_copy(site):
    site.write(MESH)
    real = site.folder / "real"
    site.file.rename(real)
    site.file.symlink_to(real)
    real.chmod(0o640)
    for pair in PAIRS:
        site.change(pair, "rdma")
    added = [line.strip() for line in site.text().splitlines() if line not in MESH.splitlines()]
    assert added == ["# drbd-rdma move r0: begin", "transport rdma;", "# drbd-rdma move r0: end"]
    assert (site.file.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    [copy] = (each for each in files.BACKUPS.rglob("*") if each.is_file())
    assert (copy.read_text(), stat.S_IMODE(copy.stat().st_mode)) == (MESH, 0o600)


@pytest.mark.parametrize("edit", ["transport rdma; max-buffers 8000;", "transport rdma; # mine"])
def test_what_somebody_has_written_between_the_marks_is_kept(site, edit):
    site.write(MESH)
    for pair in PAIRS:
        site.change(pair, "rdma")
    site.write(site.text().replace("transport rdma;", edit))
    for pair in PAIRS:
        site.change(pair, "tcp")
    assert edit.removeprefix("transport rdma;") in site.text()
    assert {*site.state(["n1", "n2"]).values()} == {(False, 1)}


def test_a_file_that_is_edited_after_the_preview_is_left_alone(site):
    site.write(MESH)
    change = Change("r0", PAIRS[0], "rdma")
    [digest] = files.preview([(site.definition(), change)]).digests
    site.write(f"{MESH}# later\n")
    with pytest.raises(AdminError, match="has been edited since"):
        files.apply(site.definition(), change, digest, "run")
    assert site.text() == f"{MESH}# later\n"


def test_an_edit_that_drbdadm_reads_differently_is_refused(site, monkeypatch):
    site.write(MESH)
    everywhere = MESH.replace("protocol C;", "transport rdma;")
    monkeypatch.setattr(files, "rewrite", lambda *_: everywhere)
    _, reason = files.preview([(site.definition(), Change("r0", PAIRS[0], "rdma"))]).refused
    assert "differently from what was intended" in reason


def test_a_diff_shows_no_secret_and_no_control_character(site):
    hidden = 'handlers { fence-peer "ipmi -P hunter2"; } net { shared-secret\nhunter3; }'
    site.write(f"resource r0 {{ {VOLUME} {on('n1')} {on('n2')} {hidden} }} # \x1b[2J")
    diff = site.change(["n1", "n2"], "rdma", add=True)
    assert "198.51.100.2:7789" in diff
    assert not any(text in diff for text in ("hunter", "\x1b"))


def test_host_names_are_compared_as_drbdadm_does(site):
    original = MESH.replace("on n1", "on N1.example.com").replace(
        "hosts n1 n2", "hosts n1 n2.example"
    )
    site.write(original)
    pair = "N1.example.com", "n2"
    site.change(pair, "rdma", add=True)
    assert site.state(["n1"]) == {("n1", "n2"): (True, 2), ("n1", "n3"): (False, 1)}
    site.change(pair, "tcp")
    assert site.text() == original
    assert definitions.spelled_as_in(["n1.a", "n1.b"], "N1.b") == "n1.b"


def test_a_transport_from_a_template_is_inherited(site):
    (site.folder / "d/template").write_text("common { net { transport rdma; } }")
    original = MESH.replace("{\n", '{ template-file "template";\n', 1)
    site.write(original)
    site.change(PAIRS[0], "tcp")
    assert [each.over_rdma for each in site.definition().connections] == [False, True]
    site.change(PAIRS[0], "rdma")
    assert site.text() == original


@pytest.mark.skipif(not drbd_utils.is_present(), reason="Debian's drbdadm has no load balancing")
def test_load_balancing_comes_back_because_no_transport_is_named(site):
    site.write(MESH, "common { net { load-balance-paths yes; } }")
    connection = site.definition().connections[0]
    assert connection.transport_for("tcp") == "lb-tcp"
    site.change(PAIRS[0], "rdma")
    site.change(PAIRS[0], connection.transport_for("tcp"))
    assert site.text() == MESH


def running(monkeypatch, *names, peer="n2", transport="tcp"):
    disks = {0: Disk("UpToDate")}
    peers = [Peer(peer, 2, "Secondary", "Connected", disks, {"transport": transport})]
    up = [Resource(name, "Secondary", disks, peers, node_id=1) for name in names]
    monkeypatch.setattr(resources, "everything", lambda: up)
    monkeypatch.setattr(plan.check_modules, "obstacles", lambda _: [])


def test_the_plans_way_back_names_no_transport_unless_rdma_is_inherited(site, monkeypatch, capsys):
    running(monkeypatch, "r0", transport="rdma")
    two = f"resource r0 {{ {VOLUME} {on('n1')} {on('n2')} NET }}"
    site.write(two.replace("NET", "net { transport rdma; }"))
    plan.show("tcp", Filter())
    assert "remove each 'transport rdma;' of r0. Add no other" in capsys.readouterr().out
    site.write(two.replace("NET", ""), "common { net { transport rdma; } }")
    plan.show("tcp", Filter())
    assert "'transport tcp;' in place of" in capsys.readouterr().out


def proxied(host):
    inside, outside = "inside 127.0.0.2:7001;", f"outside 192.0.2.{host[1]}:7001;"
    return f"host {host} address 127.0.0.1:7001 via proxy on {host} {{ {inside} {outside} }}"


UNSUPPORTED = {
    "it is stacked on top of low": f"""resource low {{ {VOLUME} {on("n1")} {on("n3")} }}
        resource r0 {{
            stacked-on-top-of low {{ device minor 9; address 198.51.100.50:7788; }}
            on n2 {{ device minor 9; disk /dev/vdc; meta-disk internal; address 192.0.2.2:7; }}
        }}""",
    "it uses DRBD Proxy": f"""resource r0 {{ {VOLUME} on n1 {{ node-id 1; }} on n2 {{ node-id 2; }}
        connection {{ {proxied("n1")} {proxied("n2")} }} }}""",
    "it has floating peers": f"""resource r0 {{ {VOLUME}
        floating 127.0.0.1:7; floating 192.0.2.2:7; }}""",
    "its section 'on n1 n4' has several hosts": f"""resource r0 {{ {VOLUME}
        on n1 n4 {{ address 192.0.2.1:7; }} on n2 {{ address 192.0.2.2:7; }} }}""",
}


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_a_resource_that_cannot_move_is_refused_by_name(site, monkeypatch, capsys, reason):
    site.write(UNSUPPORTED[reason])
    running(monkeypatch, "r0")
    assert plan.show("rdma", Filter()) == 1
    assert f"r0: cannot move to RDMA\n  {reason}" in capsys.readouterr().out
    addresses = {str(route.local) for route in definitions.routes_of(config.connections())}
    assert "Proxy" not in reason or not addresses


def test_a_node_that_has_only_other_nodes_resources_has_nothing_to_do(site, monkeypatch, capsys):
    site.write(MESH)
    site.act_as("n9")
    monkeypatch.setattr(modules, "loaded_version", lambda *_: None)
    assert plan.show("rdma", Filter()) == 0
    assert "nothing to do" in capsys.readouterr().out
    finding = doctor.examine(Filter())[-1]
    assert (finding.level.name, "nothing to do" in finding.text) == ("OK", True)


def test_a_typing_error_in_a_resources_name_is_named(site, monkeypatch):
    site.write(MESH)
    monkeypatch.setattr(modules, "loaded_version", lambda *_: None)
    assert (
        doctor.examine(Filter(["ro"]))[-1].text == "no resource is named ro; the resources are r0"
    )


def test_linstors_files_are_found_where_drbd_conf_does_not_include_them(site, monkeypatch):
    site.write(MESH)
    site.main.write_text(GLOBAL)
    assert not config.definitions()
    for module in (config, definitions):
        monkeypatch.setattr(module, "LINSTOR", site.file.parent)
    assert [(each.name, each.by_linstor) for each in config.definitions()] == [("r0", True)]


@pytest.mark.parametrize(
    ("old", "new", "conflict", "variants"),
    [
        ("protocol C;", "# the same\n protocol\tC ;", None, 1),
        ("protocol C;", "max-buffers 8000;", None, 2),
        ("protocol C;", "transport rdma;", "differ in 'transport'", 2),
        ("protocol C;", "shared-secret hunter2;", "differ in 'shared-secret'", 2),
        ("192.0.2.1:7789", "192.0.2.1:7790", "differ in the addresses", 2),
        ("node-id 1", "node-id 5", "differ in 'node-id'", 2),
        ("hosts n1 n2", "hosts n2", "have a connection to n2, but not those of n2", 2),
    ],
)
def test_two_nodes_files_are_compared_by_their_meaning(site, old, new, conflict, variants):
    site.write(MESH)
    found = {"n1": site.definition()}
    site.write(MESH.replace(old, new))
    site.act_as("n2")
    found["n2"] = site.definition()
    conflicts = list(compare.conflicts(found, ["n1", "n2"]))
    assert [each.endswith(conflict) for each in conflicts] == [True] * bool(conflict)
    assert len(compare.variants(found)) == variants
