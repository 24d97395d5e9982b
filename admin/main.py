# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""

import argparse
import os
import sys

from . import AdminError, doctor, status, switch


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="drbd-rdma",
        description="Watch, check and change DRBD's RDMA transport on this node.",
        epilog="See drbd-rdma(8).",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    formats = command("status", "show the transport and its paths").add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--prometheus", action="store_true", help="print Prometheus text")

    command("doctor", "check the module and the configured paths, and name remedies")

    change = command("switch", "change this node over to another transport, if that is safe")
    change.add_argument("transport", choices=("rust", "c"))
    change.add_argument(
        "-n", "--dry-run", action="store_true", help="only check, and show the plan"
    )
    change.add_argument("-y", "--yes", action="store_true", help="do not ask before starting")
    change.add_argument(
        "--timeout",
        type=int,
        default=60,
        metavar="SECONDS",
        help="go back unless the peers have reconnected by then (default: %(default)s)",
    )
    return parser


def main() -> int:
    options = make_parser().parse_args()
    try:
        if os.geteuid():
            raise AdminError("this needs root")
        if options.command == "status":
            status.show(as_json=options.json, as_prometheus=options.prometheus)
        elif options.command == "doctor":
            return doctor.examine()
        else:
            switch.switch(options.transport, options.dry_run, options.yes, options.timeout)
    except (AdminError, OSError) as error:
        print(f"drbd-rdma: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
