# SPDX-License-Identifier: GPL-2.0-only
"""The timer and the alert rules that are shipped, on what real nodes print."""

import json
import re
import subprocess

from administering import ON_INSTALLED_NODES, installed

from lab import REPO

pytestmark = ON_INSTALLED_NODES

SAMPLES = 6


def sample(node):
    text = node.run("drbd-rdma status --prometheus", timeout=60) + "\n"
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def check_alerts(folder, samples, query, expected):
    """Replays samples that are seconds apart as if they were minutes apart."""
    series = [
        {"series": name, "values": " ".join(each.get(name, "stale") for each in samples)}
        for name in {name for each in samples for name in each}
    ]
    question = {
        "expr": query.replace("FIRED", 'last_over_time(ALERTS{alertstate="firing"}[1h])'),
        "eval_time": f"{len(samples) - 1}m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in expected],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [question]}
    rules = str(REPO / "packaging/monitoring/alerts.yml")
    (folder / "test.json").write_text(json.dumps({"rule_files": [rules], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", folder / "test.json"], check=True)


def test_a_lossy_or_cut_path_makes_an_alert_fire_and_a_deliberate_disconnect_does_not(
    lab, tmp_path
):
    cluster = installed(lab, links=2, net={"ping-timeout": 5})
    a, b = cluster.nodes
    stop = cluster.start_writing("--rw=write --bs=256k --iodepth=4 --rate=2m")
    cluster.wait_progress()
    well = [sample(node) for node in cluster.nodes]
    stop()
    cluster.settle()

    cluster.disconnect(a)
    for node, first in zip(cluster.nodes, well, strict=True):
        samples = [first, *(sample(node) for _ in range(SAMPLES))]
        assert {value for name, value in samples[-1].items() if "path_up" in name} == {"0.0"}
        check_alerts(tmp_path, samples, "FIRED", [])
    assert [(path["closes"], path["failures"]) for path in cluster.transport(b)[1]] == [
        ("1", "0")
    ] * 2

    cluster.reconnect(links=2)
    stop = cluster.start_writing("--rw=write --bs=1m --iodepth=4")
    cluster.wait_progress()
    samples = [sample(a)]
    cluster.links[1].loss = 0.05
    a.wait_for("a sick path", lambda: int(cluster.transport(a)[1][1]["resends"]))
    samples += [sample(a) for _ in range(SAMPLES)]
    blamed = "group by (peer) (FIRED and on (peer) drbd_rdma_path_up)"
    check_alerts(tmp_path, samples, blamed, ['{peer="198.51.100.2:7789"}'])
    stop()

    cluster.links[1].cut = True
    cluster.wait_paths(1)
    samples = [sample(a) for _ in range(4)]
    failed = '{alertname="DrbdRdmaPathFailed", peer="198.51.100.2:7789"}'
    check_alerts(tmp_path, samples, "group by (alertname, peer) (FIRED)", [failed])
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
