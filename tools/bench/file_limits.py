"""Reads files at and past each format's limits, under a cap on memory, and says how each ended.

python -m tools.bench.file_limits [--cap MIB] [NAME ...]
"""

import argparse
import io
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from stream_cls.errors import StreamError
from stream_cls.events import DeadLetter
from stream_cls.reading import read_records
from stream_cls.settings import Settings

MIB = 1 << 20
WORDS = b"please refund my invoice " * 8
SHEET = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'


def write(path: Path, *pieces: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(itertools.chain(*pieces))


def row(*cells: bytes) -> bytes:
    return b"<row>%b</row>" % b"".join(b'<c t="inlineStr"><is><t>%b</t></is></c>' % cell for cell in cells)


def write_workbook(path: Path, rows: Iterable[bytes]) -> None:
    import openpyxl

    openpyxl.Workbook().save(blank := io.BytesIO())
    with (
        zipfile.ZipFile(blank) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, True, 1) as archive,
    ):
        for name in parts.namelist():
            with archive.open(name, "w", force_zip64=True) as part:
                sheet = [SHEET, row(b"text", b"label")], rows, [b"</sheetData></worksheet>"]
                part.writelines(itertools.chain(*sheet) if "sheet1" in name else [parts.read(name)])


def write_parquet(path: Path, text: bytes, count: int, *, repeated: bool) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if repeated:  # The file holds the text once.
        texts = pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), [text.decode()])
    else:
        texts = pa.array((b"%d %b" % (n, text) for n in range(count)), pa.large_string())
    pq.write_table(pa.table({"text": texts}), path, row_group_size=count, store_schema=False)


FILES: dict[str, Callable[[Path], None]] = {
    "long.json": lambda path: write(
        path, [b"["], itertools.repeat(b'{"text": "%b"},' % WORDS, 2_000_000), [b'{"text": ""}]']
    ),
    "huge-item.json": lambda path: write(path, [b'[{"text": "'], [b"a" * MIB] * 1024, [b'"}]']),
    "dense-item.json": lambda path: write(path, [b'[{"a": ['], [b"[]," * MIB] * 64, [b"0]}]"]),
    "long.txt": lambda path: write(path, itertools.repeat(b"__label__a %b\n" % WORDS, 1_000_000)),
    "huge-line.txt": lambda path: write(path, [b"__label__a "], [b"a" * MIB] * 1024, [b"\n__label__a b\n"]),
    "long.xlsx": lambda path: write_workbook(path, itertools.repeat(row(WORDS, b"a"), MIB - 1)),
    "gigabytes.xlsx": lambda path: write_workbook(path, [row(WORDS, b"a") * 4096] * 3000),
    "wide-row.xlsx": lambda path: write_workbook(path, [b"<row>", *[b"<c/>" * MIB] * 100, b"</row>"]),
    "empty-rows.xlsx": lambda path: write_workbook(path, [b"<row></row>" * MIB] * 40),
    "huge-cell.xlsx": lambda path: write_workbook(path, [row(b"a" * 400 * MIB, b"a"), row(b"b", b"b")]),
    "far-cell.xlsx": lambda path: write_workbook(
        path, [b'<row r="1048576"><c r="A1048576"><v>1</v></c><c r="XFD1048576"><v>1</v></c></row>']
    ),
    "long.parquet": lambda path: write_parquet(path, WORDS * 4, 1_000_000, repeated=False),
    "repeated.parquet": lambda path: write_parquet(path, b"a" * 900_000, 3000, repeated=True),
    "huge-cells.parquet": lambda path: write_parquet(path, b"a" * 100 * MIB, 200, repeated=True),
}


def read(path: str, cap: int) -> None:
    """Run in a process of its own."""
    resource.setrlimit(resource.RLIMIT_DATA, (cap * MIB, cap * MIB))
    started, records, letters, error = time.monotonic(), 0, 0, ""
    try:
        for item in read_records(path, Settings()):
            if isinstance(item, DeadLetter):
                letters += 1
            else:
                records += len(item.values)
    except StreamError as failure:
        error = f"; {failure}".replace(str(Path(path).parent) + "/", "")
    # `getrusage` would count the memory of the parent, which wrote the file.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak, seconds = int(status["VmHWM"].split()[0]) >> 10, time.monotonic() - started
    print(f"{peak:,} MiB, {seconds:.1f} s: {records:,} records, {letters:,} dead letters{error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FILES))
    parser.add_argument("--cap", type=int, default=1024, metavar="MIB")
    arguments, crashed = parser.parse_args(), False
    for name in arguments.names or FILES:
        with tempfile.TemporaryDirectory() as folder:
            FILES[name](path := Path(folder, name))
            print(f"{name:20}", end="", flush=True)
            program = (
                f"from tools.bench.file_limits import read; read({json.dumps(str(path))}, {arguments.cap})"
            )
            crashed |= subprocess.run([sys.executable, "-c", program]).returncode != 0
    sys.exit(crashed)


if __name__ == "__main__":
    main()
