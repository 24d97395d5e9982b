# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's boot parameters. Some hold passwords, for iSCSI or NVMe for example."""

import re

# Only these are known to hold no secret. A secret can have any name, so no list of those would do.
HARMLESS = re.compile(
    r"((intel_|amd_)?iommu|iommu\.(strict|passthrough|forcedac)|swiotlb"
    r"|drbd\.(minor_count|protocol_version_min|strict_names)"
    r"|drbd_transport_rdma\.(tos|extension|memory_limit|check_page_size))=[\w,+-]*"
)


def parameters(command_line: str) -> list[str]:
    """Splits as the kernel does: quotation marks protect spaces, and are then dropped."""
    words = re.findall(r'(?:[^\s"]|"[^"]*"?)+', command_line)
    return [word.replace('"', "") for word in words]


def harmless(command_line: str) -> list[str]:
    return [word for word in parameters(command_line) if HARMLESS.fullmatch(word)]


def _quotes(line: str, parameter: str) -> bool:
    name, _, value = parameter.partition("=")
    if not value:
        # The kernel lists such words one to a line, as the arguments of init.
        return line.endswith(f"  {parameter}")
    # A module that rejects a parameter logs the value, and the name without the module's own.
    short = re.escape(name.rpartition(".")[2].replace("-", "_"))
    return value in line and bool(re.search(rf"\b{short}\b", line.replace("-", "_")))


def without_parameters(log: str, command_line: str) -> str:
    """Leaves out each line that quotes the command line, or a parameter that may be a secret."""
    private = [word for word in parameters(command_line) if not HARMLESS.fullmatch(word)]
    return "\n".join(
        line
        for line in log.splitlines()
        if "command line" not in line.lower() and not any(_quotes(line, word) for word in private)
    )
