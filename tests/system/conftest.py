# SPDX-License-Identifier: GPL-2.0-only
"""The harness. It shares boots between tests, and checks that every test ends clean."""

import random
import re
import shutil
import subprocess
import time
import traceback

import pytest

from lab import LAB, REPO, drbd_utils, profiles, vendor
from lab.cluster import IMITATED_C, Standin
from lab.drbd import Drbd
from lab.excuses import EXCUSES
from lab.kernels import KERNELS, QUICK_KERNELS
from lab.modules import POLLER, RUNTIME, Build, NoDrbd, find_drbd, has_drbd
from lab.node import Rack
from lab.steps import digest

RESULTS = LAB / "results"
# What ADAPTER runs, unless ONLY says otherwise.
UNDER_A_PROFILE = r"test_(replication|paths|flow|devices)\.py"
# The files whose tests `make test` runs, unless they need guests.
QUICK_ON_THE_HOST = r"test_(proto|compile_fail|sources|admin_\w+)\.py"


def pytest_addoption(parser):
    parser.addoption("--kernel", default="debug")
    parser.addoption("--cpus", type=int, default=1)
    parser.addoption("--only", help="run the tests whose names contain this, or match this regex")
    parser.addoption(
        "--adapter", default="", type=profiles.checked, help="profiles under our nodes"
    )
    parser.addoption("--part", choices=["quick", "rest"], help="for make test, or make check")
    parser.addoption("--full", action="store_true")
    parser.addoption("--brief", action="store_true", help="with --full: all tests, but short forms")
    parser.addoption("--resume", action="store_true", help="leave out what has passed already")
    parser.addoption("--require-drbd", action="store_true")
    parser.addoption("--transport", default="rust", help="c, to see what the C transport does")
    parser.addoption("--parameters", default="", help="module parameters for our transport")


def pytest_configure(config):
    sources = subprocess.run(
        "find . -name '*.git' -prune -o -type f ! -name '*.md' -print0 | sort -z | xargs -0 md5sum",
        shell=True,
        cwd=REPO,
        capture_output=True,
        text=True,
        check=True,
    )
    settings = [
        str(config.getoption(name))
        for name in ("kernel", "cpus", "transport", "parameters", "full", "brief", "adapter")
    ]
    settings += [RUNTIME, POLLER]
    config.passed_file = RESULTS / "passed" / digest(sources.stdout, *settings)
    config.passed_file.parent.mkdir(parents=True, exist_ok=True)


def pytest_generate_tests(metafunc):
    if metafunc.config.option.part == "quick" and metafunc.definition.get_closest_marker("quick"):
        metafunc.parametrize("lab", QUICK_KERNELS, indirect=True, ids=lambda kernel: kernel.name)


def is_in_part(item, part):
    """The quick scenarios are in both parts, because each runs them on other kernels."""
    on_the_host = re.search(QUICK_ON_THE_HOST, item.nodeid) and "lab" not in item.fixturenames
    if part == "quick":
        return on_the_host or item.get_closest_marker("quick")
    return not (part == "rest" and on_the_host)


def kernel_of(item):
    chosen = KERNELS[item.config.option.kernel]
    if item.get_closest_marker("vendor"):
        return vendor.kernel_for(chosen)
    if hasattr(item, "callspec") and "lab" in item.callspec.params:
        return item.callspec.params["lab"]
    return chosen.or_stock if item.get_closest_marker("stock") else chosen


def pytest_collection_modifyitems(config, items):
    passed = config.passed_file
    done = passed.read_text().splitlines() if config.option.resume and passed.exists() else []
    only = config.option.only or (UNDER_A_PROFILE if config.option.adapter else "")
    wanted = [
        item
        for item in items
        if (config.option.full or not item.get_closest_marker("full"))
        and (config.option.full or only or not item.get_closest_marker("on_request"))
        and is_in_part(item, config.option.part)
        and re.search(only, item.nodeid)
        and item.nodeid not in done
    ]
    # Tests without guests come first, and each kernel is booted once.
    wanted.sort(
        key=lambda item: (
            "lab" in item.fixturenames,
            kernel_of(item).name if "lab" in item.fixturenames else "",
            *(bool(item.get_closest_marker(name)) for name in ("iwarp", "vendor")),
        )
    )
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = wanted
    for item in wanted:
        if item.get_closest_marker("harness"):
            item.user_properties.append(("harness", True))


class Racks:
    """Keeps one rack running."""

    def __init__(self, cpus):
        self.cpus = cpus
        self.current = None

    def get(self, kernel, driver, vendor_nodes):
        rack = self.current
        if rack and (rack.kernel, rack.driver, rack.vendor_nodes) != (kernel, driver, vendor_nodes):
            self.retire()
        self.current = self.current or Rack(
            kernel, RESULTS / "guests", self.cpus, driver=driver, vendor_nodes=vendor_nodes
        )
        return self.current

    def retire(self):
        """Looks for leaks, which is too slow to do after each test, and ends the guests."""
        try:
            if self.current:
                self.current.check_leaks()
        finally:
            self.close()

    def close(self):
        if self.current:
            self.current.close()
        self.current = None


