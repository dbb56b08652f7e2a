import pytest
from PIL import Image

from lookonce.core.errors import InputError
from lookonce.datasets.image_headers import PREFIX_BYTES, scan_image_header
from lookonce.media.images import read_image_header


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("orientation", [None, 6])
@pytest.mark.parametrize("padding_bytes", [0, 2 * PREFIX_BYTES])
def test_equals_read_image_header(tmp_path, mode, orientation, padding_bytes):
    path = tmp_path / "a.jpg"
    exif = Image.Exif()
    exif[0x0112] = orientation or 1
    Image.new(mode, (30, 20)).save(path, progressive=True, **({"exif": exif} if orientation else {}))
    comment = b"\xff\xfe" + (padding_bytes + 2).to_bytes(2) + bytes(padding_bytes)
    path.write_bytes(b"\xff\xd8" + comment + path.read_bytes()[2:])
    assert scan_image_header(str(path)) == read_image_header(path) == ((20, 30, 6) if orientation else (30, 20, 1))


def test_truncated_header_is_an_error(tmp_path):
    path = tmp_path / "a.jpg"
    Image.new("RGB", (30, 20)).save(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="a.jpg"):
        scan_image_header(str(path))
