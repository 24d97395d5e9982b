# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma doctor makes of configurations, logs and mocks of sysfs."""

from dataclasses import replace
from ipaddress import ip_address, ip_interface

import pytest
from administering import resource
from building import write_files

from admin import (
    causes,
    check_links,
    check_modules,
    check_paths,
    check_resources,
    check_threads,
    check_tuning,
    config,
    devices,
    fallback,
    modules,
    network,
    options,
    paths,
    rping,
)
from admin.definitions import Connection, Definition, Endpoint, PathEnds, Route
from admin.findings import merged
from admin.network import Interface, Verdict
from admin.paths import PathState


def lay_out(root, files):
    write_files(root, {name: f"{text}\n" for name, text in files.items()})


def texts(findings):
    return " ".join(map(str, findings))


def test_connections_are_found_with_their_transport_paths_and_tls():
    rdma, tcp = config.parse(
        """drbdsetup new-peer r0 1 --_name=bravo --transport=rdma --tls=yes
        drbdsetup new-peer r0 2 --_name=charlie --shared-secret=a\\ b\\"c
        drbdsetup new-path r0 1 ipv6:[fe80::1%eth0]:7789 ipv6:[fe80::2%eth0]:7789
        drbdsetup new-path r0 2 ipv6:[::ffff:192.0.2.1]:7789 sdp:192.0.2.3:7789"""
    )
    assert (rdma.peer, rdma.peer_id, rdma.over_rdma, rdma.tls) == ("bravo", 1, True, True)
    assert (tcp.peer, tcp.peer_id, tcp.over_rdma, tcp.tls) == ("charlie", 2, False, False)
    assert rdma.routes == [Route.between("[fe80::1]:1", "[fe80::2]:1")]
    assert tcp.routes == [Route.between("192.0.2.1:1", "192.0.2.3:1")]


@pytest.mark.parametrize(
    ("words", "fatal"),
    [
        *((words, []) for words in ("", "tos=106", "tos=-1", "tos=0x6a", "tos=0377")),
        *((words, []) for words in ("check_page_size", 'memory-limit="512"')),
        *((words, [False]) for words in ("extension", "extension=on")),
        *((words, [True]) for words in ("extension=Off", "extension=0", "tos=0b11")),
        *((words, [True]) for words in ("tos=256", "tos=-2", "tos", "tos=", "tos=08", "tos=1_0")),
        *((words, [True]) for words in ("tos=106,extension=off", "tos=\uff11", 'tos="106')),
        *((words, [True]) for words in ("memory_limit=1G", "memory_limit=-1")),
        ("check_page_size=off check-page-size", []),
        ("check_page_size=maybe", [True]),
        ('note="it\'s"', [True]),
        ("TOS=106", [False]),
        ("tos=300 tos=106", [True]),
    ],
)
def test_options_are_judged_as_the_kernel_would(words, fatal):
    plan = f"insmod /lib/drbd.ko tos=999\ninsmod /lib/drbd_transport_rdma.ko {words}"
    assert [stops for stops, _ in options.judge(plan)] == fatal


def test_only_a_cause_since_the_last_connect_counts():
    found = causes.parse(
        """<3>[  1.0] drbd r0 bravo: Authentication of peer failed
<6>[  2.0] drbd r0 bravo: conn( Connecting -> Connected ) [connected]
<6>[  2.1] drbd r0 bravo: Peer authenticated using 20 bytes HMAC
<1>[  3.0] drbd r1/0 drbd1 bravo: Split-Brain detected but unresolved
<3>[  3.1] drbd r1 bravo: error receiving P_STATE
<6>[  3.2] drbd r3 bravo: conn( Connected -> Disconnecting ) [disconnect]
<6>[  3.3] drbd r3 bravo: conn( StandAlone -> Unconnected ) [connect]
<6>[  4.0] drbd r2 bravo: conn( Connected -> Disconnecting ) [disconnect]"""
    )
    assert [*found] == [("r1", "bravo"), ("r2", "bravo")]
    assert "Split-Brain" in found["r1", "bravo"]
    assert "run 'drbdadm connect r2:bravo'" in found["r2", "bravo"]


