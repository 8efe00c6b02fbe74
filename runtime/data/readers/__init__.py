"""The file formats of data sets. A damaged file is a `DataError` that names it."""
