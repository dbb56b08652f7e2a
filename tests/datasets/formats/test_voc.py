import json
import os
import subprocess

import pytest

from lookonce import load_dataset
from lookonce.core.errors import InputError
from tests.datasets.support import BOX, VOC_XML, format_problems, list_objects, list_splits, load_files, write_files
from tests.helpers import CLI_COMMAND, make_voc_xml

PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
DOG = [("dog", 11, 21, 50, 60)]


@pytest.mark.parametrize(
    ("xml", "expected_problem"),
    [
        (VOC_XML, ""),
        (make_voc_xml([("dog", "11.0", " 21.00 ", "5e1", 60)]), ""),
        (VOC_XML.replace("<xmin>11</xmin>", "").replace("</ymax>", "</ymax><xmin>11</xmin>"), ""),
        (VOC_XML.replace("<object>", f"<object>{PART}<!-- comment -->"), ""),
        ("\ufeff\r\n" + VOC_XML, ""),
        (VOC_XML.encode("utf-16"), ""),
        (make_voc_xml(DOG, size=(0, 0)), "the image's own size counts"),
        (make_voc_xml(DOG, filename="other.jpg"), "names another file"),
        (make_voc_xml([("dog", 50, 60, 11, 21)]), "put in order"),
        (make_voc_xml([*DOG, ("dog", 200, 1, 300, 5)]), "no area"),
        (make_voc_xml(DOG * 2), "repeated box"),
    ],
)
def test_variants_give_the_same_box(tmp_path, xml, expected_problem):
    dataset = load_files(tmp_path, {"a.xml": xml})
    assert list_objects(dataset) == [("dog", BOX)]
    assert expected_problem in format_problems(dataset)
    assert len(dataset.problems) == bool(expected_problem)


@pytest.mark.parametrize("encoding", ["GB2312", "gbk", "Shift_JIS", "big5"])
def test_declared_multibyte_encoding(tmp_path, encoding):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>' + VOC_XML.replace("dog", "犬")
    assert list_objects(load_files(tmp_path, {"a.xml": xml.encode(encoding)})) == [("犬", BOX)]


def test_non_ascii_names_under_the_c_locale(tmp_path):
    load_files(tmp_path, {"a.xml": VOC_XML.replace("dog", "猫é")})
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([*CLI_COMMAND, "data", "check", tmp_path, "--json", "-"], env=environment)
    assert json.loads(output)["classes"] == ["猫é"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_refused(tmp_path, encoding):
    xml = '<!DOCTYPE a [<!ENTITY x "dog">]>' + VOC_XML.replace("dog", "&x;")
    with pytest.raises(InputError, match="a.xml.*DOCTYPE"):
        load_files(tmp_path, {"a.xml": xml.encode(encoding)})


def test_devkit_with_two_years(tmp_path):
    for year, split in (("VOC2007", "trainval"), ("VOC2007", "test"), ("VOC2012", "trainval")):
        files = {f"JPEGImages/{split}.jpg": None, f"Annotations/{split}.xml": VOC_XML}
        write_files(tmp_path / year, files | {f"ImageSets/Main/{split}.txt": f"{split}\r\n\r\n"})
    dataset = load_dataset(tmp_path)
    assert {split: len(names) for split, names in list_splits(dataset).items()} == {"trainval": 2, "test": 1}
    assert not dataset.is_voc2007
    assert load_dataset(tmp_path / "VOC2007").is_voc2007


def test_empty_list_is_an_error_that_names_it(tmp_path):
    dataset = load_files(tmp_path, {"a.xml": VOC_XML, "ImageSets/Main/test.txt": "a", "ImageSets/Main/val.txt": "\n"})
    with pytest.raises(InputError, match="val.txt: .*empty"):
        dataset.get_split("val")


@pytest.mark.parametrize("stale_name", ["a.jpg", "unlabeled.jpg"])
def test_stale_filename_does_not_replace_a_missing_image(tmp_path, stale_name):
    stale_xml = make_voc_xml([("cat", 1, 1, 9, 9)], filename=stale_name)
    dataset = load_files(tmp_path, {"a.xml": VOC_XML, "unlabeled.jpg": None, "deleted.xml": stale_xml})
    assert list_objects(dataset) == [("dog", BOX)]
    assert "deleted.xml: its image was not found" in str(dataset.errors[0])


def test_filename_counts_if_no_file_is_named_after_its_image(tmp_path):
    assert list_objects(load_files(tmp_path, {"1.xml": make_voc_xml(DOG, filename="a.jpg")})) == [("dog", BOX)]
