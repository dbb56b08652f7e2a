"""Loopback servers that the stream tests start and stop."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil

from tests.helpers import require_program, wait_until, write_test_file
from tests.media.support import make_ffmpeg_command


class FileHandler(SimpleHTTPRequestHandler):
    """Sends files with Content-Length, and without support for ranges."""

    def log_message(self, *arguments):
        pass


class UnknownLengthHandler(FileHandler):
    def send_header(self, keyword, value):
        if keyword != "Content-Length":
            super().send_header(keyword, value)


class ChunkedHandler(FileHandler):
    protocol_version = "HTTP/1.1"

    def send_header(self, keyword, value):
        super().send_header(*(("Transfer-Encoding", "chunked") if keyword == "Content-Length" else (keyword, value)))

    def copyfile(self, source, output):
        for chunk in (*iter(lambda: source.read(4096), b""), b""):
            output.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


@contextmanager
def serve_directory(directory, handler=FileHandler, certificate_path=None):
    """Yield the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=directory)) as server:
        server.handle_error = lambda *arguments: None  # clients disconnect early
        if certificate_path:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(certificate_path, certificate_path.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if certificate_path else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_certificate(path, subject_name="IP:127.0.0.1"):
    """Write a self-signed certificate, and its key with the suffix .key."""
    options = ["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=test"]
    options += ["-addext", f"subjectAltName={subject_name}", "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([require_program("openssl"), *options], check=True, capture_output=True)
    return path


def find_free_ports(port_count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(port_count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def send_in_real_time(path, *output_options, loop_count=-1):
    """Return a context in which FFmpeg sends the video at `path`."""
    command = make_ffmpeg_command("-re", "-stream_loop", loop_count, "-i", path, "-c", "copy", *output_options)
    return run_process(command, stderr=subprocess.DEVNULL)


@contextmanager
def serve_live_stream(path, port, loop_count=-1):
    """Send the video at `path` as MPEG-TS over HTTP, to one client. Yield the URL."""
    url = f"http://127.0.0.1:{port}/live"
    with send_in_real_time(path, "-f", "mpegts", "-listen", 1, url, loop_count=loop_count) as process:
        wait_until(psutil.Process(process.pid).net_connections)  # a test connection would be the one client
        yield url


@contextmanager
def run_mediamtx(directory, ports, certificate_path):
    """Serve on `ports`, a dictionary with the keys rtsp, rtsps, rtmp and rtmps. Yield the path of the log."""
    config = dict.fromkeys(("hls", "webrtc", "srt"), False) | {"paths": {"all_others": {}}, "rtspTransports": ["tcp"]}
    config |= {f"{scheme}Address": f"127.0.0.1:{port}" for scheme, port in ports.items()}
    for scheme in ("rtsp", "rtmp"):
        config[f"{scheme}Encryption"] = "optional"
        config[f"{scheme}ServerCert"] = str(certificate_path)
        config[f"{scheme}ServerKey"] = str(certificate_path.with_suffix(".key"))
    config["authInternalUsers"] = [
        {"user": "any", "permissions": [{"action": "publish"}, {"action": "read", "path": "public"}]},
        {"user": "admin", "pass": "s3cret", "permissions": [{"action": "read"}]},
    ]
    command = [require_program("mediamtx"), write_test_file(directory / "mediamtx.yml", json.dumps(config))]
    log_path = directory / "mediamtx.log"
    with open(log_path, "w") as log_file, run_process(command, stdout=log_file, cwd=directory):
        wait_until(lambda: all(f":{port}" in log_path.read_text() for port in ports.values()), timeout=10)
        yield log_path
