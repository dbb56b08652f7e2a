import pytest
from PIL import Image

from tests.helpers import CAT_PATH
from tests.media.support import write_clip
from tests.media.video.servers import ChunkedHandler, FileHandler, UnknownLengthHandler, serve_directory


@pytest.fixture(scope="module")
def video_directory(tmp_path_factory):
    """Each video has 40 frames."""
    directory = tmp_path_factory.mktemp("videos")
    for name in ("a.ts", "a.mkv", "a.flv", "a.h264", "a.m3u8", "index-last.mp4"):
        write_clip(directory / name, seconds=4, filters="scale=160:120,noise=alls=60:allf=t")
    write_clip(directory / "a.mp4", "-movflags", "faststart", seconds=4)
    write_clip(directory / "a.mjpeg", seconds=4, codec="mjpeg", pixel_format="yuvj420p")
    for name in ("a.png", "a.jpg"):
        Image.open(CAT_PATH).save(directory / name)
    return directory


@pytest.mark.parametrize("handler", [FileHandler, UnknownLengthHandler, ChunkedHandler])
@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv", "a.flv", "a.h264", "a.m3u8", "a.mjpeg", "a.png", "a.jpg"])
def test_file_over_http_loses_no_frame_and_ends(run_detect, video_directory, handler, name):
    with serve_directory(video_directory, handler) as url:
        result = run_detect(f"{url}/{name}", "--reconnect", 0)
    assert [record["frame"] for record in result.records] == list(range(1 if name in ("a.png", "a.jpg") else 40))
    assert result.exit_code == 0


def test_mp4_with_a_trailing_index_over_http(run_detect, video_directory):
    with serve_directory(video_directory) as url:
        result = run_detect(f"{url}/index-last.mp4")
    assert (result.exit_code, len(result.records)) == (0, 40), result.stderr


class InterruptedHandler(FileHandler):
    def copyfile(self, source, output):
        data = source.read()
        output.write(data[: len(data) // 2 // 188 * 188])


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_interrupted_download_is_an_error(run_detect, video_directory, name):
    with serve_directory(video_directory, InterruptedHandler) as url:
        result = run_detect(f"{url}/{name}")
    assert result.exit_code == 1 and f"{url}/{name}: " in result.stderr and 5 < len(result.records) < 40


@pytest.mark.parametrize("segment_index", [1, 3])
def test_missing_hls_segment_is_an_error(run_detect, tmp_path, server_url, segment_index):
    write_clip(tmp_path / "a.m3u8", "-hls_time", 1, seconds=4)
    (tmp_path / f"a{segment_index}.ts").unlink()
    result = run_detect(f"{server_url}/a.m3u8")
    assert (result.exit_code, len(result.records)) == (1, 30)
    assert f"{server_url}/a.m3u8: a segment is missing" in result.stderr
