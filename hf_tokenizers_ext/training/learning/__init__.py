"""Learning a vocabulary from counted text."""
