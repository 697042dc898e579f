"""What can be said of logic and of a change to it: faults, differences, impact and gates."""
