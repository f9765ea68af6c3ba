"""Measurements of pqlab itself. They need a quiet machine, so they are not tests."""
