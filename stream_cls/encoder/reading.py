"""What each part makes of one document, in the form that the mixture reads."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Doubles, Flags, Floats
from stream_cls.encoder.mixture import BALANCED_HEAD, CONSTANT, DESCRIPTION, HEAD, INPUTS, PRIOR, WORDS

_UNTAUGHT = -3.0  # The log odds, one class against the rest, of a class that has only a description.


class WordReading(NamedTuple):
    """One entry for each class."""

    probabilities: Floats  # What the word model would serve.
    scores: Doubles  # Its blend less any new class's handicap, before class weights and balance.
    priors: Doubles
    labelled: Flags
    familiar: bool

    def trust(self, multi_label: bool) -> Flags:
        """A text that is nearly all unknown to the words counts for no class."""
        return self.labelled & (self.familiar | (multi_label & (self.scores <= 0)))


def centred(scores: Doubles, among: Flags) -> Doubles:
    """Take off the mean of some classes, which a softmax ignores, and put the other classes at that mean."""
    return np.where(among, scores - scores[..., among].sum(axis=-1, keepdims=True) / max(among.sum(), 1), 0)


def inputs_of(
    words: WordReading, head: Doubles, head_weights: Doubles, likeness: Doubles, multi_label: bool
) -> Doubles:
    """Return an (INPUTS, classes) matrix.

    Least squares holds down the scores of a small class, so they come a second time, over √(relative size).
    """
    inputs, labelled = np.zeros((INPUTS, len(head))), words.labelled
    sizes = (head_weights + 1) / ((head_weights[labelled] + 1).mean() if labelled.any() else 1)
    inputs[WORDS] = np.where(words.trust(multi_label), words.scores, 0)
    inputs[PRIOR], inputs[CONSTANT], inputs[DESCRIPTION] = words.priors, multi_label, likeness
    inputs[HEAD], inputs[BALANCED_HEAD] = head, head / np.sqrt(sizes)
    if multi_label:
        inputs[WORDS, ~labelled] = _UNTAUGHT
    else:
        inputs[[WORDS, HEAD, BALANCED_HEAD]] = centred(inputs[[WORDS, HEAD, BALANCED_HEAD]], labelled)
    return inputs
