# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma keeps out of its reports and complaints, and how it writes files."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from admin import AdminError, attempt, main, report, without_secrets


def report_of(monkeypatch, command_line, kernel_log="", other_log=""):
    """The report of a host that has nothing to tell but these."""

    def run(*command):
        log = kernel_log if "--kernel" in command else f"{kernel_log}\n{other_log}"
        return True, log if command[0] == "dmesg" else ""

    monkeypatch.setattr(report, "attempt", run)
    monkeypatch.setattr(report, "read", lambda _: command_line)
    monkeypatch.setattr(report.doctor, "examine", lambda _: [])
    monkeypatch.setattr(report.state, "collect", lambda *_, **__: SimpleNamespace(as_json=str))
    return "\n".join(report.gather())


@pytest.mark.parametrize(
    ("parameter", "kernel_log", "other_log"),
    [
        ("pw=hunter2", "Kernel command line: rdma pw=hunter2", ""),
        ("pw=hunter2", 'Unknown kernel command line parameters "rdma pw=hunter2", will be', ""),
        ("pw=hunter2-rdma", "  with environment:\n[ 1.0]     pw=hunter2-rdma", ""),
        ("hunter2-rdma", "  with arguments:\n[ 1.0]     hunter2-rdma", ""),
        ("a.dh-key=hunter2", "WARNING: a crash\na: `hunter2' invalid for parameter `dh_key'", ""),
        ("nvme_rdma.secret=hunter2", "", ""),
        ('pw="two hunter2-rdma words"', "", ""),
        ('pw="two iommu=hunter2 words"', "", ""),
        ("netroot=iscsi:me:hunter2@san", "", "dracut: logging in to drbd-san as me:hunter2"),
    ],
)
def test_a_password_among_the_boot_parameters_is_never_in_a_report(
    monkeypatch, parameter, kernel_log, other_log
):
    command_line = f"ro ip=dhcp iommu.strict=0 {parameter} drbd_transport_rdma.tos=106"
    log = f"drbd r0: protocol error from ip 192.0.2.2\n{kernel_log}"
    text = report_of(monkeypatch, command_line, log, other_log)
    assert "hunter2" not in text
    assert "\niommu.strict=0 drbd_transport_rdma.tos=106\n" in text
    assert "drbd r0: protocol error" in text


def test_a_report_keeps_crashes():
    assert report.excerpt("usb 1\nBUG: here\n RIP: there") == "BUG: here\n RIP: there"


def test_a_shared_secret_is_left_out_of_settings_and_complaints():
    shown = '  shared-secret\t"it\'s; a "secret";\n  protocol C;'
    assert without_secrets(shown) == "  shared-secret (left out)\n  protocol C;"
    complain = "echo Command \\'drbdsetup --shared-secret=a b\\' has failed >&2; false"
    assert attempt("sh", "-c", complain) == (False, "Command 'drbdsetup --shared-secret (left out)")


@pytest.mark.parametrize("name", ["new", "old", "link"])
def test_only_its_owner_can_read_a_report(monkeypatch, tmp_path, name):
    monkeypatch.setattr(report, "gather", lambda: ["text"])
    (tmp_path / "old").touch(0o644)
    (tmp_path / "link").symlink_to("old")
    file = tmp_path / name
    main.run_report(main.make_parser().parse_args(["report", "-o", str(file)]))
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("text\n", 0o600)


def test_a_file_is_replaced_whole_and_a_link_is_followed(tmp_path):
    file, link = tmp_path / "drbd-rdma.prom", tmp_path / "link"
    main.emit(["old"], file)
    with file.open() as reader:
        main.emit(["new"], file)
        assert (reader.read(), file.read_text()) == ("old\n", "new\n")
    link.symlink_to(file)
    main.emit(["newer"], link)
    assert (file.read_text(), {*tmp_path.iterdir()}) == ("newer\n", {file, link})


def test_no_other_file_is_overwritten_on_the_way(tmp_path):
    other = tmp_path / "other"
    other.write_text("data")
    (tmp_path / f".out.{os.getpid()}").symlink_to(other)
    main.emit(["text"], tmp_path / "out")
    assert other.read_text() == "data"


def test_a_disk_is_refused_as_the_output(monkeypatch, tmp_path):
    disk = tmp_path / "disk"
    disk.write_text("data")
    monkeypatch.setattr(Path, "is_block_device", lambda path: path == disk)
    with pytest.raises(AdminError, match="is a disk"):
        main.emit(["text"], disk)
    assert disk.read_text() == "data"
