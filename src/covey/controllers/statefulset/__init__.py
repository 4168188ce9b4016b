"""StatefulSets. `planner.RULES` is the way in."""
