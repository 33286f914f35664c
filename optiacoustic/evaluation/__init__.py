"""Scoring results against ground truth, and reporting the scores."""
