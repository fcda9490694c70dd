"""Files give back what was written to them, and garbled ones are read or refused."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from datetime import datetime, timedelta

import polars as pl
import pytest
import xlsxwriter
from commands import as_text, in_empty_folder, refused, run, write  # noqa: F401
from fuzzing import fuzz, garbled

from thalweg.tables import dates
from thalweg.tables.chunk import KEPT
from thalweg.tables.numbers import read_numbers
from thalweg.tables.read.files import Table
from thalweg.tables.read.options import ReadOptions, Request

ROWS = [["x", "city", "y"], *([at / 4, ["Oslo", "Bodø, N"][at % 2], at * 7 % 5] for at in range(12))]
BYTES = [bytes([each]) for each in b'\0\xff\x80\n\r\t ",;|#:-.e019'] + [b'""', b"\xef\xbb\xbf", b"9" * 30]


def cells_of(content, **options):
    """A file's rows as they are written, with the header first, and the notes on it."""
    with Table([write(content)], ReadOptions(**options)) as table:
        chunks = table.chunks(Request([], keep=table.names, every_row=True))
        rows = [row for chunk in chunks for row in chunk.frame[[KEPT + name for name in table.names]].rows()]
        return [table.names, *([(cell or "").strip() for cell in row] for row in rows)], table.notes


def test_cells_come_back_as_pythons_csv_wrote_them():
    def make(random):
        words = [
            "".join(random.choices("ab é\"',;\t|\n#\\", k=random.randint(0, 5))).strip() for _ in range(9)
        ]
        rows = [["x", "word", "y"], *([str(at), word, f"{at}.5"] for at, word in enumerate(words))]
        dialect = {"lineterminator": random.choice(["\n", "\r\n"]), "quoting": random.choice([0, 1])}
        return as_text(rows, random.choice(",;\t|"), **dialect), rows, random.choice([16, 4096])

    def check(given):
        text, rows, piece = given
        cells, notes = cells_of(text, piece=piece)
        assert (cells, notes) == (rows, []) or "DittoMarks" in repr(notes)  # two meanings, and a note

    assert fuzz(25, make, check) >= 23


def test_a_garbled_table_that_gets_no_note_is_read_as_pythons_csv_reads_it():
    def check(content):
        rows, notes = cells_of(content)
        expected = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(content.decode(), None))]
        if not notes and {len(row) for row in expected} == {3}:
            assert [row[::2] for row in rows[-12:]] == [row[::2] for row in expected[-12:]]

    assert fuzz(40, lambda random: garbled(random, as_text(ROWS).encode(), BYTES), check)


def test_libsvm_entries_are_those_of_a_plain_split():
    text = "".join(f"{at % 2} qid:{at} 1:{at}.5 {at + 2}:-3e1 # row\n" for at in range(9))

    def check(content):
        with Table([write(content)], ReadOptions()) as table:
            if table.sparse:
                (chunk,) = table.chunks(Request(table.names))
                read = [tuple(each.values()) for row in chunk.frame["features"].to_list() for each in row]
                words = [
                    word for line in content.decode().splitlines() for word in line.split("#")[0].split()
                ]
                pairs = [word.lstrip("\ufeff").split(":") for word in words if ":" in word]
                assert read == [(int(at), float(value)) for at, value in pairs if at != "qid"]

    assert fuzz(60, lambda random: garbled(random, text.encode(), BYTES), check)


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def workbook_parts():
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(ROWS):
            sheet.write_row(at, 0, [*row, datetime(2024, 1, at) if at else "day"])
    archive = zipfile.ZipFile(file)
    return {name: archive.read(name) for name in archive.namelist() if not name.startswith("docProps")}


def fit_or_refuse(content):
    ran = run("fit", write(content), "--target", "last", "--regress")
    assert ran.status < 2 or ran.err.startswith("thalweg: ")


def test_a_garbled_file_of_any_format():
    text = as_text(ROWS).encode()
    pl.DataFrame(ROWS[1:], ROWS[0], orient="row").write_parquet(parquet := io.BytesIO())
    files = [text, gzip.compress(text, mtime=0), bz2.compress(text), lzma.compress(text), zipped({"t": text})]
    files += [parquet.getvalue(), zipped(workbook_parts()), b"1 1:2 7:1\n2 3:1\n4 1:1 3:2\n" * 3]

    def make(random):
        content = bytearray(random.choice(files))
        if random.random() < 0.5:
            return garbled(random, bytes(content), BYTES)
        content[random.randrange(len(content))] = random.randrange(256)  # the rest stays in its place
        return bytes(content)

    fuzz(40, make, fit_or_refuse)


