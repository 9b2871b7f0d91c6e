"""Files and tables, in and out. Nothing above this package knows a format."""
