"""Real servers for tests, all on 127.0.0.1: SeaweedFS for S3, and a Dask scheduler with two workers."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid

import psutil
import pytest

HOST = "127.0.0.1"


def eventually(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def started(command, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def aws_environment(folder, port):
    """Settings under which no AWS library looks anywhere but at `port`."""
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    }


class S3:
    """The server, and a client of it that shares no code with spanfold."""

    def __init__(self, port):
        from pyarrow import fs

        self.port = port
        self.files = fs.S3FileSystem(endpoint_override=f"http://{HOST}:{port}", allow_bucket_creation=True)

    def prefix(self):
        return f"s3://traces/{uuid.uuid4().hex}"

    def put(self, url, content):
        with self.files.open_output_stream(url.removeprefix("s3://"), compression=None) as sink:
            sink.write(content)

    def get(self, url):
        with self.files.open_input_file(url.removeprefix("s3://")) as file:
            return file.read()

    def keys(self, url):
        from pyarrow import fs

        path = url.removeprefix("s3://").rstrip("/")
        found = self.files.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
        return sorted(each.path[len(path) + 1 :] for each in found if each.is_file)


@contextlib.contextmanager
def seaweedfs(folder):
    if not shutil.which("weed"):
        pytest.skip("needs weed, the SeaweedFS server, on PATH")
    options = [
        f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = free_ports(len(options))
    command = [
        "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        f"-s3.ip.bind={HOST}",
    ]
    command += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=32",
    ]
    command += [f"-filer.localSocket={folder}/f.sock", f"-s3.localSocket={folder}/s.sock"]
    command += [f"{option}={port}" for option, port in zip(options, ports, strict=True)]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in aws_environment(folder, ports[0]).items():
            patch.setenv(name, value)
        with started(command, folder / "weed.log", cwd=folder) as process:

            def listening():
                assert process.poll() is None, (folder / "weed.log").read_text()
                with socket.socket() as probe:
                    return probe.connect_ex((HOST, ports[0])) == 0

            eventually(listening)
            server = S3(ports[0])
            server.files.create_dir("traces")
            yield server


@contextlib.contextmanager
def dask_cluster(folder):
    """The scheduler's address, its process, and the two worker processes."""
    distributed = pytest.importorskip("distributed")
    dask, [port] = [sys.executable, "-m", "dask"], free_ports(1)
    address = f"tcp://{HOST}:{port}"
    local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    single = ["--nthreads", "1", "--no-nanny", "--local-directory", folder]
    with contextlib.ExitStack() as running:
        scheduler = running.enter_context(
            started([*dask, "scheduler", "--port", port, *local], folder / "scheduler.log")
        )
        workers = [
            running.enter_context(
                started([*dask, "worker", address, *local, *single], folder / f"worker{n}.log")
            )
            for n in range(2)
        ]
        with distributed.Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, scheduler, [psutil.Process(worker.pid) for worker in workers]