class Lab:
    """What a test uses to get its cluster."""

    def __init__(self, request, racks):
        self.options = request.config.option
        self.kernel = kernel_of(request.node)
        marker = request.node.get_closest_marker("vendor")
        self.vendor_nodes = marker.args if marker else ()
        self.driver = "siw" if request.node.get_closest_marker("iwarp") else "rxe"
        self.random = random.Random(request.node.name)
        self._node = request.node
        self._racks = racks
        self._cluster = None

    def scale(self, short, long):
        """The size of something in make test, and in make test-full."""
        return long if self.options.full and not self.options.brief else short

    def pause(self, most):
        """Lets a seeded while pass, so that the next step meets another state each time."""
        time.sleep(self.random.uniform(0, most))

    def _start(self, kind, transports, testing, parameters, adapter, protocol="native", **form):
        """For the plain `protocol`, the second node imitates the C transport."""
        transports = transports or [self.options.transport] * 2
        if protocol == "plain" and transports[1] == "rust":
            transports, testing = [transports[0], IMITATED_C], True
        parameters = parameters or self.options.parameters
        if (testing or adapter) and transports[0] != "rust":
            pytest.skip("only our transport has injection hooks and profiles")
        if self.driver == "siw" and {"c", IMITATED_C} & {*transports}:
            pytest.skip("iWARP needs the native protocol")
        if self.driver == "siw" and not self.kernel.has_siw:
            pytest.skip(f"Debian's {self.kernel.name} kernel has no soft-iWARP")
        if any(transports[index] == "c" for index in self.vendor_nodes if index < len(transports)):
            pytest.skip("the lab's C transport is built for the kernel's own RDMA stack")
        # Profiles are models on top of rxe, and the stand-in's tests are about DRBD's contract.
        if adapter is None:
            adapter = self.options.adapter if kind is Drbd and self.driver == "rxe" else ""
        build = Build(self.kernel, kind is Standin, testing or bool(adapter), **form)
        self.record_host(standin=kind is Standin)
        rack = self._racks.get(self.kernel, self.driver, self.vendor_nodes)
        self._cluster = kind(rack, build, transports, parameters, adapter)
        self._cluster.c_on_trial = self.options.transport == "c"
        return self._cluster

    def record_host(self, *, standin):
        self._node.user_properties.append(("host", "the stand-in" if standin else "DRBD"))

    def need_drbd(self):
        try:
            return find_drbd(self.kernel)
        except NoDrbd as reason:
            self.lack_drbd(reason)

    def lack_drbd(self, reason):
        (pytest.fail if self.options.require_drbd else pytest.skip)(f"needs DRBD: {reason}")

    def drbd(self, *transports, testing=False, parameters="", adapter=None, protocol="native"):
        self.need_drbd()
        return self._start(Drbd, transports, testing, parameters, adapter, protocol)

    def standin(self, *, testing=False, parameters="", adapter=None, **form):
        return self._start(Standin, (), testing, parameters, adapter, **form)

    def cluster(self, **settings):
        """Two of our nodes: on DRBD if that is there or required, and else on the stand-in."""
        real = has_drbd(self.kernel) or self.options.require_drbd
        return (self.drbd if real else self.standin)(**settings)

    def idle_nodes(self, **settings):
        """For a test that never reaches the module's host, so none is recorded."""
        nodes = self.cluster(**settings).nodes
        self._node.user_properties.clear()
        return nodes

    def kunit_node(self, adapter=""):
        return self.idle_nodes(testing=True, adapter=adapter)[0]

    def finish(self):
        if self._cluster:
            self._cluster.check_clean()
            self._cluster = None
        if self._node.get_closest_marker("reboot"):
            self._racks.retire()

    def abandon(self):
        """Keeps the guests' logs, and makes sure that no later test gets these guests."""
        if not self._racks.current:
            return None
        for node in self._cluster.nodes + self._cluster.outsiders if self._cluster else []:
            node.save_evidence()
        self._racks.close()
        kept = RESULTS / "failed" / re.sub(r"[^\w.-]+", "_", self._node.name)
        shutil.rmtree(kept, ignore_errors=True)
        return shutil.copytree(RESULTS / "guests", kept)


@pytest.fixture(scope="session")
def racks(pytestconfig):
    racks = Racks(pytestconfig.option.cpus)
    yield racks
    racks.retire()


@pytest.fixture
def lab(request, racks):
    if request.node.get_closest_marker("vendor"):
        try:
            vendor.find_modules(kernel_of(request.node))
        except vendor.NoVendorStack as reason:
            pytest.skip(str(reason))
    return Lab(request, racks)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    lab = item.funcargs.get("lab")
    try:
        yield
        if lab:
            lab.finish()
    except (Exception, pytest.fail.Exception) as error:
        if lab and (kept := lab.abandon()):
            (kept / "error").write_text("".join(traceback.format_exception(error)))
            error.add_note(f"The guests' consoles and logs are in {kept}")
        raise
    with item.config.passed_file.open("a") as file:
        print(item.nodeid, file=file)


def pytest_report_teststatus(report):
    if report.when == "call" and report.passed:
        host = dict(report.user_properties).get("host")
        return "passed", ".", f"PASSED{f' on {host}' if host else ''} in {report.duration:.0f} s"
    return None


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter:
        return
    passed, failed, errors, skipped = (
        reporter.stats.get(k, []) for k in ("passed", "failed", "error", "skipped")
    )
    for report in passed:
        for figure in (value for key, value in report.user_properties if key == "figure"):
            print(figure)
    marks = [dict(report.user_properties) for report in passed]
    hosts = ["harness" if "harness" in mark else mark.get("host") for mark in marks]
    print(
        f"{hosts.count('DRBD')} passed on real DRBD, {hosts.count('the stand-in')} on the stand-in"
        f" (which is not DRBD), {hosts.count(None)} use neither, and {hosts.count('harness')}"
        " test the lab itself"
    )
    if any("test_admin_" in report.nodeid for report in passed + failed):
        print(f"The tests of drbd-rdma have used {drbd_utils.describe()}")
    print(EXCUSES.summary())
    print(f"{len(passed)} passed, {len(failed) + len(errors)} failed, {len(skipped)} skipped")
