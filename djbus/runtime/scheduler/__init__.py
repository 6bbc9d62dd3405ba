"""The child that does what is due by the clock, and rescues the jobs of hosts that are gone."""
