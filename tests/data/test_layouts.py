import json

import pytest

from spkver.data.layouts import read_corpus
from spkver.data.source import Source
from spkver.errors import InputError
from spkver.settings import CorpusSettings


def written(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return str(root)


@pytest.mark.parametrize("name", ["an4", "fsdd", "arabic-digits"])
def test_own_layouts_agree_with_the_data_directories(shared, name):
    root = str(shared / "corpora" / name)
    own = read_corpus(CorpusSettings(root, name.replace("-", "_")))
    assert own.utterances == read_corpus(CorpusSettings(root)).utterances
    assert all(word in own.lexicon for one in own.utterances.values() for word in one.text.split())


def test_timit_labels_become_cmu_phones_once_for_each_sentence(tmp_path):
    labels = ["h#", "s", "ix", "kcl", "k", "s", "pau", "q", "ey", "tcl", "dcl", "jh", "en", "h#"]
    phones = "".join(f"{i} {i + 1} {label}\n" for i, label in enumerate(labels))
    files = {f"TEST/DR2/FABC0/SA1.{end}": phones for end in ("WAV", "WAV.wav", "PHN")}
    corpus = read_corpus(CorpusSettings(written(tmp_path, files), "timit"))
    (one,) = corpus.utterances.values()
    assert [corpus.lexicon.entries[word] for word in one.text.split()] == [
        ["S IH K S"],
        ["EY T JH N"],
    ]
    assert corpus.genders == {"fabc0": "f"}


def test_audiomnist(tmp_path):
    facts = json.dumps({"07": {"gender": "female"}})
    files = {"data/07/3_07_10.wav": "", "data/07/3_07_2.wav": "", "data/audioMNIST_meta.txt": facts}
    corpus = read_corpus(CorpusSettings(written(tmp_path, files), "audiomnist"))
    assert list(corpus.utterances) == ["07-three-02", "07-three-10"]
    assert corpus.genders == {"07": "f"}


def test_segments_and_sph2pipe(tmp_path):
    files = {
        "wav.scp": "\ufeffr /opt/sph2pipe -f wav -p -c 2 my files/a.sph |\r\n\r\n",
        "segments": "007\tr 0.5 2\nb r 2 -1\n",
        "text": "007 one\nb two\n",
        "utt2spk": "007 01\n",
    }
    known = read_corpus(CorpusSettings(written(tmp_path, files))).utterances
    assert known["007"] == (Source(f"{tmp_path}/my files/a.sph", 1, 0.5, 2), "one", "01", "")
    assert known["b"].source.end is None


@pytest.mark.parametrize("command", ["touch ran |", "sph2pipe a.sph; touch ran |"])
def test_commands_are_never_run(tmp_path, command):
    files = {"wav.scp": f"a {command}", "text": "a one", "utt2spk": "a s"}
    with pytest.raises(InputError, match=r"wav\.scp:1: .*never run"):
        read_corpus(CorpusSettings(written(tmp_path, files)))


@pytest.mark.parametrize(
    "text",
    [
        'path,speaker,text\na.wav,007,"01, 26"\n',
        "\ufeffMy corpus\r\n\r\nPath; SPEAKER ;Text;\r\n;;\r\na.wav ;007;01, 26;\r\n",
        '"text"\t"speaker"\t"path"\n01, 26\t007\ta.wav',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    written(tmp_path, {"m.csv": text})
    (one,) = read_corpus(CorpusSettings(str(tmp_path / "m.csv"))).utterances.values()
    assert one == (Source(f"{tmp_path}/a.wav"), "01, 26", "007", "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,who,text\n", "no header with the columns"),
        ("path,speaker,text\na,s,26, 81\n", r"m\.csv:2: more cells"),
        ("path,speaker,text\na,s,1\na,s,2\n", r"m\.csv:3: .*repeated"),
        ("path,speaker,text\na,,1\n", r"m\.csv:2: no speaker"),
        ('path,speaker,text\na,s,"1\nb,s,2\n', r"m\.csv:3: unexpected end"),
        ("path;speaker;text;start;end\na;s;1;1,5;2\n", "no span of seconds"),
    ],
)
def test_ambiguous_manifests_name_the_cause(tmp_path, text, cause):
    written(tmp_path, {"m.csv": text})
    with pytest.raises(InputError, match=cause):
        read_corpus(CorpusSettings(str(tmp_path / "m.csv")))
