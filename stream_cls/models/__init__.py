"""The models: each folds over a slice of documents, scoring every one before it learns from it."""
