# SPDX-License-Identifier: GPL-2.0-only
"""Asks promtool which of the shipped alerts fire for some series."""

import json
import subprocess

from lab import REPO

RULES = REPO / "packaging/monitoring/alerts.yml"
FIRING = 'ALERTS{alertstate="firing"}'
# Every alert that has fired at any time, without the labels that all alerts have.
FIRED = f"group without (alertstate, severity) (last_over_time({FIRING}[1h]))"


def check_query(folder, series, query, minute, expected):
    """`series` has the values of each, a minute apart. `expected` has each result's labels."""
    question = {
        "expr": query,
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in expected],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [question]}
    (folder / "test.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", folder / "test.json"], check=True)


def alert(name, **labels):
    pairs = {"alertname": f"DrbdRdma{name}"} | labels
    return "{" + ", ".join(f'{key}="{value}"' for key, value in pairs.items()) + "}"
