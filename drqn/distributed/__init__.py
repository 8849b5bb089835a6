"""The roles' wiring and their processes: workers, restarts, clusters, and private Ray and Redis."""
