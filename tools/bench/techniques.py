"""Measures what each technique adds or costs, and prints a Markdown table.

    python tools/bench/techniques.py news.jsonl.gz reviews.csv tickets.jsonl

The first 80% of each file is predicted and then learned, for online accuracy, and the rest is only
predicted, for macro-F1. A row gives the mean change from the defaults, in points, the best change
in macro-F1 on any one file, and the geometric mean of its CPU time over theirs.
That time leaves out compiling and reading the file.

Word lists are made from the first 80% of each file, without looking at a label. They show what a technique
costs, and not what a list that was written for the task would gain.
"""

import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from stream_cls.batch import TEXT
from stream_cls.evaluation.dataset import Dataset
from stream_cls.evaluation.metrics import Tally
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.splits import Split, hold_out
from stream_cls.evaluation.trials import learn_then_test
from stream_cls.settings import Settings, load_settings

BAYES, LINEAR = "model.kind=naive_bayes", "model.kind=logistic"
SGD = "logistic.optimiser=sgd"
WEIGHTED = "Example weights, rising from 0.5 to 1.5"

# By name, the assignments that switch a technique. Braces stand for what `make_lists` returns.
TECHNIQUES: dict[str, list[str]] = {
    "Multinomial Naive Bayes, on presence": [BAYES],
    "Multinomial Naive Bayes, on counts": [BAYES, "naive_bayes.counts=count"],
    "Multinomial Naive Bayes, add-one": [BAYES, "naive_bayes.alpha=1"],
    "Complement Naive Bayes": [BAYES, "naive_bayes.variant=complement"],
    "Softmax regression alone": [LINEAR],
    "Linear SVM alone": [LINEAR, "logistic.loss=hinge"],
    "Multi-label, on sets with one label each": ["model.multi_label=true"],
    "Multinomial in the blend": ["naive_bayes.variant=multinomial"],
    "Complement in the blend": ["naive_bayes.variant=complement"],
    "Hinge loss in the blend": ["logistic.loss=hinge"],
    "No margin": ["logistic.margin=0"],
    "SGD": [SGD],
    "SGD, rate 1/√t": [SGD, "logistic.schedule=inverse_sqrt"],
    "SGD, rate 1/t": [SGD, "logistic.schedule=inverse"],
    "RMSProp": ["logistic.optimiser=rmsprop"],
    "Adam": ["logistic.optimiser=adam"],
    "AdamW": ["logistic.optimiser=adamw"],
    "Mini-batches of 8": ["logistic.batch_size=8"],
    "Mini-batches of 64": ["logistic.batch_size=64"],
    "No penalty": ["logistic.l2=0"],
    "Stronger L2": ["logistic.l2=1e-3"],
    "L1": ["logistic.l2=0", "logistic.l1=1e-4"],
    "L1 and L2": ["logistic.l1=1e-4"],
    "A learned bias": ["logistic.bias_rate=0.02"],
    "One rate for all classes": ["logistic.rarity_power=0"],
    "Every gradient applied": ["logistic.min_gradient=0"],
    WEIGHTED: [],
    "No balancing": ["model.balance=0"],
    "Full balancing": ["model.balance=1"],
    "Class weight, for the rarest class": ["model.class_weights={{{rarest}=3}}"],
    "Threshold, for the rarest class": ["prediction.thresholds={{{rarest}=0.3}}"],
    "Forgetting": ["model.half_life_labels=5000"],
    "No disputes": ["drift.forget=false"],
    "Presence": ["weighting.term=presence"],
    "Count": ["weighting.term=count"],
    "Count over length": ["weighting.term=frequency", "weighting.normalise=false"],
    "No IDF": ["weighting.idf_power=0"],
    "Full TF-IDF": ["weighting.idf_power=1"],
    "No class specificity": ["weighting.specificity=false"],
    "No L2 normalisation": ["weighting.normalise=false"],
    "Minimum document frequency": ["weighting.min_df=2"],
    "Maximum document frequency": ["weighting.max_df=0.2"],
    "No bigrams": ["features.word_ngrams=1"],
    "Trigrams": ["features.word_ngrams=3"],
    "No start and end marks": ["features.boundary_marks=false"],
    "No prefixes": ["features.prefix_letters=0"],
    "Character 4-grams": ["features.character_ngrams=[4]"],
    "Character 3- to 5-grams": ["features.character_ngrams=[3,4,5]"],
    "Soundex": ["features.soundex=true"],
    "No case folding": ["features.fold_case=false"],
    "No accent folding": ["features.fold_accents=false"],
    "Mid-sentence capitals": ["features.capitals=true"],
    "No punctuation": ["features.punctuation=false"],
    "Apostrophes joined": ["features.join_apostrophes=true"],
    "Hyphens joined": ["features.join_hyphens=true"],
    "Acronyms joined": ["features.join_acronyms=true"],
    "No emoji": ["features.emoji=false"],
    "Emoticons": ["features.emoticons=true"],
    "Shapes": ["features.shapes=url,email,ip,date,time,number"],
    "Document length": ["features.length=true"],
    "Only the first 200 tokens": ["features.max_tokens=200"],
    "Negation scope": ["features.negation=true"],
    "English stop list": ["features.stop_language=english"],
    "Stop list of the 30 commonest words": ["features.stop_file={stop}"],
    "English stemming": ["features.stemmer=english"],
    "Synonyms: words that share six first letters": ["features.synonyms_file={synonyms}"],
    "Word list of 200 common words": ["features.word_lists={words}"],
    "A rule as a feature": ["""rules=[{{name="asks", when='"?" and not "!"'}}]"""],
    "A rule that forces the rarest class": [
        """rules=[{{name="asks", when='"?" and "!"', label={rarest}}}]"""
    ],
    "Title scaled as the text": ["features.title_scale=1"],
    "Title counted twice": ["features.title_weight=2"],
    "First sentences counted twice": ["features.first_sentence_weight=2"],
    "Sentences with a title word counted twice": ["features.title_sentence_weight=2"],
}


