"""The labeller whose labels are a language model's."""

TEACHER = "teacher"
TEACHER_MARK = "teacher\0"
"""Stands for that name from decoding up to the join. In a stream without a teacher, a person may have it."""
