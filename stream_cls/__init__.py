"""Classify a stream of text, and learn from every label as it arrives."""
