"""The data set, its folds, and ranked lists."""
