"""The real encoder, and a few model-labelled sentences whose classes share meaning but hardly a word."""

from tests.engine.streams import Harness

MODEL = "Xenova/all-MiniLM-L6-v2"
DESCRIPTIONS = {"Food": "cooking and eating", "Sport": "games and athletes", "Weather": "rain, wind and sun"}
TAUGHT = [
    {"text": text, "label": label}
    for text, label in [
        ("bake bread with flour", "Food"),
        ("striker scored two goals", "Sport"),
        ("heavy snow expected tonight", "Weather"),
        ("simmer onion soup slowly", "Food"),
        ("tennis champion wins final", "Sport"),
        ("foggy mornings, cloudy afternoons", "Weather"),
        ("grilled salmon for dinner", "Food"),
        ("marathon runner breaks record", "Sport"),
        ("hurricane nears Florida", "Weather"),
    ]
]
UNSEEN = [
    {"text": "delicious pasta recipe", "label": "Food"},
    {"text": "basketball playoffs", "label": "Sport"},
    {"text": "thunderstorm forecast", "label": "Weather"},
]


def encoded(**changes):
    """A short length limit keeps the made-up streams quick."""
    return Harness(**{"features__encoder": MODEL, "encoder__max_tokens": 12} | changes)
