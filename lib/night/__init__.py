"""One night: its survey, its plan and its rules."""
