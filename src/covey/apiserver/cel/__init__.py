"""CEL, for validation rules, admission policies and match conditions.

Expressions run in a process of their own, where their time and memory can be bounded. The API server imports
only `process`, and the rest runs there.
"""