def test_a_garbled_part_of_a_workbook():
    parts = workbook_parts()
    names = [name for name in parts if "theme" not in name] + ["xl/worksheets/sheet1.xml"] * 9

    def make(random):
        name = random.choice(names)
        places = [at for at, byte in enumerate(parts[name]) if chr(byte).isdigit()]
        at, piece = (
            random.choice(places),
            random.choice([b"", b"0", b"-1", b"999", b"1e300", b"ZZ9", b"9" * 30]),
        )
        return name, at, piece

    def check(change):
        name, at, piece = change
        fit_or_refuse(zipped(parts | {name: parts[name][:at] + piece + parts[name][at + 1 :]}))

    fuzz(10, make, check)


def test_numbers_come_back_however_they_are_written():
    def make(random):
        cents = [random.randint(-(10 ** random.randint(1, 11)), 10**6) for _ in range(6)]
        marks = str.maketrans(",.", random.choice([",.", ".,", " ,", "'.", "\u202f,", "’."]))
        unit, minus = (
            random.choice(["{}", "${}", "{} €", "{} kg"]),
            random.choice(["-{}", "−{}", "({})", "{}-"]),
        )
        spelled = [unit.format(f"{abs(each) / 100:,.2f}".translate(marks)) for each in cents]
        return [
            minus.format(text) if each < 0 else text for each, text in zip(cents, spelled, strict=True)
        ], cents

    def check(given):
        numbers = read_numbers([write({"row": range(6), "x": given[0]})], ReadOptions())["x"]
        assert (numbers * 100).round().tolist() == given[1]

    assert fuzz(15, make, check) > 10


def test_dates_come_back_and_a_garbled_one_is_what_pythons_strptime_says():
    days = ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%a, %d %b %Y", "%Y/%m/%d"]
    times = ["", " %H:%M", "T%H:%M:%S", " %I:%M %p", " %H:%M:%S%z"]

    def make(random):
        spelling = random.choice(days) + random.choice(times)
        moment = datetime.fromisoformat("1900-01-01T00:00+05:30") + timedelta(
            seconds=random.randrange(1 << 32)
        )
        text = moment.strftime(spelling)
        at = random.choice([at for at, each in enumerate(text) if each.isdigit()])
        return text[:at] + random.choice(["0", "1", "3", "6", "9", text[at]]) + text[at + 1 :], spelling

    def check(given):
        read = dates.parse(pl.Series([given[0]]), "dmy", 1950)[0][0]
        try:
            moment = datetime.strptime(*given)
        except ValueError:
            assert read is None or re.search(
                r"\b24:|:60|\b(00:.. .M|[12]\d:.. PM)", given[0]
            )  # each has a meaning
        else:
            since = moment.replace(tzinfo=None) - datetime(1970, 1, 1) - (moment.utcoffset() or timedelta())
            assert read == pytest.approx(since / timedelta(1), abs=1e-8, rel=0)

    fuzz(100, make, check)


@pytest.mark.parametrize("declared", [b"", b'<dimension ref="A1"/>', b'<dimension ref="A1:D13"/>'])
def test_a_far_cell_is_refused_whatever_size_its_sheet_declares(declared):
    parts, name = workbook_parts(), "xl/worksheets/sheet1.xml"
    parts[name] = re.sub(rb"<dimension[^>]*>", declared, parts[name]).replace(b'"D13"', b'"XFD1048576"')
    assert "at XFD1048576" in refused("fit", write(zipped(parts)), "--target", "y")


@pytest.mark.parametrize("repeated", [" ", "-", "1-"])
def test_a_long_run_is_read_at_once(repeated):
    """A pattern that backtracks would take hours."""
    cell = repeated * 10**6 + "3"
    assert cells_of(f"x,y\n1,2\n{cell},4\n5,6\n")[0][2] == [cell.strip(), "4"]


def test_what_only_looks_like_a_query_or_a_date():
    assert "row 2: 'qid:2:5'" in refused("fit", write("1 1:1\n2 qid:2:5 3:1\n3 1:2\n"))
    days = dates.parse(pl.Series(["01/01/0001", "1/1/70 13:00 AM", "1/1/70 6:00 +0590"]), "dmy", 1950)[0]
    assert days.to_list() == [(datetime.min - datetime(1970, 1, 1)).days, None, None]
