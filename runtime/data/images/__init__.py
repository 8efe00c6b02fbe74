"""Decoding and transforming images.

A picture is a Pillow image or an array of (height, width) or (height, width, channels). A function
returns the kind that it was given. Arrays follow OpenCV's conventions, which both original
frameworks are built on; Pillow images follow Pillow's.
"""
