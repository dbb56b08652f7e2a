import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from lookonce.core.errors import InputError, TooLargeError
from lookonce.media.images import read_image, read_image_size
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, PHOTOS_DIRECTORY, read_pixels, require_shared_data, write_test_file
from tests.media.support import compute_mean_error

XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="{}"/></rdf:RDF></x:xmpmeta>'
)


def encode_with_pillow(image, format_name="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def make_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def make_png_chunk(chunk_type, content):
    return struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", zlib.crc32(chunk_type + content))


def assert_orientation_equals_pillow(data):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))
    image = read_image(data)
    assert (image.width, image.height) == read_image_size(data) == expected.shape[1::-1]
    assert compute_mean_error(image.pixels, expected) < 1
    assert compute_mean_error(read_image(Image.open(io.BytesIO(data))).pixels, expected) < 1


@pytest.fixture(scope="module")
def small_image():
    return Image.open(CAT_PATH).resize((90, 60))


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_equals_pillow(small_image, orientation, format_name):
    assert_orientation_equals_pillow(encode_with_pillow(small_image, format_name, exif=make_exif(orientation)))


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_xmp_orientation_equals_pillow(small_image, orientation, format_name):
    xmp = XMP_TEMPLATE.format(orientation)
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", xmp)
    options = {"xmp": xmp.encode(), "pnginfo": png_info, "tiffinfo": {700: xmp.encode()}}
    data = encode_with_pillow(small_image, format_name, **options)
    assert read_image_size(data) == ((60, 90) if orientation == 6 else (90, 60))
    assert_orientation_equals_pillow(data)


@pytest.mark.parametrize(
    ("chunk_type", "content"),
    [
        (b"eXIf", make_exif(6).tobytes().removeprefix(b"Exif\0\0")),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP_TEMPLATE.format(6).encode()),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP_TEMPLATE.format(6).encode())),
        (b"tEXt", b"Raw profile type exif\0\nexif\n32\n" + make_exif(6).tobytes().hex().encode()),
    ],
    ids=["exif", "xmp", "compressed-xmp", "imagemagick"],
)
def test_png_orientation_after_the_pixel_data(small_image, chunk_type, content):
    data = encode_with_pillow(small_image, "PNG")
    data = data[:-12] + make_png_chunk(chunk_type, content) + data[-12:]
    assert read_image_size(data) == (60, 90)
    assert_orientation_equals_pillow(data)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_orientation_is_applied_once(small_image, tmp_path, orientation):
    from pillow_heif import from_pillow

    image = small_image.copy()
    image.info["exif"] = make_exif(orientation).tobytes()
    expected = np.asarray(ImageOps.exif_transpose(image))
    from_pillow(small_image).save(path := tmp_path / "a.heic", quality=90, exif=image.info["exif"])
    assert read_image_size(path) == expected.shape[1::-1]
    assert compute_mean_error(read_image(path).pixels, expected) < 4


def test_real_photos_in_all_orientations():
    upright_image, *images = (read_image(path, 100) for path in sorted(require_shared_data("exif").glob("*.jpg")))
    assert len(images) == 7
    for image in images:
        assert (image.width, image.height) == (upright_image.width, upright_image.height)
        assert compute_mean_error(image.pixels, upright_image.pixels) < 6


@pytest.mark.parametrize(
    ("mode", "format_name"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("L", "JPEG"), ("P", "GIF"), ("RGBA", "PNG"), ("LA", "PNG")],
)
def test_color_mode_gives_the_same_label(detector, mode, format_name):
    assert detector(encode_with_pillow(Image.open(CAT_PATH).convert(mode), format_name)).labels[0] == "cat"


