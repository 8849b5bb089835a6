"""Everything that talks to Redis: the server role, and the actors' and learner's ends of it."""