def make_lists(examples: Dataset, split: Split, folder: Path) -> dict[str, str]:
    """Write list files, and return their paths and the rarest label, quoted."""
    texts = (examples.documents.part(row, TEXT).lower() for row in split.learned)
    counts = Counter(word for text in texts for word in re.findall(r"[^\W\d_]+", text))
    words = [word for word, _ in counts.most_common(5000)]
    families = defaultdict(list)
    for word in words:
        families[word[:6]].append(word)
    synonyms = [", ".join(family) for family in families.values() if len(family) > 1]
    lists = {"stop": words[:30], "words": words[30:230], "synonyms": synonyms}
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines or ["none"]), encoding="utf-8")
    classes, sizes = np.unique(
        examples.classes.pairs(examples.codes[split.learned]).classes, return_counts=True
    )
    rarest = json.dumps(examples.classes.names[classes[sizes.argmin()]], ensure_ascii=False)
    return {name: str(folder / name) for name in lists} | {"rarest": rarest}


def measure(examples: Dataset, split: Split, settings: Settings, repeats: int) -> tuple[float, float, float]:
    """Return online accuracy and held-out macro-F1, in points, and the least CPU time."""
    sample = Split(split.learned[:200], split.tested[:10])
    seconds = []
    for part in [sample] + [split] * repeats:  # The sample compiles whatever the settings need.
        online, test = Predictions(examples), Predictions(examples)
        started = time.process_time()
        learn_then_test(settings, part, online, test)
        seconds.append(time.process_time() - started)
    return 100 * Tally.of(online).accuracy, 100 * Tally.of(test).macro[2], min(seconds[1:])


def measure_file(
    file: Path, base: Settings, techniques: dict[str, list[str]], repeats: int
) -> list[tuple[float, float, float]]:
    """Measure the defaults, and then each technique."""
    results, read = [], {}
    with tempfile.TemporaryDirectory() as folder:
        examples = read[base.event_fields, base.model.multi_label] = read_examples(file, base)[0]
        split = hold_out(examples, 0.2, shuffle=False, seed=0)
        lists = make_lists(examples, split, Path(folder))
        for name, assignments in ({"": []} | techniques).items():
            settings = load_settings(None, [each.format(**lists) for each in assignments], {}, base)
            if (shape := (settings.event_fields, settings.model.multi_label)) not in read:
                read[shape] = read_examples(file, settings)[0]
            examples = read[shape]
            if name == WEIGHTED:
                examples = replace(examples, weights=np.linspace(0.5, 1.5, examples.size, dtype=np.float32))
            results.append(measure(examples, split, settings, repeats))
    return results


def main(
    files: list[Path],
    only: Annotated[str, typer.Option(help="A pattern that a technique's name must hold.")] = "",
    field: Annotated[str, typer.Option(help="An event field to try as a feature.")] = "",
    repeats: Annotated[int, typer.Option(min=1, help="Take the least time of this many runs.")] = 3,
    assignments: Annotated[list[str] | None, typer.Option("--set", help="Applies to every row.")] = None,
) -> None:
    techniques = TECHNIQUES | ({"An event field": [f"features.fields={field}"]} if field else {})
    techniques = {name: each for name, each in techniques.items() if re.search(only, name, re.IGNORECASE)}
    base = load_settings(None, assignments or ())
    results = np.array([measure_file(file, base, techniques, repeats) for file in files])
    defaults = results[:, 0]
    online, f1, seconds = defaults.mean(axis=0)
    print("| Technique | Settings | Online accuracy | Held-out macro-F1 | On its best set | CPU time |")
    print("| --- | --- | --: | --: | --: | --: |")
    print(f"| Defaults | | {online:.1f} | {f1:.1f} | | {seconds:.2f} s |")
    for k, (name, switches) in enumerate(techniques.items(), 1):
        change = results[:, k] - defaults
        slowdown = np.exp(np.log(results[:, k, 2] / defaults[:, 2]).mean())
        shown = " ".join(f"`{each}`" for each in switches).format_map(defaultdict(lambda: "…"))
        points = f"{change[:, 0].mean():+z.1f} | {change[:, 1].mean():+z.1f} | {change[:, 1].max():+z.1f}"
        print(f"| {name} | {shown} | {points} | ×{slowdown:.2f} |")


if __name__ == "__main__":
    typer.run(main)
