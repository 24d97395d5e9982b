# SPDX-License-Identifier: GPL-2.0-only
"""The timer and the alert rules that are shipped, on what real nodes print."""

import re
import subprocess

from administering import ON_INSTALLED_NODES, installed
from alerting import FIRED, alert, check_query

from lab.node import Node, each

pytestmark = ON_INSTALLED_NODES

SAMPLES = 6


def sample(*nodes):
    """What Prometheus would get from these nodes, with their names as the label `instance`."""
    found = {}
    texts = each(nodes, lambda node: node.run("drbd-rdma status --prometheus", timeout=60) + "\n")
    for node, text in zip(nodes, texts, strict=True):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        lines = text.replace("{", f'{{instance="{node.name}",').splitlines()
        found |= dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return found


def lasting_sample(*nodes):
    """A stall of the host can make a path lag for a while. A replay would make that last."""
    found = {}

    def has_no_lag():
        found.clear()
        found.update(sample(*nodes))
        lagging = (name for name in found if name.startswith("drbd_rdma_path_lagging{"))
        return not any(int(found[name]) for name in lagging)

    nodes[0].wait_for("all paths to keep up", has_no_lag, 100, pause=1)
    return found


def check_alerts(folder, samples, minutes, expected, query=FIRED):
    """Replays samples that are seconds apart as if they were minutes apart. The last one stays."""
    samples = samples + samples[-1:] * minutes
    names = {name for each in samples for name in each}
    series = {name: " ".join(each.get(name, "stale") for each in samples) for name in names}
    check_query(folder, series, query, minutes, expected)


def test_with_ten_resources_each_cause_fires_one_alert(lab, tmp_path):
    cluster = installed(lab, "rust", "rust", "rust", links=2, resources=10, megabytes=4)
    a, b, c = nodes = cluster.nodes
    cluster.write()
    well = sample(*nodes)

    # The second cable of the first node.
    mac = bytes.fromhex(Node.mac(0, 1).replace(":", ""))
    cluster.links[1].drops = lambda frame: mac in (frame[:6], frame[6:12])
    a.wait_for("failed paths", lambda: each(nodes, cluster.paths_up) == [20, 30, 30], 90, pause=1)
    cut = [alert("PathFailed", instance=node.name, address=node.ip(1)) for node in nodes]
    check_alerts(tmp_path, [well, sample(*nodes), lasting_sample(*nodes)], 20, cut)
    [problem] = re.findall("PROBLEM.*", a.attempt("drbd-rdma doctor", timeout=90)[1])
    assert "eth1 (rxe1 port 1) gets no answer" in problem
    cluster.links[1].mend()
    cluster.wait_paths(20, timeout=90)

    well = sample(a, b)
    a.run(" && ".join(f"drbdadm disconnect r{number}:bravo" for number in range(10)), timeout=90)
    samples = [well, sample(a, b), lasting_sample(a, b)]
    check_alerts(tmp_path, samples, 10, [])
    ends = (("alfa", "bravo"), ("bravo", "alfa"))
    away = [alert("ReplicaAway", instance=own, peer_name=peer) for own, peer in ends]
    check_alerts(tmp_path, samples, 20, away)
    a.run("drbdadm adjust all", timeout=90)
    cluster.wait_connected(90)
    cluster.settle()

    well = sample(a, c)
    c.run(
        "drbdadm down all; sed -i 's/transport rdma;//' /etc/drbd.conf; drbdadm up all", timeout=120
    )
    samples = [well, sample(a, c), lasting_sample(a, c)]
    named = f"group by (instance, peer_name) ({FIRED}) and on () count({FIRED}) == 1"
    check_alerts(tmp_path, samples, 20, ['{instance="alfa", peer_name="charlie"}'], named)


def test_a_lossy_path_makes_an_alert_fire_for_its_cable(lab, tmp_path):
    cluster = installed(lab, links=2, net={"ping-timeout": 5})
    a = cluster.a
    stop = cluster.start_writing("--rw=write --bs=1m --iodepth=4")
    cluster.wait_progress()
    samples = [sample(a)]
    cluster.links[1].loss = 0.05
    a.wait_for("a sick path", lambda: int(cluster.transport(a)[1][1]["resends"]))
    samples += [sample(a) for _ in range(SAMPLES)]
    blamed = f"group by (address) ({FIRED} and on (address) drbd_rdma_path:address)"
    check_alerts(tmp_path, samples, SAMPLES, ['{address="198.51.100.1"}'], blamed)
    stop()

    cluster.links[1].cut = True
    cluster.wait_paths(1)
    path = cluster.transport(a)[1][1]
    assert int(path["failovers"]) == int(path["failures"]) > 0 < int(path["network_errors"])
    assert re.search(r"(?m)^r0 +bravo Connected 198\S+ rxe1 +failed", a.run("drbd-rdma status -t"))


def test_the_timer_feeds_the_node_exporter(lab):
    a = installed(lab).a
    # The guests have no systemd of their own, so one runs in a namespace, with no other units.
    a.run(
        """mount -t cgroup2 cgroup /sys/fs/cgroup; mkdir -p /etc/systemd/system
        for target in lab sysinit basic timers; do
            printf '[Unit]\\nDefaultDependencies=no\\n' >/etc/systemd/system/$target.target
            rm -rf /etc/systemd/system/$target.target.* /usr/lib/systemd/system/$target.target.*
        done
        container=lab unshare --pid --fork --mount-proc /usr/lib/systemd/systemd \\
            --unit=lab.target >/tmp/systemd.out 2>&1 &"""
    )
    a.wait_for("systemd", lambda: not a.attempt("test -S /run/systemd/private")[0], 60)
    inside = "nsenter --target $(pgrep -xo systemd) --pid --mount"
    a.run(f"{inside} systemctl enable --now drbd-rdma-metrics.timer", timeout=90)
    file = "/var/lib/prometheus/node-exporter/drbd-rdma.prom"
    a.wait_for("the metrics", lambda: not a.attempt(f"test -s {file}")[0], 60)
    assert a.run(f"stat -c %a {file}") == "644"

    a.start(
        "prometheus-node-exporter --collector.disable-defaults --collector.textfile"
        " --web.listen-address=127.0.0.1:9100"
    )
    scrape = "busybox wget -qO- http://127.0.0.1:9100/metrics"
    a.wait_for("the exporter", lambda: not a.attempt(scrape)[0], 60)
    scraped = a.run(scrape)
    assert "node_textfile_scrape_error 0" in scraped
    assert re.search(r'(?m)^node_textfile_mtime_seconds{file=".*drbd-rdma.prom"}', scraped)
    assert re.search(
        r'(?m)^drbd_rdma_path_info{device="rxe0",.*peer_implementation="rust"', scraped
    )
