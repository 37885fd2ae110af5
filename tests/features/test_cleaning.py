"""HTML, entities, look-alike letters and optional marks read as the plain text that a person sees."""

import html
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import TEXT, Documents
from stream_cls.features.cleaning import Cleaner
from stream_cls.features.featuriser import OneDocument
from stream_cls.features.visible import MOST_LINKS
from stream_cls.settings.features import FeatureSettings
from tests.features.helpers import counts, featuriser, one, row, rows, words

CSS = "".join(f".col-{n} > td {{ padding: 0 {n}px; content: 'refund'; }}\r\n" for n in range(500))
PAGE = f"""<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN">\r
<html xmlns:o="urn:x"><head><meta charset="iso-8859-1"><title>Message</title><style>{CSS}</style>
<!--[if mso]><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml><![endif]--></head>
<body><div style="Display: none">preview</div><table><tr><td title="refund" class=x>BODY</td></tr></table>
<script>if (a < b) document.write("<p>refund</p>")</script></body></html>"""
AS_BEFORE = {"html": False, "fold_marks": False, "fold_look_alikes": False}


def read(text, **features):
    return Cleaner(FeatureSettings(**features)).documents(one(text)).part(0, TEXT)


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        (PAGE.replace("BODY", "Refund, s'il vous pla&icirc;t, déjà"), "Refund, s'il vous plaît, déjà"),
        (f"Hello <style>{CSS}</style>you", "Hello you"),
        ("re<b>fu</b><!-- x -->nd<br>now", "refund now"),
        (" <font color=red>cut off", "cut off"),
        ('<p style="font-family:"Arial"">one</p><source hidden>two', "one two"),
        ("<!-- saved --><!doctype html><x-y>one</x-y>", "one"),
        ("<P>one<P>two", "one two"),
        ("<ul><li>one<li>two</ul><table><tr><td>a<td>b</table>", "one two a b"),
        ("<p class=MsoNormal>one<o:p></o:p></p>", "one"),
        ("<html><body>vi<xyz>agra</body></html> and more", "viagra and more"),
        ("<p>a<span hidden>b<i>c</i></span> d<i style='visibility:hidden'>e</i></p>", "a d"),
        ("<p>&lt;b&gt;x&lt;/b&gt; &amp;amp; a&nbsp b &copy=1</p>", "< b > x < / b > & amp ; a b & copy = 1"),
        ("<p>1 < 2, List<String>, <ann@x.org></p>", "1 < 2, List<String>, <ann@x.org>"),
        ("<b>My</b> <script> tag <!-- fails", "My <script> tag <!-- fails"),
        ("<b>Code</b>:\n```\n<i>x</i>\n```\nand `<br>`", "Code: ``` < i>x< /i> ``` and `< br>`"),
        ('<img src="data:image/png;base64,AAAA" alt="Win cash">now', "Win cash now"),
        ('<p><a href="https://a.biz/win?id=1#x">Go</a> now</p>Bye', "Go now https://a.biz/win Bye"),
        ('<a href="http://a.org/">a.org</a> <a href="mailto:b@c.de">b@c.de</a>', "a.org b@c.de"),
        ('<a href="#top">up</a> <a href=" javascript:go()">go</a>', "up go"),
        ("d&eacute;bit &#x41;&#66; &#146; AT&amp;T", "débit AB ’ AT&T"),
        ("r&#1077;fund <b>ca</b>ѕh", "refund cash"),
    ],
    ids=lambda text: text[:30],
)
def test_html_gives_the_features_of_its_visible_text(marked, plain):
    assert row(marked) == row(plain, **AS_BEFORE)


