import json
from functools import partial

from spkver.data import synthetic


def test_the_spanish_demo_reads_eight_digits(spkver, tmp_path, monkeypatch):
    """The English one runs whole, with the README's commands."""
    monkeypatch.setattr(
        synthetic, "synthesize_corpus", partial(synthetic.synthesize_corpus, speakers=10)
    )
    status, out, _ = spkver("demo", "lexicon.language=es", f"out={tmp_path}")
    assert status == 0
    assert "synthetic" in out
    assert json.loads((tmp_path / "results.json").read_text())["eer"] < 25
    assert len((tmp_path / "synthetic-corpus/text").read_text().splitlines()[0].split()) == 1 + 8
    assert "dieciséis d j e T i s e j s" in (tmp_path / "synthetic-corpus/lexicon.txt").read_text(
        "utf-8"
    )
