import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from lookonce.core.errors import InputError, TooLargeError
from lookonce.core.files import MEGABYTE
from lookonce.media.images import open_image, read_image
from lookonce.server.decoding_budget import DecodingBudget, estimate_decoding_bytes
from lookonce.server.limits import Limits
from lookonce.server.uploads import Upload

CONSTANT_DECODING_BYTES = 48 * MEGABYTE  # the strips of a conversion, and the decoders' code
PRINT_PEAK_DECODING_BYTES = """
import os, re, sys
from pathlib import Path
from lookonce.media.images import open_image, read_image

def read_memory_bytes(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

for path in sys.argv[1:]:
    if os.fork() == 0:
        image = open_image(Path(path).read_bytes(), path)
        initial_bytes = read_memory_bytes("VmRSS")
        read_image(image, 352)
        print(read_memory_bytes("VmHWM") - initial_bytes, flush=True)
        os._exit(0)
    os.wait()
"""


def make_upload(mode, side, image_format="png"):
    file = io.BytesIO()
    Image.new(mode, (side, side)).save(file, image_format)
    return Upload("image", file.getvalue(), [])


def read_width(budget, upload):
    with budget.open_upload(upload, None) as image:
        return read_image(image).width


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_default_limits_reject_huge_png_and_admit_huge_jpeg():
    budget = DecodingBudget(Limits())
    with pytest.raises(TooLargeError, match="10900x10900 PNG needs about"):
        read_width(budget, make_upload("1", 10900))
    with budget.open_upload(make_upload("L", 10900, "jpeg"), 352) as image:
        assert image.width == 10900


def test_image_waits_until_memory_is_released():
    upload = make_upload("RGB", 100)
    budget = DecodingBudget(Limits(decoding_bytes=150_000))
    with ThreadPoolExecutor() as executor:
        with budget.open_upload(upload, None):
            assert executor.submit(read_width, budget, make_upload("RGB", 50)).result(30) == 50
            future = executor.submit(read_width, budget, upload)
            with pytest.raises(TimeoutError):
                future.result(0.2)
        assert future.result(30) == 100


def test_decoding_error_releases_memory():
    upload = make_upload("RGB", 100)
    budget = DecodingBudget(Limits(decoding_bytes=150_000))
    with pytest.raises(InputError, match="truncated"):
        read_width(budget, Upload("image", upload.data[:60], []))
    assert budget._available_bytes == 150_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_estimate_covers_measured_memory(tmp_path):
    size = (3000, 3000)
    Image.new("RGB", size).save(tmp_path / "rgb.png")
    Image.new("LA", size, (9, 9)).save(tmp_path / "alpha.png")
    Image.new("F", size).save(tmp_path / "float.tiff", compression="packbits")
    Image.new("RGB", size).save(tmp_path / "progressive.jpg", progressive=True, subsampling=0)
    cv2.imwrite(tmp_path / "16-bit.png", np.full((*size, 3), 3000, np.uint16))
    paths = sorted(tmp_path.iterdir())
    output = subprocess.check_output([sys.executable, "-c", PRINT_PEAK_DECODING_BYTES, *paths])
    for path, measured_bytes in zip(paths, map(int, output.split()), strict=True):
        estimated_bytes = estimate_decoding_bytes(open_image(path.read_bytes(), path.name), 352)
        assert measured_bytes < estimated_bytes + CONSTANT_DECODING_BYTES, path.name
