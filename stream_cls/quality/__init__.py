"""How good the recent answers were."""
