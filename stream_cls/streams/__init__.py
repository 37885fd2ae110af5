"""Files and Kafka, behind one small interface."""
