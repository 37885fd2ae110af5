"""Made-up support tickets for an online shop. They show the product at work, and measure nothing.

Each stream of them is the same every time.
"""

import heapq
import itertools
import random
from collections.abc import Iterator

# For each topic: what a customer writes about, and what they say of it.
_TOPICS = {
    "billing": (
        "my invoice|the monthly charge|this payment|the receipt|my card statement|the subscription fee|"
        "the VAT line|the direct debit|last month's bill|the renewal price",
        "is higher than quoted|was taken twice|shows the wrong amount|has the wrong company name|"
        "went through after I cancelled|is in the wrong currency|ignores my discount|was declined by my bank",
    ),
    "delivery": (
        "my parcel|the package|the shipment|my order|the box|the express delivery|the tracking link|"
        "the second crate|the pallet|what the courier took",
        "has not arrived|is stuck at the depot|went to a neighbour|is a week late|was left in the rain|"
        "says delivered but is not here|is held at customs|went to my old address",
    ),
    "returns": (
        "the jacket|this pair of boots|the lamp|the kettle|the chair I bought|my daughter's coat|"
        "the rug|the gift|the sweater|the blender",
        "does not fit|needs to go back|is the wrong colour|should be exchanged|is too small|"
        "looks nothing like the photo|is unwanted and still sealed|needs a return label",
    ),
    "account": (
        "my password|the login code|my profile|the reset email|my username|two-step sign-in|"
        "our team's access|my phone number|the verification link|my second account",
        "is locked|has expired|was changed by someone else|is not recognised|should be deleted|"
        "needs merging|cannot be updated|belongs to a colleague who left",
    ),
    "bug report": (
        "the app|the checkout page|the search bar|the website|the basket|the latest update|"
        "the photo gallery|the size filter|the wish list|the dark theme",
        "crashes on launch|freezes|shows a blank screen|gives error 500|keeps reloading|"
        "is broken on my tablet|takes a minute to load|loses what I typed",
    ),
    "gift cards": (
        "my gift card|the voucher|the store credit|the birthday e-card|my prepaid balance|the gift code",
        "cannot be redeemed|has a scratched PIN|shows no balance|needs topping up|was never activated",
    ),
}
_OPENINGS = ("", "", "Hi, ", "Hello, ", "Good morning, ", "Quick question: ", "Sorry to write again, but ")
_VAGUE_SUBJECTS = ("it", "the thing I wrote about", "the one from Tuesday")
_VAGUE_REMARKS = ("is wrong", "is still a problem", "is not what I expected", "needs looking at")
_CLOSINGS = (
    "",
    "",
    " Can you help?",
    " Thanks.",
    " Please sort this out.",
    " What should I do?",
    " Any news?",
)

LATE_TOPIC = "gift cards"
TOPICS = tuple(topic for topic in _TOPICS if topic != LATE_TOPIC)

Event = dict[str, str]

NEW_CLASS_AT, SWAP_EVERY = 1200, 2400  # In tickets.
SWAPPED = ("billing", "returns")
_LABELLED_SHARE, _LABEL_DELAYS = 0.8, (20, 120)


def ticket(chance: random.Random, topic: str) -> str:
    """Some tickets are vague, stray onto another topic or have a typo, so that no model gets all right."""
    text = f"{chance.choice(_OPENINGS)}{_complaint(chance, topic)}."
    if chance.random() < 0.2:
        text += f" Also, {_complaint(chance, chance.choice(TOPICS))}."
    if chance.random() < 0.2:
        slip = chance.randrange(len(text))
        text = text[:slip] + text[slip + 1 :]
    return text[0].upper() + text[1:] + chance.choice(_CLOSINGS)


def _complaint(chance: random.Random, topic: str) -> str:
    subjects, remarks = (each.split("|") for each in _TOPICS[topic])
    subject = chance.choice(_VAGUE_SUBJECTS if chance.random() < 0.15 else subjects)
    return f"{subject} {chance.choice(_VAGUE_REMARKS if chance.random() < 0.25 else remarks)}"


def labelled_tickets(count: int) -> Iterator[Event]:
    chance = random.Random(1)
    for number in range(1, count + 1):
        topic = chance.choice(TOPICS)
        yield {"id": f"T-{number}", "text": ticket(chance, topic), "label": topic}


def eventful_tickets() -> Iterator[Event]:
    """Without end: most labels come late and some never, a class appears, and two keep trading meanings."""
    chance = random.Random(1)
    late: list[tuple[int, str, str]] = []
    for number in itertools.count(1):
        topic = chance.choice(TOPICS if number < NEW_CLASS_AT else (*TOPICS, LATE_TOPIC))
        yield {"id": f"T-{number}", "text": ticket(chance, topic)}
        if topic in SWAPPED and number // SWAP_EVERY % 2:
            topic = SWAPPED[1 - SWAPPED.index(topic)]
        if chance.random() < _LABELLED_SHARE:
            heapq.heappush(late, (number + chance.randint(*_LABEL_DELAYS), f"T-{number}", topic))
        while late and late[0][0] <= number:
            _, id_, label = heapq.heappop(late)
            yield {"id": id_, "label": label}
