"""From probabilities to answers: thresholds, rules, abstention and the review queue."""
