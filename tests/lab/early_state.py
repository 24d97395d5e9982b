# SPDX-License-Identifier: GPL-2.0-only
"""The one needless reconnect of DRBD 9.3.3 that the lab excuses.

DRBD limits its wait for data while it connects. `receive_state` lifts the limit, but only if the
node has already begun to send its own state. If the peer's state arrives before that, the limit
stays, and DRBD drops the connection as soon as the data stream is idle for 5 seconds.
"""

import re

WARNING = r"drbd (\S+)/\d+ \S+ (\S+): Initial UUIDs and state not sent yet.*\n"
# DRBD's warning about the order, and then a timeout that is the first end of that connection.
RECONNECT = re.compile(
    rf"{WARNING}"
    r"(?=(?:(?!.*drbd \1 \2: conn\( Connected -> ).*\n)*?.*drbd \1 \2: sock_recvmsg returned -11\n)"
)


def is_due(log: str) -> bool:
    """Whether a node's log has the warning for a connection that has not ended since."""
    return any(
        f"drbd {found[1]} {found[2]}: conn( Connected -> " not in log[found.end() :]
        for found in re.finditer(WARNING, log)
    )


def reconnects(log: str) -> list[str]:
    """The connections, as `resource:peer`, that a node's log shows to have ended in this way."""
    return [f"{resource}:{peer}" for resource, peer in RECONNECT.findall(log)]
