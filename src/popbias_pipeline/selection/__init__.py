"""Choosing on validation: one goal and one record of trials, with a few strategies of search."""
