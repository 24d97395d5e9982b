# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NoReturn

from . import (
    AdminError,
    doctor,
    metrics,
    plan,
    probe,
    release,
    report,
    rping,
    state,
    status,
    switch,
    trial,
)
from .cluster import agent
from .console import say
from .definitions import Filter, Route
from .findings import Level, worst
from .move.command import move
from .move.survey import Goal
from .network import Network
from .output import emit

Options = argparse.Namespace

# What a monitoring plugin exits with if it could not find out.
UNKNOWN = 3

TRIAL_MIB = 1024
# The last of the range that firewalls commonly open for DRBD.
TRIAL_PORT = 7999


class Parser(argparse.ArgumentParser):
    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        super().exit(UNKNOWN if status and "--check" in sys.argv else status, message)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def network(text: str) -> Network:
    """An address with its prefix length, as `ip address` shows it, stands for its network."""
    if "/" not in text:
        raise argparse.ArgumentTypeError(f"{text} has no prefix length, as 198.51.100.0/24 has")
    return ip_network(text.strip(), strict=False)


def wanted(options: Options) -> Filter:
    return Filter(options.resource or [])


def run_status(options: Options) -> int:
    if options.watch:
        status.watch(wanted(options))
    found = state.collect(wanted(options), rates=not options.prometheus)
    if options.resource and not found.connections:
        raise AdminError(f"no resource named {' or '.join(options.resource)} has an RDMA path")
    if options.json:
        emit([found.as_json()], options.output)
    elif options.prometheus:
        emit(metrics.prometheus(found), options.output)
    else:
        emit(status.table(found) if options.table else status.text(found), options.output)
    return 0


def run_doctor(options: Options) -> int:
    findings = (doctor.examine_cluster if options.cluster else doctor.examine)(wanted(options))
    if options.check:
        emit(doctor.as_plugin(findings))
        return worst(findings)
    shown = [each for each in findings if each.level or not options.quiet]
    emit([doctor.as_json(shown)] if options.json else [*doctor.text(shown), doctor.verdict(shown)])
    return int(worst(findings) == Level.PROBLEM)


def run_switch(options: Options) -> int:
    switch.switch(options.transport, options.dry_run, options.yes, options.timeout, options.wait)
    return 0


def run_move(options: Options) -> int:
    if options.add_network and options.transport == "tcp":
        raise AdminError("--add-network is only for a move to RDMA")
    if options.add_network and options.add_network.is_link_local:
        raise AdminError("--add-network cannot take a link-local network; name another one")
    goal = Goal(options.transport, options.add_network)
    return move(
        goal, wanted(options), dry_run=options.dry_run, yes=options.yes, seconds=options.timeout
    )


def run_agent(_: Options) -> int:
    agent.serve()
    return 0


def run_plan(options: Options) -> int:
    return plan.show(options.transport, wanted(options))


def run_probe(options: Options) -> int:
    if options.network and not options.cluster:
        raise AdminError("--network needs --cluster, to learn the other nodes' addresses")
    if options.listen:
        probe.listen(wanted(options), options.port, options.seconds)
        return 0
    if options.cluster:
        findings = probe.probe_cluster(wanted(options), options.port, options.network)
    else:
        findings = probe.probe(wanted(options), options.port)
    emit(doctor.text(findings))
    return int(worst(findings) == Level.PROBLEM)


def run_trial(options: Options) -> int:
    resource, peer = (options.first, options.second) if options.second else (None, options.first)
    if resource and (options.path or options.size or options.port):
        raise AdminError("--path, --size and --port are only for a resource that the trial makes")
    request = trial.Request(
        peer=peer,
        resource=resource,
        routes=[Route(*ends) for ends in options.path or []],
        mib=options.size or TRIAL_MIB,
        port=options.port or TRIAL_PORT,
        rounds=options.rounds,
        seconds=options.seconds,
        pull=options.pull,
        yes=options.yes,
        output=options.output,
    )
    return trial.trial(request)


