import pytest

from tests.features.helpers import featuriser, one, row, words

OWN = "Hi,\n\nThanks, but my invoice is still wrong:\n- too high\n- too late\n"
GMAIL = "On Mon, 3 Jun 2024 at 10:02, Ann Lee <ann@example.org>\nwrote:\n\n> Reset it.\n>> Help!\n"
OUTLOOK = "From: Ann Lee\nSent: Monday\nTo: Bob\nSubject: Password\n\nReset it.\n"


@pytest.mark.parametrize(
    "rest",
    [
        "",
        f"\n{GMAIL}",
        f"\n{OUTLOOK}",
        f"\n-----Original Message-----\n{OUTLOOK}",
        "\nAm 03.06.2024 um 10:02 schrieb Ann <ann@example.org>:\n> Hallo\n",
        "\nLe 3 juin 2024, Ann a écrit\xa0:\nBonjour\n",
        "> one line\n",
        "-- \nBob Ray\nACME, 555 0100\n",
        f"\nBest regards,\nBob\n\n{GMAIL}",
        f"\nMit freundlichen Grüßen\nBob\n\n{OUTLOOK}",
        "\nSent from my iPhone\n",
        f"\n{GMAIL}" + "> more\n" * 1000,
        f"\n{OUTLOOK}" + "more\n" * 1000,
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_thread_and_the_signature_are_dropped(rest, newline):
    assert row((OWN + rest).replace("\n", newline), trim_mail=True) == row(OWN)


@pytest.mark.parametrize(
    ("mail", "own"),
    [
        (f"{GMAIL}\nIt failed.\n\n> Sure?\nYes.\n", "It failed. Yes."),
        (f"{GMAIL}" + "> more\n" * 1000 + "It failed.", "It failed."),
        (f"{OUTLOOK}\n{GMAIL}", OUTLOOK),
        ("Thanks,\nit works", "Thanks, it works"),
        ("Hi\nThanks,\n" + "and more\n" * 20, "Hi Thanks," + " and more" * 20),
        (f"---------- Forwarded message ---------\n{OUTLOOK}", None),
        ("> only\n> a quotation", None),
        (
            "<div>It failed.</div><div>On Monday, &lt;<a href='mailto:a@b.c'>a@b.c</a>&gt; wrote:<br></div>"
            "<blockquote>Reset <a href='http://b.c/x'>it</a></blockquote>",
            "It failed.",
        ),
    ],
    ids=lambda text: str(text)[:30],
)
def test_the_senders_own_words_are_kept(mail, own):
    assert words(mail, trim_mail=True) == words(own or mail)


def test_places_skip_what_was_dropped():
    mail = f"{GMAIL}\nrefund"
    [place] = featuriser(trim_mail=True).describe(one(mail), 0)[0].places
    assert mail[place.start : place.end] == "refund"
