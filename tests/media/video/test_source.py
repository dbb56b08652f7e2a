import pytest

from lookonce.media.video.source import redact_credentials


@pytest.mark.parametrize(
    "url", ["rtsp://me:p@s/s?x@cam:554/a", "rtsp://cam:554/a?password=p@ss", "rtsp://me@cam:554/a"]
)
def test_redact_credentials_with_reserved_characters(url):
    assert redact_credentials(url) == "rtsp://cam:554/a"
