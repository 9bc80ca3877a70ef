import subprocess
import sys

import pandas as pd
import pytest

from unconfound.io import slices
from unconfound.io.readers import READERS, Reader
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles, Table


def test_one_entry_adds_a_format_even_one_that_was_refused(tmp_path, monkeypatch):
    def read(path, reading, roles):
        return Table(pd.read_json(path))

    monkeypatch.setitem(READERS, "JSON", Reader((".json",), read))
    path = tmp_path / "t.json"
    path.write_text('[{"a": 1}, {"a": 2}]')
    assert read_table(path, ReadOptions(), Roles()).frame.to_dict("list") == {"a": [1, 2]}
    assert not slices.can_be_sliced(path, ReadOptions())
    assert slices.size_in_memory(path, ReadOptions()) == path.stat().st_size


def test_no_two_readers_claim_one_ending():
    endings = [ending for reader in READERS.values() for ending in reader.endings]
    assert len(endings) == len(set(endings))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("name\nJohn Smith\nAnn Lee\nBo Ek\n", ["name"]),
        ("when\n2020-01-01 10:00\n2020-01-02 11:00\n", ["when"]),
        ("a b\n1.5 2\n3 4\n", ["a", "b"]),
        ("# a, b, c\n# d, e, f\n# g, h, i\na;b\n1;2\n3;4\n5;6\n", ["a", "b"]),
    ],
)
def test_files_that_clevercsv_alone_would_misread(tmp_path, content, columns):
    path = tmp_path / "t.csv"
    path.write_text(content)
    assert list(read_table(path, ReadOptions(), Roles()).frame) == columns


def test_slow_libraries_are_imported_only_when_used():
    code = "import sys, unconfound.io.atomic, unconfound.io.results, unconfound.streaming.files; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"clevercsv", "filelock", "pyarrow.parquet"} & set(imported)