def run_report(options: Options) -> int:
    emit(report.gather(), options.output, private=True)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="drbd-rdma",
        description="Watch, check and change DRBD's RDMA transport.",
        epilog="See drbd-rdma(8).",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {release()}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        run: Callable[[Options], int], summary: str, *, filters: bool = False
    ) -> argparse.ArgumentParser:
        name, description = run.__name__.removeprefix("run_"), summary[0].upper() + summary[1:]
        new = commands.add_parser(name, help=summary, description=f"{description}.")
        new.set_defaults(run=run)
        if filters:
            text = "only resources with this name, which may contain * and ?; can be repeated"
            new.add_argument("-r", "--resource", action="append", metavar="NAME", help=text)
        return new

    def number(to: argparse.ArgumentParser, flag: str, default: int, text: str) -> None:
        to.add_argument(flag, type=positive, default=default, help=f"{text} (default: {default})")

    def output(to: argparse.ArgumentParser, text: str, default: str | None = None) -> None:
        to.add_argument("-o", "--output", type=Path, default=default, metavar="FILE", help=text)

    def changing(to: argparse.ArgumentParser, on_timeout: str) -> None:
        to.add_argument(
            "-n", "--dry-run", action="store_true", help="only check, and show the plan"
        )
        to.add_argument("-y", "--yes", action="store_true", help="do not ask before starting")
        text = f"{on_timeout} (default: %(default)s)"
        to.add_argument("--timeout", type=int, default=60, metavar="SECONDS", help=text)

    new = command(run_status, "show the transport and its paths", filters=True)
    formats = new.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--prometheus", action="store_true", help="print Prometheus text")
    formats.add_argument("-t", "--table", action="store_true", help="print a line for each path")
    formats.add_argument("-w", "--watch", action="store_true", help="keep that table up to date")
    output(new, "replace this file, and print nothing")

    new = command(run_doctor, "check the module and the paths, and suggest fixes", filters=True)
    formats = new.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--check", action="store_true", help="behave as a monitoring plugin")
    new.add_argument("--cluster", action="store_true", help="check all nodes, by ssh")
    new.add_argument("-q", "--quiet", action="store_true", help="leave out the checks that pass")

    new = command(run_switch, "change this node over to another transport, if that is safe")
    new.add_argument("transport", choices=("rust", "c"))
    changing(new, "go back if the peers do not reconnect in this time")
    text = "wait for resyncs to end, before the change and after it"
    new.add_argument("--wait", action="store_true", help=text)

    new = command(run_move, "move resources from TCP to RDMA, or back, on all nodes", filters=True)
    new.add_argument("transport", choices=("rdma", "tcp"), nargs="?", default="rdma")
    text = "also give each connection a path in this network, such as 198.51.100.0/24"
    new.add_argument("--add-network", type=network, metavar="NETWORK", help=text)
    changing(new, "stop if a connection does not come up in this time")

    new = command(run_plan, "print the steps from TCP to RDMA, or back", filters=True)
    new.add_argument("transport", choices=("rdma", "tcp"), nargs="?", default="rdma")

    new = command(run_probe, "exchange RDMA traffic with the peers, without DRBD", filters=True)
    roles = new.add_mutually_exclusive_group()
    roles.add_argument("--listen", action="store_true", help="answer the peers' probes")
    roles.add_argument("--cluster", action="store_true", help="probe between all nodes, by ssh")
    text = "with --cluster, also probe this network; can be repeated"
    new.add_argument("--network", type=network, action="append", default=[], help=text)
    number(new, "--port", rping.PORT, "the RDMA port")
    number(new, "--seconds", 600, "how long to listen")

    new = command(run_trial, "check data, failover and speed between two hosts")
    text = "a resource that holds no data; by default the trial makes its own"
    new.add_argument("first", metavar="[RESOURCE]", help=text)
    # With nargs="?", argparse would refuse an option between the two.
    text = "the other host, as root would name it to ssh"
    new.add_argument("second", metavar="PEER", help=text).required = False
    new.add_argument(
        "--path",
        nargs=2,
        type=ip_address,
        action="append",
        metavar=("LOCAL", "PEER"),
        help="the addresses of a path; may be repeated (default: each subnet of an RDMA port)",
    )
    new.add_argument("--size", type=positive, help=f"the disk size in MiB (default: {TRIAL_MIB})")
    new.add_argument("--port", type=positive, help=f"the paths' port (default: {TRIAL_PORT})")
    new.add_argument("--pull", action="store_true", help="also ask for a cable to be pulled")
    number(new, "--rounds", 3, "how often each transport is measured")
    number(new, "--seconds", 10, "how long a job runs")
    output(new, "where the report goes (default: %(default)s)", "drbd-rdma-trial.txt")
    new.add_argument("-y", "--yes", action="store_true", help="do not ask before starting")

    output(command(run_report, "gather what a bug report needs"), "write to this file")
    # Without a help text, it is not listed.
    commands.add_parser("agent").set_defaults(run=run_agent)
    return parser


def main() -> int:
    options = make_parser().parse_args()
    try:
        if os.geteuid():
            raise AdminError("run this command as root")
        exit_status: int = options.run(options)
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:
        # The reader has seen enough. This is how any other program would end.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
        return 128 + signal.SIGPIPE
    except (AdminError, OSError) as error:
        if getattr(options, "check", False):
            say(f"DRBD-RDMA UNKNOWN - {error}")
            return UNKNOWN
        say(f"drbd-rdma: {error}", descriptor=2)
        return 1
    except KeyboardInterrupt:
        return 130
