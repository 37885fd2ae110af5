"""Slow, obvious twins of the models, on dictionaries of words."""

import math
from collections import Counter, defaultdict

WORDS_ONLY = {"features__word_ngrams": 1, "features__prefix_letters": 0, "model__min_known_share": 0}
NO_EXTRAS = {**WORDS_ONLY, "drift__forget": False, "prediction__top": 50}
PLAIN_LOGISTIC = {
    **NO_EXTRAS,
    "model__kind": "logistic",
    "weighting": {"term": "count", "idf_power": 0, "specificity": False, "normalise": False},
    "logistic__margin": 0,
    "logistic__rarity_power": 0,
    "logistic__min_gradient": 0,
    "logistic__l2": 0,
}


def softmax(scores):
    odds = {c: math.exp(score - max(scores.values())) for c, score in scores.items()}
    return {c: each / sum(odds.values()) for c, each in odds.items()}


class DefaultBlend:
    """A word that has met up to `most_listed` classes is stepped only for those."""

    def __init__(self, most_listed=0):
        self.most_listed, self.entries = most_listed, defaultdict(set)
        self.weights, self.counts = defaultdict(float), Counter()
        self.df, self.squares, self.labels, self.mass = Counter(), Counter(), Counter(), Counter()
        self.handicaps = defaultdict(float)
        self.theta, self.theta_squares = [0.8, 0.4, 0.2], [1.0, 1.0, 1.0]

    def inverse_share(self, c):
        return (self.mass.total() + 30) / (self.mass[c] + 30)

    def values(self, text):
        x = {}
        for word, count in Counter(text.split()).items():
            df, specificity = self.df[word], 0.5
            if df:
                lift = sum((self.counts[word, c] / df) ** 2 * self.inverse_share(c) for c in self.labels)
                specificity = 0.2 + max(0, math.log(lift)) * df / (df + 4)
            idf = 1 + math.log((self.labels.total() + 1) / (df + 1))
            x[word] = (1 + math.log(count)) * math.sqrt(idf * specificity)
        return {word: value / math.hypot(*x.values()) for word, value in x.items()}

    def inputs(self, x, c):
        lifts = {w: self.counts[w, c] / self.df[w] * self.inverse_share(c) for w in x if self.df[w]}
        return [
            sum(value * self.weights[word, c] for word, value in x.items()),
            sum(x[word] * math.log(1 + 0.3 * lift) for word, lift in lifts.items()),
            math.log(self.labels[c] + 1),
        ]

    def predict_then_learn(self, text, y):
        x = self.values(text)
        inputs = {c: self.inputs(x, c) for c in self.labels}
        blended = {c: sum(t * f for t, f in zip(self.theta, inputs[c], strict=True)) for c in inputs}
        served = softmax({c: blended[c] - 0.2 * inputs[c][2] - self.handicaps[c] for c in inputs})
        for i in range(3 * (y in inputs)):
            slope = sum(p * inputs[c][i] for c, p in softmax(blended).items()) - inputs[y][i]
            self.theta_squares[i] += slope**2
            self.theta[i] -= 0.1 * slope / math.sqrt(self.theta_squares[i])
        for c, handicap in self.handicaps.items():
            self.handicaps[c] = handicap if c == y else 0.95 * handicap * (handicap > 1e-3)
        if y not in self.labels:
            self.handicaps[y] = math.log(max(1, self.labels.total() / max(1, len(self.labels)) / 150))
        self.labels[y] += 1
        newcomer = self.labels[y] <= 30 and 4 * self.labels[y] < self.labels.total() / len(self.labels)
        typical = {word: value * self.df[word] / self.labels.total() for word, value in x.items()}
        before = sum(value * self.weights[word, y] for word, value in typical.items())
        self.mass[y] += len(x)
        p = softmax({c: inputs.get(c, [0])[0] - 2 * (c == y) for c in self.labels})
        if len(p) == 1:
            p = {y: softmax({y: inputs.get(y, [0])[0] - 2, None: 0})[y]}
        gradient = {c: p[c] - (c == y) for c in p if abs(p[c] - (c == y)) > 0.02}
        for word, value in x.items():
            self.df[word] += 1
            self.counts[word, y] += 1
            self.squares[word] += sum((g * value) ** 2 for g in gradient.values())
            met = self.entries[word]
            met |= {y} | {c for c, g in gradient.items() if g > 0.1}
            for c, g in gradient.items():
                if c not in met and len(met) <= self.most_listed:
                    continue
                rarity = (self.labels.total() + 5 * len(self.labels)) / (4 * (self.labels[c] + 5))
                rate = 2.1 * rarity**0.25 / math.sqrt(self.squares[word] + 0.2)
                self.weights[word, c] = self.weights[word, c] * (1 - rate * 1e-5) - rate * g * value
        after = sum(value * self.weights[word, y] for word, value in typical.items())
        self.handicaps[y] = max(0, self.handicaps[y] + newcomer * self.theta[0] * (after - before))
        return served