PATH = PathState("r0", "bravo", "192.0.2.1:7789", "192.0.2.2:7789", "up", "Connected")
SUBNETS = ("192.0.2", "198.51.100")


def over_rdma(name="r0", peer="bravo", host=2, links=1):
    paths = [
        PathEnds(*(Endpoint(ip_address(f"{subnet}.{number}"), 7789) for number in (1, host)))
        for subnet in SUBNETS[:links]
    ]
    return Connection(name, peer, host - 1, {"transport": "rdma"}, paths)


def judged(monkeypatch, configured, running, examine=lambda *_: Verdict(True, "active")):
    monkeypatch.setattr(network, "examine", examine)
    monkeypatch.setattr(network, "interfaces", list)
    links = check_links.Links(configured, running)
    unexplained = [path for path in running if not links.explains(path)]
    return merged([*links.findings(), *check_paths.check(unexplained)])


@pytest.mark.parametrize(
    ("change", "level", "text"),
    [
        ({}, "OK", "active"),
        ({"lagging": "yes"}, "WARNING", "lags"),
        ({"state": "connecting", "last_error": "why"}, "PROBLEM", "the path is down: why"),
        ({"connection_state": "Connecting"}, "PROBLEM", "DRBD is Connecting"),
        ({"connection_state": "StandAlone", "last_error": "old"}, "PROBLEM", "on the peer too"),
    ],
)
def test_a_good_link_is_only_ok_if_drbd_replicates_over_it(monkeypatch, change, level, text):
    [finding] = judged(monkeypatch, [over_rdma()], [replace(PATH, **change)])
    assert finding.level.name == level
    assert text in finding.text


def test_a_path_that_only_the_file_has_is_a_warning(monkeypatch):
    _, finding = judged(monkeypatch, [over_rdma(links=2)], [PATH])
    assert "198.51.100.2: not in use" in finding.text


@pytest.mark.parametrize(
    ("silent", "text"),
    [
        (
            "100.2 100.3",
            "eth1 gets no answer to a ping from 198.51.100.2 or 198.51.100.3; check the cable",
        ),
        ("100.3", "eth1 gets no answer to a ping from 198.51.100.3; this port reaches other peers"),
        ("2.3 100.3", "charlie answers a ping on none of 192.0.2.3, 198.51.100.3"),
    ],
)
def test_one_cable_or_host_is_one_problem_for_all_resources(monkeypatch, silent, text):
    def is_cut(route):
        return str(route.peer).endswith(tuple(silent.split()))

    def examine(route, _):
        port = f"eth{SUBNETS.index(str(route.local)[:-2])}"
        return Verdict(False, "silence", port) if is_cut(route) else Verdict(True, "active")

    peers = {"bravo": 2, "charlie": 3}
    configured = [over_rdma(f"r{n}", *peer, links=2) for n in range(10) for peer in peers.items()]
    running = [
        PathState(
            each.resource,
            each.peer,
            f"{route.local}:7",
            f"{route.peer}:7",
            state,
            "Connected",
            last_error=f"guess for {each}",
        )
        for each in configured
        for route in each.routes
        for state in ["connecting" if is_cut(route) else "up"]
    ]
    [found] = (each for each in judged(monkeypatch, configured, running, examine) if each.level)
    assert found.text.startswith(text)


def of_r0(nodes, unfinished=(), **settings):
    connections = [over_rdma(peer=f"peer{number}", host=number + 1) for number in (1, 2)]
    definition = Definition("r0", "/etc/drbd.conf", 0, {}, connections)
    up = [resource(nodes, **settings)] if nodes else []
    return merged(check_resources.check([definition], up, unfinished))


def test_a_resource_that_has_not_started_is_a_problem():
    [finding] = of_r0(None)
    assert (finding.level.name, finding.connections) == ("PROBLEM", ("r0 peer1", "r0 peer2"))
    assert not of_r0("U* U U")


