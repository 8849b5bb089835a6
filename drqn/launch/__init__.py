"""From a user's request to running roles: settings, checks, Ray, Redis and the driver's loop."""
