from dataclasses import replace

import pytest

from spkver.errors import InputError
from spkver.language.lexicon import Lexicon
from spkver.language.spanish import PHONES, pronounce

ENGLISH, SPANISH = Lexicon.built_in("en"), Lexicon.built_in("es")


@pytest.mark.parametrize(
    ("lexicon", "text", "words"),
    [
        (ENGLISH, "26 81", "twenty six eighty one"),
        (ENGLISH, "26-81", "twenty six eighty one"),
        (ENGLISH, "Twenty-six, EIGHTY\u2013one.", "twenty six eighty one"),
        (ENGLISH, "07 30 13 oh", "zero seven thirty thirteen zero"),
        (ENGLISH, "0042", "zero zero four two"),
        (replace(ENGLISH, digit_by_digit=True), "26", "two six"),
        (SPANISH, "16 Dieciseis diecise\u0301is", "dieciséis dieciséis dieciséis"),
        (SPANISH, "¡35, 22!", "treinta y cinco veintidós"),
        (Lexicon.of([("1", "A"), ("2", "B")]), "12", "1 2"),
    ],
)
def test_prompts_as_people_type_them(lexicon, text, words):
    assert lexicon.words(text) == tuple(words.split())


def test_unknown_words_are_listed_together():
    with pytest.raises(InputError, match=r"'tree' \(word 2 of a\), 'for' \(word 1 of b\)"):
        ENGLISH.prompts([("a", "one tree"), ("b", "for tree")])
    with pytest.raises(InputError, match="more than 300 words"):
        ENGLISH.prompts([("a", "1" * 301)])


def test_dictionaries_as_other_tools_write_them(tmp_path):
    text = (
        "\ufeff;;; notes\r\nZERO  Z IH1 R OW0\r\nZERO(2)\tZ IY1 R OW0 # rare\r\n\r\nA [A] EY sp\r\n"
    )
    (tmp_path / "lexicon").write_bytes(text.encode())
    assert Lexicon.read(tmp_path / "lexicon").entries == {
        "zero": ["Z IH R OW", "Z IY R OW"],
        "a": ["EY"],
    }


@pytest.mark.parametrize(
    "case",
    [
        *("cero T e r o", "cinco T i n k o", "cuatro k w a t r o", "seis s e j s", "ocho o tS o"),
        *("nueve n w e b e", "queso k e s o", "guerra g e rr a", "cigüeña T i g w e J a"),
        *("gente x e n t e", "hielo jj e l o", "rey rr e j", "y i", "calle k a L e", "muy m u j"),
        *("honra o n rr a", "examen e k s a m e n", "río rr i o", "país p a i s", "aula a w l a"),
        *("enviar e m b j a r", "mayo m a jj o", "guía g i a", "méxico m e x i k o"),
    ],
)
def test_spanish_letters_to_sounds(case):
    word, *phones = case.split()
    assert pronounce(word) == phones
    assert set(phones) <= set(PHONES)


def test_spanish_rules_refuse_other_scripts():
    assert "pingüino" in SPANISH
    assert "straße2" not in SPANISH