@pytest.mark.parametrize(
    ("nodes", "unfinished", "problem"),
    [
        ("U* U Ut", [], None),
        ("U* Ut", [], "the resource is up without this peer"),
        ("U* U", ["r0"], "the resource is up without this peer"),
        ("U* Ut ?", [], "DRBD is Connecting, over TCP"),
    ],
)
def test_a_half_done_move_is_seen_and_no_adjust_is_advised(nodes, unfinished, problem):
    net = {"transport": "tcp"} if "?" in nodes else {}
    half_done, *rest = of_r0(nodes, unfinished, net=net)
    assert "is half done; run 'drbd-rdma move' again" in half_done.text
    assert [each.text.partition(";")[0] for each in rest] == [problem] * bool(problem)
    assert "adjust" not in texts(rest)
    assert "run 'drbdadm adjust'" in texts(of_r0("U* U"))


@pytest.mark.parametrize(
    ("loaded", "level"),
    [
        ({"drbd": "9.3.3"}, None),
        ({"drbd": "9.2.14"}, "PROBLEM"),
        ({"drbd": "9.2.14", modules.NAME: "9.2.14"}, "WARNING"),
        ({}, None),
    ],
)
def test_the_loaded_drbd_counts_and_not_only_the_installed_one(monkeypatch, loaded, level):
    monkeypatch.setattr(modules, "loaded_version", loaded.get)
    monkeypatch.setattr(modules.Module, "find", lambda *_: modules.Module({"version": "9.3.3"}))
    monkeypatch.setattr(check_modules, "of_kernel", lambda _: [])
    assert [each.level.name for each in check_modules.of_the_loaded_drbd()] == [level] * bool(level)
    assert bool(check_modules.obstacles("rdma")) == (level == "PROBLEM")


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"mlx5_0/device/iommu_group/type": "DMA-FQ", "proc/cmdline": "swiotlb=noforce"}, ""),
        ({"mlx5_0/device/iommu_group/type": "DMA"}, "the IOMMU is strict"),
        ({"proc/cmdline": "quiet swiotlb=65536,force"}, "bounce buffers"),
        ({"sys/kernel/debug/swiotlb/io_tlb_used": 12}, "bounce buffers"),
    ],
)
def test_dma_is_judged_for_an_adapter_and_not_for_software(tmp_path, files, text):
    port = devices.Port(tmp_path / "mlx5_0/ports/1")
    lay_out(tmp_path, files)
    assert not list(check_tuning.of_adapter(port, tmp_path))
    lay_out(tmp_path, {"mlx5_0/device/dma_mask_bits": 64})
    found = texts(check_tuning.of_adapter(port, tmp_path))
    assert text in found if text else not found


@pytest.mark.parametrize(
    ("other", "settings", "warns"),
    [
        ("192.0.2.9/24", {}, True),
        ("192.0.2.9/24", {"eth0/arp_ignore": 1}, True),
        ("192.0.2.9/24", {"all/arp_ignore": 1}, False),
        ("192.0.2.9/24", {"eth1/arp_filter": 1}, False),
        ("198.51.100.1/24", {}, False),
    ],
)
def test_a_port_must_not_answer_arp_for_another(tmp_path, other, settings, warns):
    lay_out(tmp_path / "proc/sys/net/ipv4/conf", settings)
    both = [
        Interface(name, 9000, (ip_interface(address), ip_interface(f"fe80::{name[-1]}/64")))
        for name, address in (("eth0", "192.0.2.1/24"), ("eth1", other))
    ]
    assert bool(list(check_tuning.of_arp(both[0], both, tmp_path))) == warns


@pytest.mark.parametrize(
    ("keys", "warns"),
    [
        ({}, True),
        ({"implementation": "rust"}, False),
        ({"implementation": "rust", "peer_implementation": "c"}, True),
        ({"implementation": "rust", "peer_implementation": "rust"}, False),
    ],
)
def test_two_paths_give_no_failover_with_the_c_transport(keys, warns):
    assert (
        "no failover" in texts(check_tuning.of_connection([replace(PATH, **keys)] * 2, "-1"))
    ) == warns


def test_only_a_devices_counters_of_trouble_are_taken(tmp_path):
    names = "out_of_sequence", "Nak Sequence Error", "RTO", "Rcvd Out of order packets"
    counters = {"counters/symbol_error": 1} | {f"hw_counters/{name}": 1 for name in names}
    others = {"counters/port_xmit_data": 9, "counters/port_rcv_errors": "N/A (no PMA)"}
    lay_out(tmp_path, counters | others)
    assert devices.Port(tmp_path).error_counters() == dict.fromkeys(["symbol_error", *names], 1)


