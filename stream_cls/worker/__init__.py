"""The loop that reads, classifies, publishes and saves."""
