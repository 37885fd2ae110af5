import pytest

from tests.features.helpers import counts, featuriser, one, row, rows, words

LISTED = "the\nreceive 120\nInvoices\ncart\ncard\nform\nfrom\ndébit\ndoesn't\ndoes\nпароль\n"


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "words.txt").write_text(LISTED, encoding="utf-8")
    return {"spelling_file": str(tmp_path / "words.txt")}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("Recieve", "receive"), ("invoises ivnoicez", "invoices invoices"), ("debitt", "débit"),
     ("парлоь", "пароль"), ("carx", "cart")],
)  # fmt: skip
@pytest.mark.parametrize("more", [{}, {"stemmer": "english", "negation": True}], ids=str)
def test_an_unknown_word_has_the_features_of_the_nearest(listed, typed, meant, more):
    subject = featuriser(**listed, **more)
    for _ in range(2):  # The second time, from the cache.
        assert rows(subject.transform(one(f"not {typed}"))) == [row(f"not {meant}", **more)]
    for kind in ("word", "prefix"):
        assert counts(kind, typed, **listed, **more) == counts(kind, meant, **more)


def test_known_short_distant_and_numbered_words_stay(listed):
    text = "form from card doesn't teh cxrx recxxve card1"
    assert row(text, **listed) == row(text)


def test_other_lists_see_corrected_words_and_keep_their_own(listed, tmp_path):
    (tmp_path / "stop.txt").write_text("receive\ncarl\n")
    assert words("recieve carl cart", **listed, stop_file=str(tmp_path / "stop.txt")) == ["cart"]


def test_a_model_keeps_its_list(listed, tmp_path):
    stored = featuriser(**listed).snapshot()
    (tmp_path / "words.txt").unlink()
    assert rows(featuriser(stored=stored, **listed).transform(one("recieve"))) == [row("receive")]