@pytest.mark.parametrize(
    ("interface", "link_layer", "node_type", "found"),
    [
        ("ib0", "InfiniBand", "1: CA", True),
        ("ib0.8001", "InfiniBand", "1: CA", True),
        ("ib0", "Ethernet", "4: RNIC", True),
        ("ib0", "Ethernet", "1: CA", False),
    ],
)
def test_a_partition_has_its_parents_port_and_a_port_with_roce_off_serves_nothing(
    tmp_path, interface, link_layer, node_type, found
):
    device = "net/ib0/device/infiniband/mlx5_0"
    files = {f"{device}/ports/1/link_layer": link_layer, f"{device}/node_type": node_type}
    for name, index in (("ib0", 4), ("ib0.8001", 9)):
        files |= {f"net/{name}/ifindex": index, f"net/{name}/iflink": 4, f"net/{name}/type": 32}
    lay_out(tmp_path, files | {"net/ib0/dev_port": 0})
    assert bool(devices.find_port(interface, tmp_path)) == found


@pytest.mark.parametrize(
    ("types", "version"), [(["IB/RoCE v1", "RoCE v2"], "RoCE v2"), (["IB/RoCE v1"], "RoCE v1")]
)
def test_a_port_uses_the_newest_roce_that_it_has(tmp_path, types, version):
    lay_out(tmp_path, {f"dev/ports/1/gid_attrs/types/{n}": each for n, each in enumerate(types)})
    assert devices.Port(tmp_path / "dev/ports/1").roce_version == version


def test_a_bond_of_infiniband_interfaces_is_served_by_its_active_port(tmp_path):
    (tmp_path / "net/bond0").mkdir(parents=True)
    for number, state in enumerate(("1: DOWN", "4: ACTIVE")):
        interface = tmp_path / f"net/ib{number}"
        device = interface / f"device/infiniband/mlx5_{number}"
        (device / "ports/1").mkdir(parents=True)
        (device / "ports/1/state").write_text(state)
        (device / "ports/1/link_layer").write_text("InfiniBand")
        (device / "node_type").write_text("1: CA")
        (interface / "dev_port").write_text("0")
        (tmp_path / f"net/bond0/lower_ib{number}").symlink_to(interface)
    port = devices.find_port("bond0", tmp_path)
    assert (port.device, port.state, port.iwarp) == ("mlx5_1", "ACTIVE", False)
    assert devices.find_port("eth0", tmp_path) is None


def test_only_an_unusual_page_size_is_mentioned():
    assert not list(check_modules.of_page_size(4096))
    [finding] = check_modules.of_page_size(65536)
    assert finding.text.startswith("pages have 64 KiB")


@pytest.mark.parametrize(
    ("node_type", "description", "text"),
    [
        ("4: RNIC", "Software iWARP stack", "dev0 is soft-iWARP, and the peer's device must be"),
        ("4: RNIC", "Chelsio Communications", "dev0 is an iWARP adapter, and the peer's device"),
        ("1: CA", "rxe", ""),
    ],
)
def test_doctor_and_probe_name_what_iwarp_may_be_paired_with(
    monkeypatch, tmp_path, node_type, description, text
):
    lay_out(tmp_path, {"dev0/node_type": node_type, "dev0/node_desc": description})
    monkeypatch.setattr(network, "port_for", lambda _: devices.Port(tmp_path / "dev0/ports/1"))
    monkeypatch.setattr(rping, "run", lambda *_: "")
    findings = judged(monkeypatch, [over_rdma()], [PATH])
    assert {finding.level.name for finding in findings} == {"OK"}
    for said in (texts(findings), texts(rping.prepare([PATH.route]))):
        assert text in said if text else "iWARP" not in said