@pytest.mark.parametrize(
    "text",
    [
        "if (a<b && c>d) return x<i;",
        "#include <map>\nvector<string> v; Map<K, V> m; Box<B> b; <time> ago",
        "Ann <a@example.org> wrote <grin> <3",
        "<div> is not centred",
        'See <param name="x">the size</param> and <source>1.8</source>',
        "The <div> in my <table> ignores <style>",
        "Typing <script>alert(1)</script> as my name runs it",
        "<dependency><version>1</version></dependency>",
        "Use `<b>bold</b>` or `&amp;`",
        "It fails:\n```html\n<p>one</p> &lt;\n```",
        "http://x.org/?a=1&copy=2&reg=3 R&D; &notaname;",
    ],
)
def test_code_and_angle_brackets_stay_text(text):
    assert read(text) == text


@pytest.mark.parametrize("start", ["<html><body>", "<b>one</b> "])
def test_a_hidden_element_without_an_end_tag_hides_only_itself(start):
    void = (
        "area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr"
    )
    marked = [f'<{name} src="a" hidden="true">last' for name in void.split()]
    marked += [f"<p hidden>no<wbr>no<{name}>last" for name in ("p", "div", "section", "footer", "details")]
    marked += ["<dl><dd hidden>no<dd>last", "<dl><dt hidden>no<dd>last", "<ruby><rp hidden>no<rt>last"]
    marked += ["<ul><li hidden>no<wbr><li>last", "<ul><li hidden><ul><li>no</ul>no<li>last"]
    marked += ["<table><tr><td hidden>no<wbr><td>last", "<select><option hidden>no<option>last"]
    assert [text for text in marked if read(start + text).removeprefix("one").strip() != "last"] == []


def test_blocks_are_paragraphs_and_the_sources_line_breaks_are_not():
    text = "<p>one. two\n\nthree</p><p>four. five<br><br>six</p>"
    weights = counts("word", text, first_sentence_weight=2)
    assert {word for word, count in weights.items() if count == 2} == {"one", "four", "six"}


def test_html_without_text_is_blank_and_a_title_is_read_too():
    documents = Documents.of(["", "<b>hi</b>"], ["<div><br></div>", ""])
    features = featuriser().transform(documents)
    assert features.blank.tolist() == [True, False]
    assert rows(features)[1] == rows(featuriser().transform(one("", "hi")))[0]


def test_places_are_those_of_the_text_as_it_was_sent():
    body = "字 <a title='my' href='http://pay.biz/'>Refund</a>\r\n my d&eacute;bit in<b>vоi</b>ce"
    text = PAGE.replace("BODY", body)
    described = featuriser().describe(one(text, "Q&amp;A"), 0)
    at = {each.form: each.places[0] for each in described}
    assert {form: text[at[form].start : at[form].end] for form in ("refund", "debit", "invoice", "pay")} == {
        "refund": "Refund",
        "debit": "d&eacute;bit",
        "invoice": "in<b>vоi</b>ce",
        "pay": "pay",
    }
    assert at["my"].start == text.index("my d&")
    assert (at["a"].part, at["a"].start, at["&"].start, at["&"].end) == ("title", 6, 1, 6)


@pytest.mark.parametrize(
    "middle",
    [
        "<div>" * 20_000,
        "<i>" * 10_000 + "</u>" * 10_000,
        "<wbr>" * 2000,
        "<!-- " + ">" * 50_000 + "-->",
        "<b " + " ".join(f"a{n}=1" for n in range(10_000)) + ">",
        f"<img src='data:{'A' * (1 << 20)}'>",
    ],
    ids=lambda text: text[:12],
)
def test_text_is_found_beyond_deep_or_huge_markup(middle):
    assert words(f"<html>first {middle} last") == ["first", "last"]


def test_links_cannot_use_up_the_tokens():
    links = "".join(f"<p><a href='/x{n}'></a></p>" for n in range(5000))
    assert words(links + "last")[2 * MOST_LINKS :] == ["last"]


