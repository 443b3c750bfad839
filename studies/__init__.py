"""The built-in studies. The first line of each file is its summary in `hpo studies`."""
