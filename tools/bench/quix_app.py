"""A text classifier on Quix Streams, for peers.py: quix_app.py SERVERS INPUT OUTPUT none|vw|river LABELS"""

import json
import re
import sys

from quixstreams import Application

WORD = re.compile("[a-z0-9]+")


def no_model(labels):
    return lambda text, label: (labels[0], 1.0)


def vowpal_wabbit(labels):
    """Words and pairs of words, one against all."""
    from vowpalwabbit import Workspace

    options = f"--quiet -b 24 --ngram 2 --oaa {len(labels)} --loss_function logistic --probabilities"
    model, numbers = Workspace(options), {label: number for number, label in enumerate(labels, 1)}

    def classify(text, label):
        # Parsed once. Learning leaves the prediction that was made before it in the example.
        example = model.parse(f"{numbers[label]} |t {' '.join(WORD.findall(text.lower()))}")
        model.learn(example)
        probabilities = example.get_scalars()
        model.finish_example(example)
        best = max(probabilities)
        return labels[probabilities.index(best)], best

    return classify


def naive_bayes(labels):
    from river import feature_extraction, naive_bayes

    bag, model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()

    def classify(text, label):
        words = bag.transform_one(text)
        probabilities = model.predict_proba_one(words) or {labels[0]: 1.0}
        model.learn_one(words, label)
        return max(probabilities.items(), key=lambda item: item[1])

    return classify


def main(servers, source, sink, kind, labels):
    classify = {"none": no_model, "vw": vowpal_wabbit, "river": naive_bayes}[kind](json.loads(labels))

    def answer(event):
        label, confidence = classify(f"{event.get('title', '')} {event['text']}", str(event["label"]))
        return {"id": event["id"], "label": label, "confidence": confidence}

    app = Application(
        servers,
        consumer_group=sink,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        loglevel="WARNING",
    )
    app.dataframe(app.topic(source)).apply(answer).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