@pytest.mark.parametrize(
    ("own", "replication", "theirs", "unsynced"),
    [
        ("UpToDate", "Established", "UpToDate", 12288),
        ("UpToDate", "VerifyS", "UpToDate", 0),
        ("UpToDate", "Off", "DUnknown", 0),
        ("UpToDate", "Established", "Diskless", 0),
        ("Diskless", "Established", "UpToDate", 0),
    ],
)
def test_blocks_that_differ_between_up_to_date_disks_are_a_problem_if_they_last(
    own, replication, theirs, unsynced
):
    found = paths.unsynced_bytes(
        f"exists device name:r0 volume:0 minor:0 disk:{own} client:no\n"
        f"exists peer-device name:r0 peer-node-id:1 conn-name:bravo volume:0"
        f" replication:{replication} peer-disk:{theirs} out-of-sync:12 pending:0"
    )
    path = replace(PATH, unsynced_bytes=found.get(("r0", "bravo"), 0))
    assert path.unsynced_bytes == unsynced
    assert ("12 KiB differ" in texts(check_paths.of_disks([path], [path]))) == bool(unsynced)
    assert not list(check_paths.of_disks([path], [PATH]))


@pytest.mark.parametrize(
    ("newest", "chooses_c", "falls_back"),
    [
        ({"version": "rust-1", "built_for_drbd": "9.3.4"}, False, False),
        ({"version": "rust-1", "built_for_drbd": "9.3.3"}, False, True),
        ({"version": "rust-1", "built_for_drbd": "9.3.4", "built_for_rdma": "vendor"}, False, True),
        ({"version": "9.3.4"}, False, True),
        ({"version": "9.3.4"}, True, False),
    ],
)
def test_the_next_boot_is_judged_by_the_newest_kernel_and_its_drbd(
    monkeypatch, tmp_path, newest, chooses_c, falls_back
):
    lay_out(
        tmp_path, {"99.9/kernel/a": "", "99.10/kernel/a": ""} | ({"mask": ""} if chooses_c else {})
    )
    known = {
        ("drbd", "99.10"): {"version": "9.3.4"},
        ("rdma_cm", "99.10"): {"filename": "/rdma_cm.ko", "intree": "Y"},
        (modules.NAME, "99.10"): {"filename": "file", "vermagic": "99.10 SMP"} | newest,
    }
    monkeypatch.setattr(modules, "KERNELS", tmp_path)
    monkeypatch.setattr(modules, "MASK", tmp_path / "mask")
    monkeypatch.setattr(modules.Module, "find", lambda *which: modules.Module(known[which]))
    assert fallback.at_next_boot() == falls_back


@pytest.mark.parametrize(
    ("words", "loaded", "stops"),
    [("", "Y", False), ("extension=off", "Y", True), ("", "N", True), ("extension=off", "N", True)],
)
def test_extension_off_stops_a_switch_once_whether_it_is_configured_or_loaded(
    monkeypatch, tmp_path, words, loaded, stops
):
    lay_out(tmp_path, {"extension": loaded})
    monkeypatch.setattr(options, "LOADED_EXTENSION", tmp_path / "extension")
    monkeypatch.setattr(options, "_plan", lambda *_: f"insmod /lib/transport.ko {words}")
    assert options.obstacles("6.12") == [options.EXTENSION_OFF] * stops


@pytest.mark.parametrize(
    ("name", "cpus", "ticks", "advised"),
    [
        ("pvc-0123456789", "3", 40, True),
        ("pvc-0123", "3", 40, True),
        ("pvc-0123456789", "3", 30, False),
        ("pvc-0123456789", "2-3", 90, False),
        ("over_tcp", "3", 90, False),
    ],
)
def test_cpu_mask_is_advised_if_a_resources_threads_fill_their_cpu(
    tmp_path, name, cpus, ticks, advised
):
    def sample(ticks):
        for pid, comm in enumerate([f"drbd_s_{name}", f"drbd_r_{name}", "fio) x"]):
            files = {
                "comm": comm,
                "status": f"Cpus_allowed:\t8\nCpus_allowed_list:\t{cpus}\nMems_allowed:\t1",
                "stat": f"{pid} ({comm}) S 2 0 0 0 -1 2129984 0 0 0 0 0 {ticks} 0 0 20",
            }
            lay_out(tmp_path / str(pid), files)
        return check_threads.bound_threads(tmp_path)

    found = texts(check_threads.of_samples(["pvc-0123456789"], sample(7), sample(7 + ticks), 1))
    assert ("pvc-0123456789 may run only on CPU 3, and use 80%" in found) == advised
    assert bool(found) == advised