class DenseLinear:
    """Under SGD, every weight is visited at every step."""

    def __init__(self, optimiser, rate, loss="log", margin=0, l1=0, l2=0, batch_size=1, bias_rate=0, power=0):
        vars(self).update(locals())
        self.weights, self.first, self.second = (defaultdict(float) for _ in range(3))
        self.bias, self.pending, self.visits = {}, defaultdict(float), Counter()
        self.examples = self.steps = 0

    def gradient(self, scores, y):
        if len(scores) == 1:
            return {y: self.gradient(scores | {"nothing": 0}, y).get(y, 0)}
        if self.loss == "log":
            p = softmax({c: score - self.margin * (c == y) for c, score in scores.items()})
            return {c: p[c] - (c == y) for c in p}
        rival = max((c for c in scores if c != y), key=scores.get, default=None)
        return {y: -1, rival: 1} if rival and scores[y] - scores[rival] <= self.margin else {}

    def predict_then_learn(self, text, y, weight=1):
        x = Counter(text.split())
        scores = {
            c: b + sum(n * self.weights[word, c] for word, n in x.items()) for c, b in self.bias.items()
        }
        served = softmax(scores)
        self.bias.setdefault(y, 0)
        for c, g in self.gradient({y: 0} | scores if y not in scores else scores, y).items():
            self.bias[c] -= self.bias_rate * g * weight
            for word, n in x.items():
                self.pending[word, c] += n * g * weight / self.batch_size
        self.examples += 1
        if self.examples % self.batch_size == 0:
            self.step({key: g for key, g in self.pending.items() if g})
            self.pending.clear()
        return served

    def step(self, gradients):
        rate = self.rate / (1 + self.steps / 50) ** self.power
        self.steps += 1
        if self.optimiser == "sgd":
            for key in {*self.weights, *gradients}:
                w = self.weights[key] * (1 - rate * self.l2) - rate * gradients.get(key, 0)
                self.weights[key] = math.copysign(max(0, abs(w) - rate * self.l1), w)
            return
        self.visits.update({word for word, _ in gradients})
        for (word, _), g in gradients.items():
            self.second[word] += g * g
        for key, g in gradients.items():
            self.weights[key] = getattr(self, self.optimiser)(key, self.weights[key], g, rate)

    def adagrad(self, key, w, g, rate):
        return w - rate / math.sqrt(self.second[key[0]] + 0.2) * (g + self.l2 * w)

    def rmsprop(self, key, w, g, rate):
        g += self.l2 * w
        self.second[key] = 0.99 * self.second[key] + 0.01 * g * g
        return w - rate * g / (math.sqrt(self.second[key]) + 1e-8)

    def adam(self, key, w, g, rate):
        return w - rate * self.moments(key, g + self.l2 * w)

    def adamw(self, key, w, g, rate):
        return w - rate * (self.moments(key, g) + self.l2 * w)

    def moments(self, key, g):
        t = self.visits[key[0]]
        self.first[key] = 0.9 * self.first[key] + 0.1 * g
        self.second[key] = 0.999 * self.second[key] + 0.001 * g * g
        return self.first[key] / (1 - 0.9**t) / (math.sqrt(self.second[key] / (1 - 0.999**t)) + 1e-8)
