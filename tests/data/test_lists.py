"""Lists as people and spreadsheets save them."""

import pytest

from spkver.data.layouts import read_corpus
from spkver.data.protocol import Protocol
from spkver.errors import InputError
from spkver.language.lexicon import Lexicon
from spkver.settings import CorpusSettings

FILES = {
    "wav.scp": "01 a.wav\nr b.wav\n",
    "segments": "007 01 0 1.5\né r 1 2\n",
    "text": "007 26, 81\né one\n",
    "utt2spk": "007 01\né José\n",
    "spk2gender": "01 m\nJosé f\n",
    "lexicon.txt": "one W AH N\ntwo T UW\n",
    "background": "007\né\n",
    "cohort": "c 007\nd é\n",
    "enroll": "01 007\nJosé é\n",
    "trials": "01 007 target\n01 é nontarget 26, 81\n",
}


def read(root, change=lambda text: text, only=FILES, encoding="utf-8"):
    for name, text in FILES.items():
        (root / name).write_bytes(change(text).encode(encoding) if name in only else text.encode())
    corpus = read_corpus(CorpusSettings(str(root)))
    return corpus, Protocol.read(root, corpus), Lexicon.read(root / "lexicon.txt")


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\n\t\n"), ("\n", "\n\ufeff"), ("é", "e\u0301")],
)
def test_harmless_changes_change_nothing(tmp_path, old, new):
    clean = read(tmp_path)
    assert clean[0].utterances["007"].speaker == "01"
    assert read(tmp_path, lambda text: "\ufeff" + text.replace(old, new)) == clean
    assert read(tmp_path, lambda text: text.replace(" ", "\t", 1)) == clean


@pytest.mark.parametrize("name", sorted(set(FILES) - {"background"}))
@pytest.mark.parametrize("mark", ",;")
def test_other_separators_are_named(tmp_path, name, mark):
    with pytest.raises(InputError, match=f"{name}:1: separate fields with spaces"):
        read(tmp_path, lambda text: text.replace(" ", mark, 1), [name])


@pytest.mark.parametrize("name", FILES)
def test_quoted_rows_and_nul_bytes_are_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}:1: separate fields with spaces"):
        read(tmp_path, lambda text: '"' + text.replace("\n", '"\n', 1), [name])
    with pytest.raises(InputError, match=f"{name}:2: holds a NUL"):
        read(tmp_path, lambda text: text.replace("\n", "\n\0"), [name])


@pytest.mark.parametrize("name", ["utt2spk", "lexicon.txt"])
@pytest.mark.parametrize("more", [";", ",checked"])
def test_a_further_column_joins_no_speaker_or_phone(tmp_path, name, more):
    with pytest.raises(InputError, match=f"{name}:1: separate fields with spaces"):
        read(tmp_path, lambda text: text.replace("\n", f"{more}\n"), [name])


def test_another_encoding_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match="text:2: not UTF-8"):
        read(tmp_path, only=["text"], encoding="cp1252")


def test_a_manifest_gives_a_speaker_one_gender(tmp_path):
    settings = CorpusSettings(str(path := tmp_path / "m.csv"))
    path.write_text("path,speaker,text,gender\na,s,1,f\nb,s,2,\n")
    assert read_corpus(settings).genders == {"s": "f"}
    path.write_text(path.read_text() + "c,s,3,m\n")
    with pytest.raises(InputError, match=r"m\.csv:4: .*another gender"):
        read_corpus(settings)