BITS = re.findall(r"\S+", "<p> </p> <b> </b> <br/> <style> </style> <!-- --> <html> </html> <a <pre> <xmp>")
BITS += ["<i x=1>", " href='u'", "<img alt=v>", "<!doctype html>", "<textarea>", "&amp;", "&#0;", "&lt"]
BITS += [*"<>&;`'= \n\r\0\xa0\ufdd0\ufeffaſеᴀя字\u0301", "word", " " * 70, "\n> q", "\n-- \n"]
SOUP = st.lists(st.sampled_from(BITS), max_size=25).map("".join)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(title=SOUP, text=SOUP, trim_mail=st.booleans())
def test_batches_single_documents_and_descriptions_agree(title, text, trim_mail):
    subject, documents = featuriser(trim_mail=trim_mail), Documents.of(["x", title, ""], ["&gt;", text, "y"])
    entries, described = rows(subject.transform(documents))[1], subject.describe(documents, 1)
    assert [each.key for each in described] == [key for key, _, _ in entries]
    lengths = {"title": len(title), "text": len(text)}
    assert all(0 <= p.start < p.end <= lengths[p.part] for each in described for p in each.places)
    if not trim_mail:
        single = OneDocument(FeatureSettings())
        assert single.load((title, text)) and rows(single.features) == [entries]


@settings(deadline=None, derandomize=True)
@given(st.text(st.sampled_from([*"<>&;#'\" \nabp/é字", "\t"]), max_size=30))
def test_any_escaped_text_reads_as_itself(text):
    assert row(f"<div>{html.escape(text)}</div>") == row(text, **AS_BEFORE)


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("rеfund invоicе", "refund invoice"),
        ("раураl ΡΑΥΡΑL", "paypal PAYPAL"),
        ("ꜰʀᴇᴇ ᴄᴀsʜ ғʀᴇᴇ", "free cash free"),
        ("Іnvoice cаsh4u", "Invoice cash4u"),
        ("nаïvе cafё fr\u200bее", "naïve cafë fr\u200bee"),
        ("Привет, rеfund 字саsh", "Привет, refund 字cash"),
    ],
)
def test_look_alikes_within_a_latin_word_are_latin(disguised, plain):
    assert unicodedata.normalize("NFC", read(disguised)) == plain
    assert read(disguised, fold_look_alikes=False) == disguised
    assert row(unicodedata.normalize("NFD", disguised)) == row(plain)


@pytest.mark.parametrize(
    "text", ["сор а рок ОРЕХ", "και το ΝΑΙ", "мiсто прoблема", "10кг т34 5μm", "user_сор"]
)
def test_real_cyrillic_and_greek_stay(text):
    assert read(text) == text


def test_a_phrase_matches_its_disguise_but_a_field_does_not():
    rules = [
        {"name": "trusted", "when": 'sender = "paypal.com"', "label": "ham"},
        {"name": "phrase", "when": '"vіagra" or title = "Q&amp;A"', "label": "spam"},
    ]
    titles, senders = ["", "", "", "Q&A"], ["paypal.com", "pаypal.com", "", ""]
    documents = Documents.of(titles, ["<b>a</b>", "b", "<p>viаgra</p>", "c"], senders)
    assert featuriser(rules).transform(documents).forced.tolist() == [0, -1, 1, 1]


@pytest.mark.parametrize(
    "pair",
    ["λάθος ΛΑΘΟΣ", "προϊόν προιον", "ἄνθρωπος ανθρωπος", "مُحَمَّدٌ محمد", "أحمد احمد", "إسلام اسلام", "آن ان",
     "ٱلله الله", "على علي", "ﻷ لا", "שָׁלוֹם שלום", "\ufb2a ש"],
)  # fmt: skip
def test_optional_marks_make_no_difference(pair):
    marked, bare = pair.split()
    assert row(marked) == row(bare) == row(unicodedata.normalize("NFD", marked))
    assert row(marked, fold_marks=False) != row(bare, fold_marks=False)


@pytest.mark.parametrize("pair", ["سئل سيل", "سؤال سوال", "всё все"])
def test_other_marks_still_do(pair):
    assert len({tuple(row(word)) for word in pair.split()}) == 2
