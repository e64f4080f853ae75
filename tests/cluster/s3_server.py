"""A real S3 server for tests: `rclone serve s3`, on loopback or on a machine of the testbed."""

import re
import secrets
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

BUCKET = "bucket"


@cache
def _has_server():
    return shutil.which("rclone") and " s3 " in subprocess.getoutput("rclone serve --help")


class S3Server:
    """Serves one empty bucket. Clients need `environment`; the bucket's files are in `folder`."""

    def __init__(self, machine=None):
        if not _has_server():
            pytest.skip("needs rclone 1.65 or later, as an S3 server")
        self._machine = machine
        self._address = f"{machine.ip if machine else '127.0.0.1'}:0"
        self.secret = secrets.token_hex(16)

    def __enter__(self):
        self._root = "/tmp/s3" if self._machine else tempfile.mkdtemp(prefix="s3-")
        self.folder = (self._machine.path(self._root) if self._machine else Path(self._root)) / BUCKET
        self.folder.mkdir(parents=True)
        self.start()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder.parent)

    def uri(self, key):
        return f"s3://{BUCKET}/{key}"

    def start(self):
        """Starts the server, or after `stop` starts it again on the same port."""
        command = ["rclone", "serve", "s3", self._root, "--config=", f"--addr={self._address}"]
        command += [f"--auth-key=tester,{self.secret}", "--dir-cache-time=0s"]
        if self._machine:
            self._process = self._machine.start(*command)
        else:
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        said = ""
        while not (found := re.search(r"http://([\d.]+:\d+)", said)):
            line = self._process.stdout.readline()
            assert line, f"rclone did not start: {said}"
            said += line
        self._address = found[1]
        # A pipe that nobody reads would fill up and stall the server.
        self._drain = subprocess.Popen(["cat"], stdin=self._process.stdout, stdout=subprocess.DEVNULL)

    def stop(self):
        if self._process.poll() is None:
            self._machine.signal(self._process, 9) if self._machine else self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._drain.wait()
