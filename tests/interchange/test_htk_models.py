import numpy as np
import pytest
import torch
from scipy.stats import norm

from spkver import evaluate, serialization
from spkver.data.htk import read_mlf, read_transcripts
from spkver.errors import InputError
from spkver.frontend.features import Features
from spkver.interchange.htk_features import read_htk
from spkver.interchange.htk_models import read_htk_model
from spkver.language.lexicon import Lexicon
from spkver.pipeline.stages import Stages
from spkver.pipeline.workspace import workspace
from spkver.recognition.alignment import align, word_spans
from spkver.recognition.phrases import Phrases

MODEL = """~o <VecSize> 2 <USER><DiagC>
~v "wide" <Variance> 2 4 9
~m "shared" <Mean> 2 1 -1 ~v "wide"
~t "T" <TransP> 3 0 1 0  0 0.75 0.25  0 0 0
~s "S" <NumMixes> 3
<Mixture> 1 0.25 ~m "shared"
<Mixture> 3 0.75 <Mean> 2 0 2 <Variance> 2 1 1 <GConst> 3.6
~h "sil" <BeginHMM> <NumStates> 3 <State> 2 ~m "shared" ~t "T" <EndHMM>
~h "a+b" <BeginHMM> <NumStates> 3 <State> 2 ~s "S" ~t "T" <EndHMM>
~h "a-b+sil" <BeginHMM> <NumStates> 3 <State> 2 ~s "S" ~t "T" <EndHMM>
"""
LEXICON = Lexicon.of([("ab", "a b"), ("ba", "b a")])


def read(tmp_path, text):
    (tmp_path / "hmmdefs").write_text(text)
    return read_htk_model([tmp_path / "hmmdefs"], LEXICON).background


def test_mixtures_macros_and_contexts(tmp_path):
    serialization.save(tmp_path / "model", read(tmp_path, MODEL))
    model, units, _ = serialization.load(tmp_path / "model")
    assert units.labels == [("sil", 0), ("a", 0), ("b", 0)]
    assert units.spell("ab") == [(1, 2)]
    wide, narrow = norm.pdf([0.5, 1], [1, -1], [2, 3]).prod(), norm.pdf([0.5, 1], [0, 2]).prod()
    expected = np.log([wide, *[0.25 * wide + 0.75 * narrow] * 2])
    np.testing.assert_allclose(model(torch.tensor([[0.5, 1]]))[0, 0], expected, atol=1e-4)
    np.testing.assert_allclose(model.log_stay.exp(), 0.75, atol=1e-6)
    with pytest.raises(InputError, match=r"no HMM for b\+a"):
        units.spell("ba")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<DiagC>", "<FullC>", r":1: .*not <fullc>"),
        ("<VecSize> 2", "<StreamInfo> 2 1 1", ":1: expected one stream"),
        ("2 4 9", "2 4 0", ":3: a variance is not positive"),
        ("2 0 2", "3 0 2 1", ":7: expected 2 dimensions"),
        ("2 0 2", "2 0 nan", ":7: nan is out of range"),
        ('~s "S" <Num', '~s "R" <Num', ':9: ~s "S" is not defined'),
        ('"sil"', '"pau"', "no HMM is named sil"),
        (MODEL[MODEL.index("a-b") :], "a", ":10: the file ends inside"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, MODEL.replace(old, new))


@pytest.mark.parametrize(("folder", "tied"), [("hmm9", False), ("hmm15", True)])
def test_htks_models_align_their_own_sentences(shared, folder, tied):
    root = shared / "formats/htk/voxforge"
    lexicon, files = Lexicon.read(root / "dict"), [root / folder / n for n in ("macros", "hmmdefs")]
    (model, units, _), kind = read_htk_model(files, lexicon, root / "tiedlist" if tied else None)
    texts, chosen = read_transcripts(root / "words.mlf"), read_mlf(root / "aligned.mlf")

    def aligned(frames, prompt):
        (own,) = align(model, units, Phrases(Features.of([torch.from_numpy(frames)]), [prompt]))
        (spans,) = word_spans(own.segments, [units.network(prompt)], units)
        return float(own.log_best) / len(frames), spans

    for name, other in (("sample1", "sample2"), ("sample2", "sample3"), ("sample3", "sample1")):
        frames = read_htk(root / f"{name}.mfc").as_kind(kind)
        prompt = lexicon.words(texts[name].rest)
        score, spans = aligned(frames, prompt)
        assert tuple(own.label for own in spans if own.label) == prompt
        phones = [part.label for own in spans if own.label for part in own.parts]
        assert phones == [own.name for own in chosen[name] if own.name not in ("sil", "sp")]
        assert spans[-1].stop == len(frames)
        assert score > aligned(frames, lexicon.words(texts[other].rest))[0] + 1
        assert score > aligned(frames, prompt[::-1])[0] + 1


def test_system_htk_takes_the_models_in_place_of_training(spkver, where, base, tmp_path):
    """Our own monophones, written out as HTK would, score as they did."""
    settings = base.updated({"model.gaussians": 1, "out": tmp_path / "ours"})
    ours = evaluate(settings)
    with workspace(settings) as space:
        model, units, _ = Stages(space, space.task.protocol, settings).system.background

    def numbers(tensor):
        return " ".join(map(str, tensor.flatten().tolist()))

    text = f"~o <VecSize> {model.dim} <USER><DiagC>\n"
    for phone, pdfs in units.trees.items():
        text += f'~h "{phone}" <BeginHMM> <NumStates> 5\n'
        for state, pdf in enumerate(pdfs, 2):
            text += f"<State> {state} <Mean> {model.dim} {numbers(model.means[0, pdf])}\n"
            text += f"<Variance> {model.dim} {numbers(model.variances[0, pdf])}\n"
        stays = torch.nn.functional.pad(model.log_stay[0, pdfs].exp(), (1, 1))
        text += f"<TransP> 5 {numbers(stays.diag() + (1 - stays[:4]).diag(1))} <EndHMM>\n"
    (tmp_path / "hmmdefs").write_text(text)
    chosen = "system=htk", f"system.trainer.files=[{tmp_path}/hmmdefs]"
    assert spkver("evaluate", *where, *chosen)[0] == 0
    scores = [np.loadtxt(tmp_path / out / "scores.txt", usecols=2) for out in ("out", "ours")]
    assert np.corrcoef(scores)[0, 1] > 0.999 and ours["eer"] < 20
    assert "no effect" in spkver("evaluate", *where, *chosen, "model.gaussians=4")[2]
