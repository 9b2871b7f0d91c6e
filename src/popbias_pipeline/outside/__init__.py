"""Audit and repair the lists of any recommender."""
