"""A seeded, model-based test that takes the real daemon through everyday trouble.

Each one-time match must be carried out by exactly one run, or end in a run that the owner sees and can retry.
Nothing old may fire again.
"""
