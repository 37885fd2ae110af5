"""The labeller whose labels are a language model's."""

TEACHER = "teacher"
"""The name alone decides, whatever the settings, so that a file means the same to every command."""
