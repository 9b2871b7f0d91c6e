"""From a file to train and test rows."""
