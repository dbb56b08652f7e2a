"""Opens a file, a URL or a camera with FFmpeg."""

import errno
import os
import sys
import warnings

import av
from av.container import InputContainer

from lookonce.core.errors import InputError
from lookonce.core.text import format_truncated_list
from lookonce.media.video.source import VideoSource

OPEN_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 5.0
HLS_READ_TIMEOUT_SECONDS = 30.0  # HLS sends nothing between segments, which last up to about 10 seconds
URL_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "udp", "tcp")

# The system's CA bundle on Debian and its derivatives, Fedora, openSUSE and Alpine.
_CA_BUNDLE_PATHS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def open_container(source: VideoSource) -> InputContainer:
    """Open `source`. A file cannot refer to a URL, nor a stream to a file. Raises InputError."""
    try:
        if source.kind == "camera":
            return _open_camera(source.location)
        if source.kind == "url":
            return _open_url(source)
        return _open(f"file:{os.path.abspath(source.location)}", {"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        hint = "; it is not a video, or it is truncated" if isinstance(error, av.InvalidDataError) else ""
        if source.location.lower().partition("://")[0] in ("https", "rtsps", "rtmps") and error.errno == errno.EIO:
            hint = "; if the server's certificate is not trusted, set SSL_CERT_FILE to its CA bundle"
        if source.kind == "camera" and error.errno == errno.ENOENT:
            hint = "; no such camera is connected"
        raise InputError(source.name, f"cannot be opened: {format_ffmpeg_error(error)}{hint}") from None


def format_ffmpeg_error(error: av.FFmpegError) -> str:
    """Return the message without the URL, which str(error) quotes with its password."""
    if isinstance(error, av.ExitError):  # PyAV's timeout interrupts FFmpeg
        return "no data arrived within the timeout"
    return error.strerror or type(error).__name__


def get_format_name(container: InputContainer) -> str:
    """Return the demuxer's first name, such as "mov" or "hls"."""
    return container.format.name.partition(",")[0]


def _open(url: str, options: dict[str, str], timeout: tuple[float, float] | None = None) -> InputContainer:
    # PyAV sets genpts, which gives B-frames in AVI the presentation times of their decoding order.
    return av.open(url, container_options=options | {"fflags": "-genpts"}, timeout=timeout)


def _open_url(source: VideoSource) -> InputContainer:
    scheme, _, remainder = source.location.partition("://")
    scheme = scheme.lower()
    if scheme not in URL_SCHEMES:
        raise InputError(source.name, f"the protocol is not supported; use one of {', '.join(URL_SCHEMES)}")
    options = {
        "protocol_whitelist": ",".join((*URL_SCHEMES, "rtp", "tls", "crypto", "httpproxy")),
        "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames
        "analyzeduration": "500000",  # microseconds; the default delays the first frame by five seconds
        "tls_verify": "1",
        "http_persistent": "0",  # when a reused connection fails to get an HLS segment, FFmpeg 9.1 aborts the process
    }
    if ca_bundle := _find_ca_bundle():
        options["ca_file"] = ca_bundle
    # Which options apply depends on the server's redirects and format.
    warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=r"lookonce\.")
    url = f"{scheme}://{remainder}"
    needs_ca_bundle = scheme == "https" and "ca_file" in options
    if ".m3u8" not in url.lower():
        try:
            container = _open_direct_url(url, options)
        except av.InvalidDataError:
            if not needs_ca_bundle:  # otherwise it may be a playlist whose segments failed verification
                raise
        else:
            if get_format_name(container) != "hls":
                return container
            container.close()  # the timeout of an open container cannot be changed
    if needs_ca_bundle:
        from lookonce.media.video.hls import open_with_ca_bundle

        return open_with_ca_bundle(url, options, HLS_READ_TIMEOUT_SECONDS)
    return _open(url, options, (HLS_READ_TIMEOUT_SECONDS, HLS_READ_TIMEOUT_SECONDS))


def _open_direct_url(url: str, options: dict[str, str]) -> InputContainer:
    timeout = (OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    # For a .jpg URL, FFmpeg would select a demuxer that fails without Content-Length.
    is_jpeg = url.lower().partition("?")[0].endswith((".jpg", ".jpeg"))
    container = _open(url, options, timeout)
    if is_jpeg and get_format_name(container) == "image2":
        container.close()
        return av.open(url, format="jpeg_pipe", container_options=options, timeout=timeout)
    return container


def _find_ca_bundle() -> str | None:
    """PyAV's Linux wheels look for certificates where their build machine had them. Other systems have a TLS API."""
    system_paths = _CA_BUNDLE_PATHS if sys.platform == "linux" else ()
    return os.environ.get("SSL_CERT_FILE") or next(filter(os.path.isfile, system_paths), None)


def _open_camera(camera: str) -> InputContainer:
    if sys.platform == "darwin":
        return av.open(f"{camera}:none", format="avfoundation", container_options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(f"video={_get_directshow_name(camera)}", format="dshow")
    return av.open(f"/dev/video{camera}" if camera.isdecimal() else camera, format="v4l2")


def _get_directshow_name(camera: str) -> str:
    """DirectShow opens a device by name. A camera's number is its index among the video devices, as in OpenCV."""
    devices = [device for device in av.enumerate_input_devices("dshow") if "video" in device.media_types]
    if camera.isdecimal() and int(camera) < len(devices):
        return devices[int(camera)].name
    descriptions = [f"{index} ({device.description})" for index, device in enumerate(devices)]
    raise InputError(camera, f"no such camera; connected cameras: {format_truncated_list(descriptions) or 'none'}")
