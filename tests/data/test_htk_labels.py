import pytest

from spkver.data.htk import Label, read_mlf, read_transcripts
from spkver.data.layouts import read_corpus
from spkver.errors import InputError
from spkver.settings import CorpusSettings

MLF = r"""#!MLF!#
"*/007.lab"
SENT-START
26
\'EM
diecis\303\251is
.
"C:\my data\b.rec"
0 1000000 sil -5.5 SENT-START
1000000 2500000 t -1.2e+02 TWO
2500000 3000000 uw -80
///
0 3000000 ey
.
"""


def test_labels_and_their_words(tmp_path):
    (path := tmp_path / "a.mlf").write_text(MLF, newline="\r\n")
    assert read_mlf(path)["b"][1:] == [Label("t", 0.1, 0.25, "TWO"), Label("uw", 0.25, 0.3)]
    texts = {name: line.rest for name, line in read_transcripts(path).items()}
    assert texts == {"007": "26 'EM dieciséis", "b": "TWO"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("is\n.\n", "is\n", ":7: the entry above lacks"),
        ("ey\n.\n", "ey\n", ":8: this entry lacks"),
        ("26\n", "ONE TWO\n", ":4: expected one label"),
        ("b.rec", "007.rec", ":8: 007 is already on line 2"),
        ('"*/007.lab"', '"*" -> "labels"', ":2: expected only a file's name"),
    ],
)
def test_a_damaged_file_names_its_line(tmp_path, old, new, cause):
    (tmp_path / "a.mlf").write_text(MLF.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_mlf(tmp_path / "a.mlf")


def test_an_htk_setup_is_a_data_directory(tmp_path):
    files = {"words.mlf": MLF, "utt2spk": "007 a\nb a", "train.scp": "mfc/007.mfc\nb.mfc=/x/1.mfc"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    known = read_corpus(CorpusSettings(str(tmp_path), features=f"{tmp_path}/train.scp")).utterances
    assert [(own.source.path, own.text) for own in known.values()] == [
        (f"{tmp_path}/mfc/007.mfc", "26 'EM dieciséis"),
        ("/x/1.mfc", "TWO"),
    ]


def test_an_alignment_of_states_gives_its_words(tmp_path):
    states = ["s2 -9 sil -20 SENT-START", "s3 -11", "s2 -8 w -30 ONE", "s3 -7", "s2 -9 ah -25"]
    states += ["s2 -9.5 n -1.9e+01", "s2 -4 t -30 26", "s2 -4 uw -30"]
    lines = [f"{time} {time + 1} {state}" for time, state in enumerate(states)]
    (tmp_path / "a.mlf").write_text("\n".join(["#!MLF!#", '"*/a.rec"', *lines, "."]))
    assert read_transcripts(tmp_path / "a.mlf")["a"].rest == "ONE 26"
