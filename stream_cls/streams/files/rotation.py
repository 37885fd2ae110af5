"""Finds the files that a followed file was rotated to."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path


def rotated_files(path: Path) -> dict[Path, os.stat_result]:
    """Return those that begin like the path. One that is being compressed counts once, as the original."""
    found = {}
    for each in sorted(path.parent.glob(f"{glob.escape(path.stem)}*")):
        with suppress(OSError):
            if (
                each != path
                and each.is_file()
                and not (each.suffix == ".gz" and each.with_suffix("") in found)
            ):
                found[each] = each.stat()
    return found


def file_after(finished: os.stat_result, path: Path) -> Path:
    """Return the next to read, which is the path itself unless that was rotated more than once.

    Only names that differ from the finished file's in the digits of the rotation count, so that no output,
    copy or other input does.
    """
    files = rotated_files(path)
    patterns = {_pattern(each, path) for each, status in files.items() if os.path.samestat(status, finished)}
    later = [
        (status.st_mtime_ns, each)
        for each, status in files.items()
        if _pattern(each, path) in patterns and status.st_size and status.st_mtime_ns > finished.st_mtime_ns
    ]
    return min(later)[1] if later else path


def _pattern(rotated: Path, path: Path) -> str:
    return re.sub(r"\d+", "0", rotated.name.removeprefix(path.stem).removesuffix(".gz"))
