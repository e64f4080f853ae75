"""Every network address that a command and its children bind, connect or send to, by strace."""

import re
import shutil

import pytest

_LOG = "/tmp/strace.log"


def traced():
    """The words to put before the command."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    return ["strace", "-f", "--seccomp-bpf", "-qq", "-o", _LOG, "-e", "trace=bind,connect,sendto,sendmmsg"]


def addresses_in(machine):
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', machine.path(_LOG).read_text())
    return {address.removeprefix("::ffff:") for address in found}
