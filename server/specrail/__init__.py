"""The ways into Specrail, and the lifecycle that they share."""
