"""Work on a whole file of labelled history: measuring a model, choosing its settings, and training it."""
