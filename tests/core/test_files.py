import os
import stat

import pytest

from lookonce.core.errors import InputError, TooLargeError, UsageError
from lookonce.core.files import (
    UniqueNameAllocator,
    lock_directory,
    make_temporary_path,
    read_bytes,
    remove_temporary_files,
    write_atomically,
    write_file,
)
from tests.helpers import write_test_file


def test_read_errors_name_the_file(tmp_path):
    with pytest.raises(TooLargeError, match="large.bin"):
        read_bytes(write_test_file(tmp_path / "large.bin", "12345"), 4)
    with pytest.raises(InputError, match="null"):
        read_bytes("a\0b", 4)


def test_write_keeps_symbolic_link_and_permissions(tmp_path):
    target = write_test_file(tmp_path / "target", "old")
    target.chmod(0o640)
    (tmp_path / "link").symlink_to("target")
    write_file(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_failed_write_keeps_the_old_content(tmp_path):
    path = write_test_file(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_file_descriptor_path_is_written_to(tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor) as reader, open(write_descriptor, "w"):
        write_file(f"/dev/fd/{write_descriptor}", "line\n")
        assert reader.readline() == "line\n"


def test_only_own_temporary_files_are_removed(tmp_path):
    user_file = write_test_file(tmp_path / "thesis.partial", "text")
    make_temporary_path(tmp_path / "file").touch()
    remove_temporary_files(tmp_path)
    assert list(tmp_path.iterdir()) == [user_file]


def test_allocated_names_differ_in_more_than_case():
    allocator = UniqueNameAllocator()
    assert [allocator.allocate(stem) for stem in ("a-2", "a", "A", "a")] == ["a-2", "a", "A-3", "a-4"]


def test_directory_lock_is_exclusive_and_leaves_no_file(tmp_path):
    for _ in range(2):
        with lock_directory(tmp_path / "run"), pytest.raises(UsageError, match="in use"):
            lock_directory(tmp_path / "run").__enter__()
    assert not list(tmp_path.iterdir())
