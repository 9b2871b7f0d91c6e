"""Rank items for every user."""
