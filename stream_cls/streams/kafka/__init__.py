"""Kafka topics as sources and sinks. A client library is loaded only when a topic is opened."""