def test_png_suite():
    for path in require_shared_data("pngsuite").glob("*.png"):
        if path.name.startswith("x") and not path.name.startswith("xcs"):  # xcs has only a wrong checksum
            with pytest.raises(InputError, match=path.name):
                read_image(path)
        else:
            assert read_image(path).pixels.shape == (*read_image_size(path)[::-1], 3)


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [np.s_[..., ::-1], np.s_[..., 0]])
def test_high_bit_depth_is_scaled_to_full_range(bit_depth, suffix, channels):
    expected = read_pixels(ASTRONAUT_PATH)
    samples = (expected[channels] / 255 * (2**bit_depth - 1)).round().astype(np.uint16)
    actual = read_image(cv2.imencode(suffix, samples)[1].tobytes()).pixels
    assert compute_mean_error(actual[..., 0], expected[..., 0]) < 0.6


def test_format_is_detected_from_the_content(tmp_path):
    expected = read_pixels(CAT_PATH)
    assert (read_image(write_test_file(tmp_path / "a.jpg", CAT_PATH.read_bytes())).pixels == expected).all()
    mpo = encode_with_pillow(Image.open(CAT_PATH), "MPO", save_all=True, append_images=[Image.open(ASTRONAUT_PATH)])
    assert compute_mean_error(read_image(write_test_file(tmp_path / "b.JPG", mpo)).pixels, expected) < 5


@pytest.mark.parametrize("is_progressive", [False, True])
def test_jpeg_may_lack_its_end_marker_but_not_pixel_data(tmp_path, caplog, is_progressive):
    data = encode_with_pillow(Image.open(CAT_PATH), progressive=is_progressive)
    assert (read_image(write_test_file(tmp_path / "a.jpg", data[:-2])).pixels == read_image(data).pixels).all()
    assert "a.jpg: the JPEG has no end marker" in caplog.text
    with pytest.raises(InputError, match="b.jpg: part of the image is missing"):
        read_image(write_test_file(tmp_path / "b.jpg", data[: len(data) // 2]))
    assert (tmp_path / "a.jpg").read_bytes() == data[:-2]


def test_heic_needs_its_extra(detector, monkeypatch):
    path = PHOTOS_DIRECTORY / "chelsea.heic"
    assert detector(path).labels[0] == "cat"
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"chelsea.heic: .*pip install '.\[heic\]'"):
        read_image(path)


def test_array_layouts():
    rgb = read_pixels(CAT_PATH)
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    reversed_view = rgb[..., ::-1].copy()[..., ::-1]
    channels_first = rgb.transpose(2, 0, 1)
    for array in (rgba, rgb / 255, rgb.astype(np.float32), channels_first, channels_first.copy(), reversed_view):
        pixels = read_image(array).pixels
        assert pixels.flags.c_contiguous and (pixels == rgb).all()
    for index in (np.s_[::-1], np.s_[:, ::-1], np.s_[5:50:2, 7:90:3], np.s_[:1, :1], np.s_[::-1, ::-1, ::-1]):
        for array in (reversed_view, rgba[..., :3], np.asfortranarray(rgb)):
            assert np.array_equal(read_image(array[index]).pixels, array[index])
    assert (read_image(rgb[..., 0]).pixels == rgb[..., :1]).all()
    for invalid_array in (rgb[None], rgb[..., :2], rgb - 300.0, rgb * np.nan, rgb[:0]):
        with pytest.raises(InputError, match=r"expected RGB as \(height, width, 3\)"):
            read_image(invalid_array)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(1, 1), (20000, 100), (10000, 10000)])
def test_extreme_sizes(detector, size):
    result = detector(encode_with_pillow(Image.new("L", size, 128)))
    assert (result.width, result.height) == size


def test_pixel_limit_is_checked_in_the_header():
    png_header = make_png_chunk(b"IHDR", struct.pack(">2I5B", 60000, 60000, 8, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + png_header + b"\0\0\0\0IDAT"
    jpeg = encode_with_pillow(Image.new("L", (257, 258)))
    jpeg = jpeg.replace(struct.pack(">2H", 258, 257), struct.pack(">2H", 60000, 60000))
    for data in (png, jpeg):
        with pytest.raises(TooLargeError, match="limit"):
            read_image(data)
