"""Asks a language model about doubtful documents, before the engine sees them.

`cascade.py` holds the order of the steps. Only it and `client.py` load the HTTP library.
"""
