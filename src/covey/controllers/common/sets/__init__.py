"""What StatefulSets and LeaderWorkerSets share: numbered members that start and stop in order.

Start with `rules`, which shows how the parts make up one pass.
"""
