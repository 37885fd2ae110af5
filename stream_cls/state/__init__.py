"""What is kept on disk: checkpoints and remembered documents."""
