import pytest

from lookonce import load_dataset
from lookonce.core.errors import InputError
from tests.datasets.support import BOX, CSV_HEADER, list_objects, list_splits, load_files, write_files


@pytest.mark.parametrize(
    "text",
    [
        f"{CSV_HEADER}\na.jpg,100,80,dog,10,20,50,60",
        f"\ufeffLabels\r\n\r\n{CSV_HEADER.upper().replace(',', ';')}\r\n;;;\r\nA.JPG;100;80;dog;10,0;20;50;60\r\n\r\n",
        'class\txmin\txmax\tymin\tymax\tFile Name\n"dog"\t10\t50\t20\t60\tC:\\photos\\a.jpg',
        f"{CSV_HEADER}\na.jpg,100,80,dog,10,60,50,20\n",
    ],
)
def test_variants_give_the_same_box(tmp_path, text):
    assert list_objects(load_files(tmp_path, {"labels.csv": text})) == [("dog", BOX)]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ('dog,10,20,"1,050",60', "comma"),
        ("dog,10,20,,60", "missing"),
        ("dog,.1,.2,.5,.6", "fractions"),
        ("dog,10,20,50,6", "truncated"),
        ("dog,10,2,50,6", "truncated"),
        ("", "truncated"),
    ],
)
def test_errors_name_file_line_and_cause(tmp_path, row, reason):
    with pytest.raises(InputError, match=f"labels.csv:2.*{reason}"):
        load_files(tmp_path, {"labels.csv": f"{CSV_HEADER}\na.jpg,100,80,{row}"})


@pytest.mark.parametrize(
    "header",
    [
        "filename,class,xmin,ymin,xmax,ymax",
        "filename,class,ymin,xmin,ymax,xmax",
        "filename,xmin,ymin,xmax,ymax,class",
        "filename,class,xmin,ymin,xmax,ymax,split",
    ],
)
def test_file_cut_anywhere_in_its_last_row_gives_an_error(tmp_path, header):
    cells = {"class": "dog", "xmin": 2, "ymin": 12, "xmax": 50, "ymax": 60, "split": "train"}
    rows = [",".join(str(cells.get(column, name)) for column in header.split(",")) for name in ("a.jpg", "b.jpg")]
    write_files(tmp_path, {"a.jpg": None, "b.jpg": None})
    for length in range(1, len(rows[1]) + 1):
        dataset = load_dataset(write_files(tmp_path, {"labels.csv": f"{header}\n{rows[0]}\n{rows[1][:length]}"}))
        expected_count = 2 if length == len(rows[1]) else 1
        assert list_objects(dataset) == [("dog", [2, 12, 50, 60])] * expected_count, rows[1][:length]
        assert bool(dataset.errors) == (expected_count == 1)


@pytest.mark.parametrize(
    ("header", "first_row", "last_row"),
    [
        ("class,xmin,ymin,xmax,ymax", "dog,10,20,50,60", "dog,10,2,16,7"),
        ("class,xmax,ymax,xmin,ymin", "dog,50,60,10,20", "dog,50,60,0,0"),
        ("class,xmin,ymin,xmax,ymax,note", "dog,10,20,50,60,blurred", "dog,10,20,50,60,"),
        ("class,xmin,ymin,xmax,ymax,note", "dog,10,20,50,60,blurred", "dog,10,20,50,60"),
        ("class,xmin,ymin,xmax,ymax,width,height", "dog,10,20,50,60,0,0", "dog,10,20,50,60,0,0"),
        ("class,xmin,ymin,xmax,ymax,split", "dog,10,20,50,60,train", "dog,10,20,50,60,holdout"),
        ("xmin,ymin,xmax,ymax,class", "10,20,50,60,dog bowl", "10,20,50,60,dog"),
    ],
)
def test_complete_file_needs_no_final_line_break(tmp_path, header, first_row, last_row):
    text = f"filename,{header}\nb.jpg,{first_row}\na.jpg,{last_row}"
    dataset = load_files(tmp_path, {"b.jpg": None, "labels.csv": text})
    assert (len(list_objects(dataset)), dataset.errors) == (2, [])


def test_line_break_confirms_a_small_last_coordinate(tmp_path):
    dataset = load_files(tmp_path, {"labels.csv": f"{CSV_HEADER}\na.jpg,100,80,dog,10,2,50,6\n"})
    assert list_objects(dataset) == [("dog", [10, 2, 50, 6])]


def test_ambiguous_thousands_separator_is_refused(tmp_path):
    with pytest.raises(InputError, match="labels.csv:2: is the point in 1.050"):
        load_files(tmp_path, {"labels.csv": CSV_HEADER.replace(",", ";") + "\na.jpg;100;80;dog;10,5;20;1.050;60"})


def test_split_column(tmp_path):
    text = f"{CSV_HEADER},split\na.jpg,100,80,dog,10,20,50,60,TRAIN\nb.jpg,100,80,dog,10,20,50,60,test\n"
    assert list_splits(load_files(tmp_path, {"labels.csv": text, "b.jpg": None})) == {
        "train": ["a.jpg"],
        "test": ["b.jpg"],
    }
