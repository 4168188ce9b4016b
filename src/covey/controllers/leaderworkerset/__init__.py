"""LeaderWorkerSets. `planner.RULES` is the way in.

The set owns its leader pods and its shared Service. A leader owns its workers and its group's Service.
"""
