"""The examples log, and all that is made from it: a model without some labels, an export, a report.

Like the engine, it does no I/O of its own. `state/examples.py` and `group/log.py` hold the log.
"""
