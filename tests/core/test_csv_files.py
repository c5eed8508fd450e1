import os
from pathlib import Path

from sceneviews.core.tables import csv_text, write_csv


def test_a_file_has_the_mark_that_excel_needs_and_standard_output_has_none():
    rows = [["café", "=1+1", -1.5], [os.fsdecode(b"caf\xe9.wav"), Path("@a"), "-2"]]
    text = "a,b,c\ncafé,'=1+1,-1.5\ncaf\\xe9.wav,'@a,-2\n"
    write_csv(Path("out/table.csv"), "abc", iter(rows))
    assert Path("out/table.csv").read_bytes() == b"\xef\xbb\xbf" + text.encode()
    assert csv_text("abc", rows) == text
