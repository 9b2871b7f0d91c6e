"""From columns to what the user gave: a log, lists, items, exclusions and impressions."""
