# SPDX-License-Identifier: GPL-2.0-only
"""A mock of the `linstor` client, its controller and its satellites. It runs in a guest.

It follows what LINSTOR's `ConfFileBuilder` does: the order in which properties apply, paths in
place of the default interface, and the resync settings that a resource connection hides.
Its state is a JSON file, which the test writes at first.
"""

import json
import subprocess
import sys
from pathlib import Path

STATE = Path("/tmp/linstor.json")
# In drbd-utils 9.34, a wait of `adjust` fails if an event arrives just as it starts.
ADJUST = "drbdadm --dry-run adjust all | sed '/ wait-/d' | sh -e"
NET, RESYNC = "DrbdOptions/Net/", "DrbdOptions/PeerDevice/"


def new_state(addresses, resources, controller):
    """`addresses` has each host's default address, and `resources` each definition's properties."""
    return {
        # LINSTOR's names differ from the host names.
        "nodes": {f"node-{h}": {"host": h, "nics": {"default": a}} for h, a in addresses.items()},
        "definitions": resources,
        "controller": controller,
        "node connections": {},
        "resource connections": {},
    }


def key(*names):
    return " ".join(sorted(names))


def section(title, prefix, *levels):
    """The first level that has an option wins."""
    properties = {name: value for level in reversed(levels) for name, value in level.items()}
    own = (f"{k.removeprefix(prefix)} {v};" for k, v in properties.items() if k.startswith(prefix))
    return f"{title} {{ {' '.join(own)} }}"


def connection(state, resource, port, pair):
    definition, controller = state["definitions"][resource], state["controller"]
    of_nodes = state["node connections"].get(key(*pair), {})
    own = state["resource connections"].get(key(resource, *pair))
    net = section("net", NET, own or {}, definition, of_nodes, controller)
    disk = section(
        "disk", RESYNC, *([definition, controller] if own is None else [own, definition])
    )

    def hosts(nics):
        nodes = [state["nodes"][name] for name in pair]
        ends = zip(nodes, nics, strict=True)
        return " ".join(f'host "{n["host"]}" address ipv4 {n["nics"][i]}:{port};' for n, i in ends)

    names = sorted({name.split("/")[1] for name in of_nodes if name.startswith("Paths/")})
    paths = (hosts([of_nodes[f"Paths/{name}/{node}"] for node in pair]) for name in names)
    ends = " ".join(f"path {{ {each} }}" for each in paths) or hosts(["default"] * 2)
    return f"connection {{ {net} {disk} {ends} }}"


def file_of(state, resource, viewer):
    number = [*state["definitions"]].index(resource)
    volume = (
        f"disk /dev/ram{2 * number}; meta-disk /dev/ram{2 * number + 1}; device minor {number};"
    )
    lines = [
        f'resource "{resource}" {{',
        "options { quorum majority; on-no-quorum io-error; }",
        section("net", NET, state["definitions"][resource], state["controller"]),
    ]
    for node_id, node in enumerate(state["nodes"].values()):
        lines.append(f'on "{node["host"]}" {{ volume 0 {{ {volume} }} node-id {node_id}; }}')
    peers = (name for name in state["nodes"] if name != viewer)
    lines += [connection(state, resource, 7000 + number, (viewer, peer)) for peer in peers]
    return "\n".join([*lines, "}\n"])


def script_for(state, viewer):
    """What a satellite does before it adjusts."""
    return "mkdir -p /var/lib/linstor.d\n" + "".join(
        f"echo '{file_of(state, name, viewer)}' >/var/lib/linstor.d/{name}.res\n"
        for name in state["definitions"]
    )


def listing(state, kind):
    if kind == "node":
        return [
            {"name": name, "props": {"NodeUname": node["host"]}}
            | {"net_interfaces": [{"name": n, "address": a} for n, a in node["nics"].items()]}
            for name, node in state["nodes"].items()
        ]
    if kind == "resource-definition":
        return [{"name": name, "props": props} for name, props in state["definitions"].items()]
    pairs = ((names.split(), props) for names, props in state["node connections"].items())
    return [{"node_a": a, "node_b": b, "props": props} for (a, b), props in pairs]


def execute(state, words):
    def of_nodes(a, b):
        assert {a, b} <= state["nodes"].keys(), "Node not found"
        return state["node connections"].setdefault(key(a, b), {})

    def put(properties, name, value):
        properties.pop(name, None)
        if value:
            [properties[name]] = value

    match words:
        case "node-connection", "set-property", a, b, name, *value:
            put(of_nodes(a, b), name, value)
        case "resource-connection", "set-property", a, b, resource, name, *value:
            of_nodes(a, b)
            put(state["resource connections"].setdefault(key(resource, a, b), {}), name, value)
        case "resource-definition", "set-property", resource, name, *value:
            put(state["definitions"][resource], name, value)
        case "node-connection", "path", "create", a, b, name, nic_a, nic_b:
            of_nodes(a, b).update({f"Paths/{name}/{a}": nic_a, f"Paths/{name}/{b}": nic_b})
        case "node-connection", "path", "delete", a, b, name:
            del of_nodes(a, b)[f"Paths/{name}/{a}"], of_nodes(a, b)[f"Paths/{name}/{b}"]
        case "node", "interface", "create", node, name, address:
            assert name not in state["nodes"][node]["nics"], "the interface exists"
            state["nodes"][node]["nics"][name] = address
        case "node", "interface", "delete", node, name:
            del state["nodes"][node]["nics"][name]
        case _:
            raise SystemExit(f"the mock does not know {words}")


def main(words):
    state = json.loads(STATE.read_text())
    if words[-1] == "list":
        print(json.dumps([listing(state, words[-2])]))
        return
    before = {name: script_for(state, name) for name in state["nodes"]}
    execute(state, words)
    satellites = [
        subprocess.Popen(["ssh", node["host"], f"set -e; {script}{ADJUST}"])
        for name, node in state["nodes"].items()
        if (script := script_for(state, name)) != before[name]
    ]
    STATE.write_text(json.dumps(state))
    sys.exit(max([0, *(each.wait() for each in satellites)]))


if __name__ == "__main__":
    main(sys.argv[1:])
