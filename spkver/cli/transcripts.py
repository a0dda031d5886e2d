"""What `recognize` and `align` share: writing transcripts as CTM and TextGrid."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from spkver.cli.arguments import Parser
from spkver.errors import InputError
from spkver.files import write_text
lazy from spkver.serving.transcripts import Transcript, as_ctm, as_textgrid


def add_outputs(parser: Parser) -> None:
    parser.add_argument("--ctm", type=Path, metavar="FILE", help="write the times as CTM")
    parser.add_argument(
        "--phones", action="store_true", help="give the CTM phones instead of words"
    )
    parser.add_argument(
        "--textgrid",
        type=Path,
        metavar="PATH",
        help="a folder for a TextGrid of each file, or one .TextGrid",
    )


def write_outputs(
    options: Namespace, files: Sequence[Path], transcripts: Sequence[Transcript]
) -> None:
    names = [re.sub(r"\s", "_", file.stem) for file in files]
    if options.phones and not options.ctm:
        raise InputError("--phones has no effect without --ctm")
    if (options.ctm or options.textgrid) and len(set(names)) < len(names):
        raise InputError("two files have one name, so their times could not be told apart")
    if options.ctm and options.ctm.resolve() in map(Path.resolve, files):
        raise InputError(f"--ctm {options.ctm} would overwrite a recording")
    if options.ctm:
        write_text(
            options.ctm,
            "".join(
                as_ctm(*named, options.phones) for named in zip(names, transcripts, strict=True)
            ),
        )
    for file, transcript in zip(files, transcripts, strict=True) if options.textgrid else ():
        single = len(files) == 1 and options.textgrid.suffix.lower() == ".textgrid"
        path = options.textgrid if single else options.textgrid / f"{file.stem}.TextGrid"
        write_text(path, as_textgrid(transcript))
