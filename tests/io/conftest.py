import pytest

from tdl.io.table_file import TableFile
from tdl.table.loading import load_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", declared=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(TableFile(path, **options), declared=declared or {})

    return read


@pytest.fixture
def read_column(read):
    """Reads cells as the column v of a file, and gives the table."""

    def read_column(cells, kind=None, **options):
        lines = [f'"{cell}",k' for cell in cells]
        declared = {"v": kind} if kind else {}
        return read("\n".join(["v,other", *lines, ""]), declared=declared, **options)

    return read_column
