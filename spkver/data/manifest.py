"""A corpus listed in a CSV file, one utterance to a row."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spkver.data.corpus import Corpus, Origin, Utterance, gender_of
from spkver.data.kaldi import located, segment
from spkver.data.source import Source
from spkver.errors import InputError, complain, listed
from spkver.tables import read_text

_NEEDED = ("path", "speaker")
_SPANISH = ("es", "spa", "spanish", "español", "castellano")


def read_manifest(path: Path, where: Mapping[str, Any] | None = None) -> Corpus:
    """The rows whose columns have the values in `where`."""
    utterances: dict[str, Utterance] = {}
    genders: dict[str, str] = {}
    sites: dict[str, str] = {}
    origins, languages = {}, set()
    for number, row in _rows(path, [*_NEEDED, *(key.lower() for key in where or ())]):
        if any(row[k.lower()].casefold() != str(v).casefold() for k, v in (where or {}).items()):
            continue
        name, gender = row.get("id") or re.sub(r"\s", "_", row["path"]), row.get("gender")
        name += f"@{row['start']}" if row.get("start") and not row.get("id") else ""
        try:
            if empty := [column for column in _NEEDED if not row[column]]:
                raise InputError(f"no {listed(empty)}")
            if name in utterances or len(name.split()) > 1:
                raise InputError(f"the id '{name}' is repeated, or holds a space")
            if gender and not gender_of(gender):
                raise InputError(f"expected m or f as the gender, not {gender}")
            whole = Source(located(row["path"], path.parent))
            source = segment(whole, row.get("start", ""), row.get("end", ""))
        except InputError as error:
            complain(InputError(f"{path}:{number}: {error}"))
            continue
        speaker = re.sub(r"\s+", "_", row["speaker"])
        utterances[name] = Utterance(source, row.get("text", ""), speaker, row.get("session", ""))
        origins[name] = Origin(f"{path}:{number}", f"{path}:{number}")
        if (known := gender_of(gender or "")) and genders.setdefault(speaker, known) != known:
            complain(InputError(f"{path}:{number}: an earlier row gives {speaker} another gender"))
        if (site := row.get("site")) and sites.setdefault(speaker, site) != site:
            complain(InputError(f"{path}:{number}: an earlier row gives {speaker} another site"))
        languages.add("es" if row.get("language", "").lower() in _SPANISH else "en")
    language = "es" if languages == {"es"} else "en"
    return Corpus(utterances, genders, language=language, origins=origins, sites=sites)


def _rows(path: Path, needed: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, which is the first line to name the `needed` columns."""
    lines = io.StringIO(read_text(path))
    for above, line in enumerate(lines, 1):  # noqa: B007
        delimiter = max(",;\t", key=line.count)
        header = [name.strip().strip('"').strip().lower() for name in line.split(delimiter)]
        if set(needed) <= set(header):
            break
    else:
        raise InputError(f"{path}: no header with the columns {listed(needed)}")
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path}:{above}: two columns are named {listed(repeated)}")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                cause = f"more cells than columns; put quotes around text with a '{delimiter}'"
                complain(InputError(f"{path}:{above + reader.line_num}: {cause}"))
            elif any(cells) and [cell.lower() for cell in cells] != header:
                row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
                composed = {key: unicodedata.normalize("NFC", cell) for key, cell in row.items()}
                yield above + reader.line_num, composed | {"path": row["path"]}
    except csv.Error as error:
        raise InputError(f"{path}:{above + reader.line_num}: {error}") from None
