"""Short ways to ask what a text becomes."""

from stream_cls.batch import Documents
from stream_cls.features import Featuriser
from stream_cls.settings import Settings, changed

EVERY_TECHNIQUE = {
    "word_ngrams": 3,
    "emoticons": True,
    "join_apostrophes": True,
    "join_hyphens": True,
    "join_acronyms": True,
    "shapes": ["url", "email", "ip", "date", "time", "number"],
    "character_ngrams": [2, 5],
    "soundex": True,
    "negation": True,
    "stop_language": "german",
    "stemmer": "english",
    "capitals": True,
    "length": True,
    "title_weight": 2,
    "first_sentence_weight": 3,
    "title_sentence_weight": 5,
    "fields": ["sender"],
    "emoji": False,
}


def featuriser(rules=(), stored=None, **features):
    return Featuriser(changed(Settings(), {"features": features, "rules": list(rules)}), stored)


def one(text, title="", *fields):
    return Documents.of([title], [text], *([field] for field in fields))


def counts(kind, text, title="", **features):
    """Return the count of each feature of one kind, by its readable form."""
    described = featuriser(**features).describe(one(text, title), 0)
    return {each.form: each.count for each in described if each.kind == kind}


def words(text, **features):
    """Return the tokens in order, repeats included."""
    described = featuriser(**features).describe(one(text), 0)
    placed = [(place.start, each.form) for each in described if each.kind == "word" for place in each.places]
    return [form for _, form in sorted(placed)]


def rows(features):
    """Return each document's (key, count, scale) entries."""
    entries = list(
        zip(features.keys.tolist(), features.counts.tolist(), features.scales.tolist(), strict=True)
    )
    return [entries[start:end] for start, end in zip(features.offsets, features.offsets[1:], strict=False)]


def row(text, **features):
    return rows(featuriser(**features).transform(one(text)))[0]
