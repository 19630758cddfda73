"""DCMTK's storage server, for the tests to send to on loopback."""

import socket
import subprocess
import time
from contextlib import contextmanager

import pydicom


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def archive(folder, *options):
    """Yields its address. It keeps one file in `folder` for each SOP instance UID."""
    folder.mkdir(exist_ok=True)
    port = free_port()
    # By its path, because pynetdicom installs a program of the same name.
    command = ["/usr/bin/storescp", "--quiet", "--output-directory", folder, *options, str(port)]
    with subprocess.Popen(command) as server:
        try:
            deadline = time.monotonic() + 20
            while not _answers(port):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield f"ARCHIVE@127.0.0.1:{port}"
        finally:
            server.kill()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def received(folder):
    """The files by their modality."""
    found = {}
    for path in folder.iterdir():
        found.setdefault(pydicom.dcmread(path, stop_before_pixels=True).Modality, []).append(path)
    return found
