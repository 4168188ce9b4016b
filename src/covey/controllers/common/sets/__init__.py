"""What StatefulSets and LeaderWorkerSets share: numbered members that start and stop in order."""
