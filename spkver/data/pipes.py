"""The commands in a `wav.scp` that only decode or resample one file. None is ever run."""

import re
import shlex
from pathlib import PurePosixPath

from spkver.data.source import Source
from spkver.errors import InputError

_FILE = r"(?P<path>[^-\n].*)"
_RATE = r"(?P<rate>\d+(?:\.\d+)?k?)"
_STDOUT = "(?:-|pipe:1?|/dev/stdout)"
_SOX_FORMAT = r"(?:-t (?:wav|flac|sph|mp3|ogg)|-b 16|-e signed[-\w]*|-V\d?|-q)"
_FFMPEG_QUIET = r"(?:-(?:v|loglevel) \w+|-y|-nostdin|-hide_banner|-vn)"
_COMMANDS = {
    "sph2pipe": rf"(?:(?:-f ?\w+|-p|-c ?(?P<channel>[12])) )*(?s:{_FILE})",
    "flac": rf"(?:(?:-[cds]+|--(?:decode|stdout|silent|totally-silent)) )+{_FILE}(?: -[cds]+)*",
    "sox": rf"(?:{_SOX_FORMAT} )*{_FILE} (?:(?:{_SOX_FORMAT}|-c 1|-r {_RATE}) )*{_STDOUT}"
    rf"(?: remix (?P<channel>\d)| channels 1| rate(?: -[hvq])? (?P<effect>\d+(?:\.\d+)?k?))*",
    "ffmpeg": rf"(?:{_FFMPEG_QUIET} )*-i {_FILE}"
    rf" (?:(?:{_FFMPEG_QUIET}|-f wav|-ac 1|-ab \w+|-(?:acodec|c:a) pcm_s16le|-ar {_RATE}) )*"
    + _STDOUT,
}
"""Their arguments. They are matched one to a line, so that a file's name may hold spaces."""


def piped_source(line: str) -> Source:
    """From a line that ends in `|`. The path is as the line has it."""
    try:
        program, *arguments = shlex.split(
            line.removesuffix("|").replace("\\ ", "\0").replace("\\", "/")
        )
    except ValueError:
        program, arguments = "", []
    arguments = [word for word in arguments if word not in ("2>/dev/null", "</dev/null")]
    pattern = _COMMANDS.get(PurePosixPath(program).stem, "(?!)").replace(" ", "\n")
    found = re.fullmatch(pattern, "\n".join(arguments))
    if not found or re.search(r"[|;&`$<>]", found["path"]):
        raise InputError(
            "expected a recording and its file; commands are never run, and only those of flac,"
            " sox, ffmpeg and sph2pipe that just decode or resample a file are understood"
        )
    options = found.groupdict()
    channel, rate = options.get("channel"), options.get("effect") or options.get("rate")
    hertz = (
        round(float(rate.removesuffix("k")) * (1000 if rate.endswith("k") else 1)) if rate else None
    )
    if channel == "0" or (hertz is not None and not 2000 <= hertz <= 384000):
        raise InputError("expected a channel from 1, and a rate from 2000 to 384000 Hz")
    return Source(
        re.sub("[\0\n]", " ", found["path"]), int(channel) - 1 if channel else None, rate=hertz
    )
