"""Tables as people keep them: CSV, TSV or Excel, with any separator, title rows, empty rows and any letter case."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from acinar.core.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_TABLE_BYTES = 256 * 2**20
_MAX_TITLE_ROWS = 50


def column_key(name: str) -> str:
    """ "Grade Group", "grade-group" and "GRADE_GROUP" are one column."""
    return "".join(re.findall(r"[^\W_]+", name.casefold()))


@dataclass(frozen=True)
class Row:
    path: Path
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by column key

    def get(self, *names: str) -> str:
        """The first of these columns that is filled in, or ""."""
        return next((value for name in names if (value := self.cells.get(column_key(name)))), "")

    def number_in(self, *names: str) -> float | None:
        """With a decimal point or a decimal comma."""
        try:
            return float(text.replace(",", ".")) if (text := self.get(*names)) else None
        except ValueError:
            raise self.error(f"{names[0]} is {text!r}, which is no number") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, row {self.number}: {problem}.")


def read_table(path: Path, required: Sequence[Sequence[str]]) -> list[Row]:
    """The rows under the first row that names one column from each group in `required`."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
        for lines in _readings(path):
            numbered = enumerate(lines, 1)
            for _, line in islice(numbered, _MAX_TITLE_ROWS):
                header = [column_key(cell) for cell in line]
                if all(any(column_key(name) in header for name in names) for names in required):
                    return _rows(path, header, numbered)
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    except (OSError, csv.Error, zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from error
    wanted = ", and ".join(" or ".join(names) for names in required)
    raise InputError(f"{path} has no header row with the columns {wanted}.")


def _readings(path: Path) -> Iterator[Iterator[list[str]]]:
    """Each way to see the file as rows: a workbook's sheets, or a text under each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        import openpyxl  # slow to import

        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
            yield (["" if cell is None else str(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        return
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t|":
        yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _rows(path: Path, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if twice := sorted({key for key in header if key and header.count(key) > 1}):
        raise InputError(f"{path} has more than one column named {twice[0]}.")
    rows = []
    for number, line in lines:
        cells = [cell.strip() for cell in line]
        row = Row(path, number, {key: cell for key, cell in zip(header, cells, strict=False) if key})
        if any(cells[len(header) :]):
            raise row.error("it has more cells than the header; put a value that holds the separator in quotes")
        if any(cells) and [column_key(cell) for cell in cells] != header:  # joined files repeat their header
            rows.append(row)
    return rows
