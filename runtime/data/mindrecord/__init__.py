"""MindRecord files.

A file starts with a JSON header, padded to `header_size`, and goes on in pages of `page_size`.
A record has two parts, each after its 8-byte length: its scalars, as a MessagePack map in a raw
page, and its arrays and bytes in a blob page. An SQLite file beside it says where each part is.
"""
