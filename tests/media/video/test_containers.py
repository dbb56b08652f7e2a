from types import SimpleNamespace

import av
import pytest

from lookonce.core.errors import InputError
from lookonce.media.video import containers
from lookonce.media.video.source import VideoSource
from tests.helpers import CAT_PATH, write_test_file
from tests.media.support import write_clip
from tests.media.video.servers import FileHandler, serve_directory, write_certificate


@pytest.mark.parametrize("name", ["a.ts", "a.m3u8"])
def test_https_needs_a_trusted_certificate(run_detect, tmp_path, monkeypatch, name):
    write_clip(tmp_path / name)
    certificate_path = write_certificate(tmp_path / "server.crt")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with serve_directory(tmp_path, certificate_path=certificate_path) as url:
        untrusted_result = run_detect(f"{url}/{name}")
        with monkeypatch.context() as patch:
            patch.setenv("SSL_CERT_FILE", str(certificate_path))
            environment_result = run_detect(f"{url}/{name}")
        monkeypatch.setattr(containers, "_CA_BUNDLE_PATHS", (str(tmp_path / "missing"), str(certificate_path)))
        system_result = run_detect(f"{url}/{name}")
    assert untrusted_result.exit_code == 1 and "SSL_CERT_FILE" in untrusted_result.stderr
    for result in (environment_result, system_result):
        assert (result.exit_code, len(result.records)) == (0, 10)


class RedirectingHandler(FileHandler):
    def do_GET(self):
        if not self.path.startswith("/redirect"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "/video/a.m3u8")
        return self.end_headers()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("redirect.m3u8", ()),
        ("redirect", ()),
        ("video/main.m3u8", ("-master_pl_name", "main.m3u8", "-b:v", "100k", "-c:a", "aac")),
        ("video/a.m3u8", ("-hls_segment_type", "fmp4")),
        ("video/a.m3u8", ("-hls_key_info_file", "key_info")),
    ],
    ids=["redirect", "no-suffix", "variants", "fmp4", "aes-128"],
)
def test_hls_over_https(run_detect, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    write_test_file(tmp_path / "video" / "a.key", bytes(range(16)))
    write_test_file(tmp_path / "key_info", "a.key\nvideo/a.key\n")
    write_clip(tmp_path / "video" / "a.m3u8", "-hls_time", 1, *options, seconds=3)
    certificate_path = write_certificate(tmp_path / "server.crt")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    with serve_directory(tmp_path, RedirectingHandler, certificate_path) as url:
        result = run_detect(f"{url}/{name}")
    assert (result.exit_code, len(result.records)) == (0, 30), result.stderr


def test_certificate_of_another_host_is_rejected(run_detect, tmp_path, monkeypatch):
    write_clip(tmp_path / "a.ts")
    certificate_path = write_certificate(tmp_path / "server.crt", "DNS:camera.example")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    with serve_directory(tmp_path, certificate_path=certificate_path) as url:
        for host in ("localhost", "127.0.0.1"):
            result = run_detect(f"{url.replace('127.0.0.1', host)}/a.ts")
            assert (host, result.exit_code, result.records) == (host, 1, [])


def test_unsupported_protocol_lists_the_supported_ones(run_detect, free_port):
    result = run_detect(f"srt://127.0.0.1:{free_port}")
    assert result.exit_code == 1 and "the protocol is not supported; use one of rtsp" in result.stderr


def test_playlist_file_cannot_refer_to_a_url(run_detect, tmp_path):
    write_clip(tmp_path / "a.ts")
    with serve_directory(tmp_path) as url:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}/a.ts\n#EXT-X-ENDLIST\n"
        path = write_test_file(tmp_path / "a.m3u8", playlist)
        assert len(run_detect(f"{url}/a.m3u8").records) == 10
        with pytest.raises(InputError, match="cannot be opened"):
            containers.open_container(VideoSource(str(path)))


def test_missing_camera_is_named(run_detect):
    result = run_detect(97, CAT_PATH)
    assert result.exit_code == 1 and "97: cannot be opened" in result.stderr and len(result.records) == 1


def test_windows_camera_number_selects_a_directshow_device(monkeypatch):
    assert {"name", "description", "media_types"} <= set(av.device.DeviceInfo("", "", False, []).__dir__())
    devices = [
        SimpleNamespace(name=f"@device_{index}", description=description, media_types=[media_type])
        for index, (description, media_type) in enumerate([("Mic", "audio"), ("Front", "video"), ("Rear", "video")])
    ]
    monkeypatch.setattr(containers, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(av, "enumerate_input_devices", {"dshow": devices}.get)
    monkeypatch.setattr(av, "open", lambda url, format: (url, format))
    assert containers.open_container(VideoSource("1", "camera")) == ("video=@device_2", "dshow")
    with pytest.raises(InputError, match=r"2: no such camera.*0 \(Front\), 1 \(Rear\)"):
        containers.open_container(VideoSource("2", "camera"))
