"""Every network address that a command and its children bind, connect or send to, by strace."""

import re
import shutil

import pytest

_LOG = "/tmp/strace.log"


def traced():
    """The words to put before the command."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    # strace fails or hangs if a process is killed while it handles that process's stop, so signals are spaced out.
    calls = ["-e", "trace=bind,connect,sendto,sendmmsg,kill", "-e", "inject=kill:delay_exit=100ms"]
    return ["strace", "-f", "--seccomp-bpf", "-qq", "-o", _LOG, *calls]


def addresses_in(machine):
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', machine.path(_LOG).read_text())
    return {address.removeprefix("::ffff:") for address in found}
