import pytest

from tdl.errors import QueryError, SpecError
from tdl.language.files import read_lines, read_text


def test_lines_of_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "events.txt"
    path.write_bytes("größe > 1\r\n\r\n  # a note\r\nx = '#'\r\n".encode("utf-8-sig"))
    assert read_lines(path) == [(1, "größe > 1"), (4, "x = '#'")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(tmp_path, encoding):
    path = tmp_path / "events.txt"
    path.write_bytes("größe > 1".encode(encoding))
    with pytest.raises(QueryError, match=r"events\.txt is not UTF-8 text"):
        read_lines(path)


@pytest.mark.parametrize("name", ["absent.txt", "."])
def test_an_unreadable_file_is_refused(tmp_path, name):
    with pytest.raises(QueryError, match="cannot read"):
        read_lines(tmp_path / name)


def test_a_long_file_is_refused(tmp_path):
    path = tmp_path / "long.tdl"
    path.write_text("#" * 11)
    with pytest.raises(SpecError, match="limit of 10 characters"):
        read_text(path, 10, SpecError)
