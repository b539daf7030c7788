"""Parameter types that declare what a tool touches, and are its only way to touch it.

Each is judged before the tool runs and again at the moment of use, when things may have changed.
"""
