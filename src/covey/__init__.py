"""covey runs StatefulSets and LeaderWorkerSets on one Linux machine."""
